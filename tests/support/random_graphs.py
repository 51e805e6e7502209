"""Makes seeded random IR graphs."""

import random

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.ir import constant
from litesmith.ir.types import BOOL, FLOAT32, INT32, INT64
from support import graphs

RUN_SIZES = ({"n": 2, "h": 5, "w": 4}, {"n": 1, "h": 1, "w": 1}, {"n": 3, "h": 6, "w": 3})


class Maker:
    """Each step takes a float32 value and gives another, or raises Refusal."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.pick = self.rng.choice
        self.values = []

    def input_shapes(self):
        names = "nhwn"[: self.pick([1, 2, 3, 4, 4, 4])]
        share = self.pick([0, 0.3, 0.7])
        shape = [s if self.rng.random() < share else self.pick([1, 2, 3, 4, 6]) for s in names]
        return [tuple(shape), tuple(self.pick([s, s, 1]) for s in shape)]

    def outputs(self, *inputs):
        self.values = list(inputs)
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        favourites = self.rng.sample(steps, self.pick([2, 4, len(steps)]))
        for _ in range(self.rng.randint(3, 14)):
            x = self.values[-1] if self.rng.random() < 0.8 else self.pick(self.values)
            try:
                y = self.pick(favourites)(x)
            except Refusal:
                continue
            if y.rank <= 5 and np.prod([s if isinstance(s, int) else 6 for s in y.shape]) < 20000:
                self.values.append(y)
        return [self.values[-1], *self.rng.sample(self.values, self.pick([0, 0, 1, 2]))]

    def axis(self, x):
        if not x.rank:
            raise Refusal("a scalar has no axis")
        return self.rng.randrange(x.rank)

    def weights(self, *shape):
        return graphs.weights(*shape, seed=self.rng.randrange(1000))

    def beside(self, x):
        """A constant that broadcasts with x, and may raise its rank or sizes."""
        sizes = [self.pick([s, s, 1]) if isinstance(s, int) else 1 for s in x.shape]
        grown = [2 if size == 1 else 1 for size in x.shape]
        shape = self.pick([[], [], sizes[-1:], sizes[-1:], sizes, [1, *sizes], grown])
        if self.rng.random() < 0.5:
            return constant(np.full(shape, self.pick([0, 1, 1, -1, 0.5, 2, 3, 6]), FLOAT32))
        return self.weights(*shape)

    def partner(self, x):
        """A value that broadcasts with x at all sizes."""

        def fits(y):
            return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1]))  # noqa: B905

        return self.pick([y for y in self.values if fits(y)])

    def step_affine(self, x):
        for _ in range(self.pick([1, 2, 3])):
            op = self.pick([ops.add, ops.sub, ops.mul, ops.mul, ops.div])
            y = self.beside(x)
            x = x / (abs(y) + 0.5) if op == ops.div else op(*self.pick([(x, y), (x, y), (y, x)]))
        return x

    def step_binary(self, x):
        op = self.pick([ops.add, ops.sub, ops.mul, ops.maximum, ops.minimum])
        return op(*self.rng.sample([x, self.pick([self.partner(x), self.beside(x)])], 2))

    def step_loose(self, x):
        """Sizes that agree in some runs only."""
        y = self.pick([*self.values, self.weights(*self.pick([(3,), (3, 1), (2, 1, 1)]))])
        if x.rank != y.rank or self.rng.random() < 0.5:
            return x + y
        parts = self.pick([[x, y], [y, x]])
        if self.rng.random() < 0.5:
            return ops.concat(parts, self.axis(x))
        return ops.take(ops.stack(parts, 0), 0, self.pick([0, 1]))

    def step_unary(self, x):
        kinds = [ops.neg, ops.absolute, ops.relu, ops.relu6, ops.relu_n1_to_1, ops.tanh, ops.square]
        return self.pick(kinds)(x)

    def step_activation(self, x):
        y = self.pick([x, x, x, self.partner(x)])
        forms = [
            lambda: x * ops.relu6(y + 3) / 6,
            lambda: ops.relu(x) - self.beside(x) * ops.relu(-y),
            lambda: ops.maximum(x, y * self.beside(x)),
            lambda: 0.5 * x * (1 + ops.erf(y / 2**0.5)),
            lambda: ops.clip(x, self.pick([-1, 0, 2]), self.pick([1, 6])),
        ]
        return self.pick(forms)()

    def step_select(self, x):
        condition = self.pick([self.beside(x) > 0, self.values[0] > 0])
        shapes = zip(x.shape[::-1], condition.shape[::-1], strict=False)
        if not all(a == b or 1 in (a, b) for a, b in shapes):
            return x
        return ops.select(condition, x, self.pick([x, -x, constant(1.0)]))

    def step_cast(self, x):
        """Only an input is rounded, since a computed value's last bit may differ."""
        y = self.values[0]
        for _ in range(self.pick([1, 2, 3])):
            y = ops.cast(y, self.pick([INT32, INT64, BOOL, FLOAT32, np.dtype("int16")]))
        return ops.cast(y, FLOAT32)

    def step_reshape(self, x):
        sizes = ops.sizes_of(x)
        axis = self.axis(x)
        forms = [
            lambda: ops.reshape(x, [*sizes[:axis], -1]),
            lambda: ops.reshape(x, [ops.size_product(sizes[:axis]), *sizes[axis:]]),
            lambda: ops.reshape(x, self.rng.sample(sizes, len(sizes))),
            lambda: ops.expand_dims(x, self.rng.randint(0, x.rank)),
            lambda: ops.squeeze(x, *[i for i, size in enumerate(x.shape) if size == 1][:2]),
            lambda: ops.reshape(ops.tanh(ops.reshape(x, [-1])), ops.shape_of(x)),
            lambda: ops.reshape(x, [ops.reduce_axes("prod", ops.shape_of(x), [0])]),
        ]
        return self.pick(forms)()

    def step_size(self, x):
        size = ops.take(ops.shape_of(x), 0, self.axis(x))
        other = self.pick([2, 3, ops.take(ops.shape_of(self.values[0]), 0, 0)])
        op = self.pick([ops.floor_div, ops.floor_mod, ops.maximum, ops.minimum, ops.sub])
        return x + ops.cast(op(size * self.pick([1, 2, -1]) + self.pick([0, -3]), other), FLOAT32)

    def step_transpose(self, x):
        return ops.transpose(x, self.rng.sample(range(x.rank), x.rank))

    def step_slice(self, x):
        bounds = [None, None, 0, 1, 2, -1, -2, 9]
        span = ops.Span(self.pick(bounds), self.pick(bounds), self.pick([1, 1, 2, -1]))
        y = ops.take(x, self.axis(x), self.pick([span, span, 0, -1]))
        return x if 0 in y.shape else y

    def step_join(self, x):
        alike = [y for y in self.values if y.shape == x.shape]
        parts = [x, *(self.pick([x, *alike]) for _ in range(self.pick([0, 1, 1, 2])))]
        return self.pick([ops.concat, ops.stack])(parts, self.axis(x))

    def step_part(self, x):
        axis = self.axis(x)
        if not isinstance(x.shape[axis], int):
            x = ops.concat([x, -x], axis)
        unstacks = isinstance(x.shape[axis], int) and self.rng.random() < 0.5
        parts = ops.unstack(x, axis) if unstacks else ops.split(x, axis, 2)
        parts = self.pick([parts, parts, parts[::-1], parts[-1:]])
        return (ops.stack if unstacks else ops.concat)(parts, self.pick([axis, axis, 0]))

    def step_spread(self, x):
        grown = [self.pick([1, 2]) if size == 1 else 1 for size in x.shape]
        if self.rng.random() < 0.5:
            return ops.Tile()(x, self.pick([grown, [self.pick([1, 2]) for _ in grown]]))
        sizes = [ops.size_product(pair) for pair in zip(ops.sizes_of(x), grown, strict=True)]
        return ops.broadcast_to(x, self.pick([sizes, [2, *sizes]]))

    def step_repeat(self, x):
        axis = self.axis(x)
        sizes = ops.sizes_of(x)
        grown = self.pick([axis, axis, self.axis(x)])
        sizes[grown] = sizes[grown] * 2
        return ops.reshape(ops.stack([x, x], axis + self.pick([0, 1, 1])), sizes)

    def step_reduce(self, x):
        return ops.reduce_axes("sum", x, [self.axis(x)], self.pick([True, False]))

    def step_pad(self, x):
        self.axis(x)
        inner = [[self.pick([0, 1]), self.pick([0, 1, 1])] for _ in x.shape]
        amounts = self.pick([inner, [[0, 0], *inner[1:-1], [0, 0]][: x.rank]])
        dtype = self.pick([INT32, INT64])
        return ops.Pad()(x, constant(amounts, dtype), self.pick([0.0, 0.0, 1.0]))

    def step_matmul(self, x):
        if x.rank < 2 or not isinstance(x.shape[-1], int):
            return x
        flipped = self.pick([True, False])
        shape = (x.shape[-1], self.pick([1, 4]))[:: -1 if flipped else 1]
        y = ops.MatMul(False, flipped)(x, self.weights(*self.pick([(), (), (1,)]), *shape))
        return self.pick([self.step_affine, self.step_reshape, self.step_unary])(y)

    def step_conv(self, x):
        if x.rank != 4 or not isinstance(channels := x.shape[-1], int):
            return x
        window = self.pick([(1, 1), (3, 3), (2, 3)])
        stride = self.pick([1, 1, 2])
        padding = self.pick(["same", "valid"])
        if padding == "valid":
            x = ops.Pad()(
                x, [[0, 0], [self.pick([0, 1]), 2 if window[0] > 2 else 1], [1, 1], [0, 0]], 0.0
            )
        kind, shape = self.pick(
            [
                (ops.Conv, (3, *window, channels)),
                (ops.Conv, (channels, *window, 1)),
                (ops.DepthwiseConv, (1, *window, 2 * channels)),
            ]
        )
        y = kind((stride, stride), (1, 1), padding).without_bias(x, self.weights(*shape))
        return self.step_affine(y)
