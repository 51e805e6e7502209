import numpy as np
from passes.cases import Table, check
from support.graphs import tensor

from litesmith import ops
from litesmith.ir import Quantization, constant
from litesmith.ir.types import INT8, INT32, INT64
from litesmith.passes import movement

TWO = (2, 3), (2, 3)
IMAGE = (1, 2, 4, 3)
table = Table()
fires = table.fires
misses = table.misses


def pad(x, filler=0.0, dtype=INT32):
    return ops.Pad()(x, constant([[1, 0], [0, 2]], dtype), filler)


def stored_weights(axis):
    count = (2, 3)[axis]
    quantization = Quantization((0.5, 0.25, 2.0)[:count], (0,) * count, axis)
    stored = constant(np.arange(6).reshape(2, 3), INT8, quantization)
    return ops.Dequantize(quantization)(stored)


fires("unchanged_shape", lambda x: ops.Reshape()(x, [-1, 3]), ("n", 3), after="")
fires("unchanged_shape", lambda x: ops.Tile()(x, [1, 1]), after="")
fires("unchanged_shape", lambda x: ops.Resize("resize_bilinear")(x, [2, 4]), IMAGE, after="")
misses("unchanged_shape", lambda x: ops.Reshape()(x, [3, -1]), ("n", 3))

fires("merge_reshapes", lambda x: ops.reshape(ops.reshape(x, [6]), [3, 2]), after="reshape")
fires(
    "merge_reshapes",
    lambda x: ops.reshape(ops.broadcast_to(x, [6]), [3, 2]),
    (),
    after="broadcast_to",
)
misses("merge_reshapes", lambda x: ops.reshape(ops.broadcast_to(x, [2, 3]), [3, 2]), (3,))

for second, after in ((2, 0, 1), ""), ((1, 0, 2), "transpose"):
    fires(
        "merge_transposes",
        lambda x, second=second: ops.transpose(ops.transpose(x, (1, 2, 0)), second),
        (2, 3, 4),
        after=after,
    )
misses("merge_transposes", lambda x: ops.transpose(x, (1, 0)), (3, 3))

fires("transpose_as_reshape", lambda x: ops.transpose(x, (1, 0, 2)), ("n", 1, 3), after="reshape")
misses("transpose_as_reshape", lambda x: ops.transpose(x, (2, 1, 0)), (3, 1, 3))

fires("window_as_slice", lambda x: ops.Window()(x, [1, 1], [-1, 1]), ("n", 3), after="slice")
misses("window_as_slice", lambda x: ops.Window()(x, ops.shape_of(x) - 1, [1, 1]), ("n", 3))

fires(
    "constant_slice_bounds", lambda x: ops.StridedSlice()(x, [0, 2], [2, 0], [1, -1]), after="slice"
)
misses(
    "constant_slice_bounds",
    lambda x: ops.StridedSlice()(x, [0, 0], ops.shape_of(x) - 1, [1, 1]),
    ("n", 3),
)

fires("whole_slice", lambda x: ops.Slice((ops.Span(0, 9), ops.Span(-3)))(x), after="")
fires("whole_slice", lambda x: ops.take(x, 0, 0), (1, 3), after="reshape")
misses("whole_slice", lambda x: ops.take(x, 0, ops.Span(None, 1)), ("n", 3))
misses("whole_slice", lambda x: ops.take(x, 0, ops.Span(None, None, -1)), ("n", 3))

fires("slice_of_stack", lambda x, y: ops.take(ops.stack([x, y], 1), 1, -1), *TWO, after="")
misses("slice_of_stack", lambda x, y: ops.take(ops.stack([x, y], 1), 0, 1), *TWO)

fires("parts_of_join", lambda x, y: ops.split(ops.concat([x, y], 1), 1, 2), *TWO, after="")
fires("parts_of_join", lambda x, y: ops.unstack(ops.stack([x, y], 1), 1), *TWO, after="")
misses("parts_of_join", lambda x, y: ops.unstack(ops.stack([x, y], 1), 0), *TWO)
misses("parts_of_join", lambda x, y: ops.split(ops.concat([x, y], 0), 0, 2), (1, 3), (3, 3))

fires("join_of_parts", lambda x: ops.concat(ops.split(x, 1, 3), 1), after="")
misses("join_of_parts", lambda x: ops.concat(ops.split(x, 1, 3)[::-1], 1))
misses("join_of_parts", lambda x: ops.stack(ops.unstack(x, 1), 0))

fires("stack_of_one", lambda x: ops.stack([x], 1), after="reshape")
misses("stack_of_one", lambda x: ops.stack([x, x], 1))

fires("flatten_concat", lambda x: ops.concat([ops.concat([x, x], 0), x], 0), after="concat")
fires("flatten_concat", lambda x: ops.concat([x, constant(np.ones((0, 3), "f"))], 0), after="")
misses("flatten_concat", lambda x: ops.concat([ops.concat([x, x], 1)] * 2, 0))

fires("reverse_of_one", lambda x: ops.Reverse((0,))(x), (1, 3), after="")
misses("reverse_of_one", lambda x: ops.Reverse((0,))(x), ("n", 3))

fires("reduce_of_one", lambda x: ops.reduce_axes("mean", x, [0], True), (1, 3), after="")
fires("reduce_of_one", lambda x: ops.reduce_axes("max", x, [0]), (1, 3), after="reshape")
misses("reduce_of_one", lambda x: ops.reduce_axes("sum", x, [0, 1]), (1, 3))

fires("merge_pads", lambda x: pad(pad(x)), after="pad")
fires("merge_pads", lambda x: pad(pad(x, dtype=INT64)), after="pad")
misses("merge_pads", lambda x: pad(pad(x, 1.0)))

fires("block_of_one", lambda x: ops.SpaceToBatch((1, 1))(x, [[0, 0], [0, 0]]), IMAGE, after="")
misses("block_of_one", lambda x: ops.SpaceToBatch((1, 1))(x, [[0, 0], [0, 1]]), IMAGE)

fires(
    "move_quantized_weights",
    lambda x: x + ops.transpose(stored_weights(0), (1, 0)),
    (3, 2),
    after="dequantize add",
)
fires(
    "move_quantized_weights",
    lambda x: x + ops.reshape(stored_weights(1), [2, 1, 3]),
    tensor(3),
    after="dequantize add",
)
misses("move_quantized_weights", lambda x: x + ops.reshape(stored_weights(1), [3, 2]), (3, 2))

fires(
    "pointwise_between_reshapes",
    lambda x: ops.reshape(abs(ops.reshape(x, [6])) * 2, [2, 3]),
    after="abs mul",
)
misses("pointwise_between_reshapes", lambda x: ops.reshape(ops.reshape(x, [3, 2]) * [1, 2], [2, 3]))
FLIP = ops.Reverse((1,))
fires("reversed_twice", lambda x: -FLIP(FLIP(x)), after="neg")
misses("reversed_twice", lambda x: ops.Reverse((0,))(FLIP(x)))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(movement.rules)
