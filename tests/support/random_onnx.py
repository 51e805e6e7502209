"""Seeded random ONNX graphs, converted and compared with ONNX Runtime.

For a long run: `cd tests && python -m support.random_onnx 5000 [FIRST_SEED]`.
"""

import random
import sys
from collections import Counter
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

import litesmith
from support import litert
from support.onnx_models import converted, ints, session_of

OPSETS = (9, 10, 11, 12, 13, 17, 18, 21, 23)
RUN_SIZES = ({"n": 2, "h": 6, "w": 5}, {"n": 1, "h": 4, "w": 7}, {"n": 3, "h": 1, "w": 2})
MAX_ELEMENTS = 4000
MAX_MAGNITUDE = 1000
LARGEST_INT64 = (1 << 63) - 1
REJECTIONS = (
    runtime_errors.Fail,
    runtime_errors.InvalidArgument,
    runtime_errors.InvalidGraph,
    runtime_errors.NotImplemented,
    runtime_errors.RuntimeException,
)


class Unsuitable(Exception):
    """A step does not apply to its operand, so the graph goes on without it."""


class Tensor(NamedTuple):
    name: str
    arrays: list  # its value in each run

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """A size that differs between the runs is None."""
        by_axis = zip(*(array.shape for array in self.arrays), strict=True)
        return [sizes[0] if len(set(sizes)) == 1 else None for sizes in by_axis]


def require(condition):
    if not condition:
        raise Unsuitable


def declaration(tensor, shape=None):
    element_type = helper.np_dtype_to_tensor_dtype(tensor.arrays[0].dtype)
    return helper.make_tensor_value_info(tensor.name, element_type, shape)


class Maker:
    """Each step takes a float32 tensor and gives another.

    ONNX Runtime runs each node as it is added. That gives its shapes, and rejects an invalid one.
    """

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.pick = self.rng.choice
        self.opset = self.pick(OPSETS)
        self.nodes = []
        self.constants = []
        self.taken = []  # the steps that applied
        share = self.pick([0, 0.4, 0.8])
        names = self.pick(["w", "nw", "ncw", "nhc", "nchw", "nchw", "nchw"])
        shape = [
            name if name != "c" and self.rng.random() < share else self.pick([1, 2, 3, 4, 4, 6])
            for name in names
        ]
        is_dynamic = any(isinstance(size, str) for size in shape)
        self.runs = RUN_SIZES[: self.pick([2, 3]) if is_dynamic else 1]
        self.shapes = {"x0": shape, "x1": [self.pick([size, size, 1]) for size in shape]}
        self.inputs = [
            Tensor(name, [self.weights(*(run.get(s, s) for s in sizes)) for run in self.runs])
            for name, sizes in self.shapes.items()
        ]
        self.values = list(self.inputs)

    @classmethod
    def steps(cls):
        return [getattr(cls, name) for name in dir(cls) if name.startswith("step_")]

    def graph(self):
        """The model, and its inputs for each run."""
        steps = self.steps()
        favourites = self.rng.sample(steps, self.pick([4, 8, len(steps)]))
        length = len(self.inputs) + self.rng.randint(2, 8)
        for _ in range(40):
            x = self.values[-1] if self.rng.random() < 0.8 else self.pick(self.values)
            step = self.pick(favourites)
            try:
                y = step(self, x)
                require(1 <= y.rank <= 5 and np.abs(y.arrays[0]).max() < MAX_MAGNITUDE)
            except Unsuitable:
                continue
            self.values.append(y)
            self.taken.append(step)
            if len(self.values) == length:
                break
        chosen = [self.values[-1], *self.rng.sample(self.values, self.pick([0, 0, 1, 2]))]
        outputs = [self.node("Identity", y).name for y in chosen]
        inputs = [declaration(x, self.shapes[x.name]) for x in self.inputs]
        model = self.model(self.nodes, inputs, outputs, self.constants)
        return model, self.feeds(self.inputs)

    def model(self, nodes, inputs, outputs, constants):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(nodes, "graph", inputs, results, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def feeds(self, tensors):
        return [{x.name: x.arrays[run] for x in tensors} for run in range(len(self.runs))]

    def results(self, op, *operands, outputs, **attributes):
        """An operand is a Tensor, an array for a constant, or None to leave it out."""
        prefix = f"{op}{len(self.nodes)}"
        names, constants, tensors = [], [], {}
        for index, operand in enumerate(operands):
            if isinstance(operand, Tensor):
                tensors[operand.name] = operand
                names.append(operand.name)
            elif operand is None:
                names.append("")
            else:
                constants.append(numpy_helper.from_array(np.asarray(operand), f"{prefix}_c{index}"))
                names.append(constants[-1].name)
        wanted = [f"{prefix}_{index}" for index in range(outputs)]
        node = helper.make_node(op, names, wanted, **attributes)
        inputs = [declaration(x, [None] * x.rank) for x in tensors.values()]
        try:
            session = session_of(self.model([node], inputs, wanted, constants), log_level=4)
            runs = [session.run(None, feed) for feed in self.feeds(tensors.values())]
        except REJECTIONS:
            raise Unsuitable from None
        for array in (array for run in runs for array in run):
            require(0 < array.size < MAX_ELEMENTS and np.isfinite(array).all())
        self.nodes.append(node)
        self.constants += constants
        return [Tensor(name, [run[i] for run in runs]) for i, name in enumerate(wanted)]

    def node(self, op, *operands, **attributes):
        return self.results(op, *operands, outputs=1, **attributes)[0]

    def with_axes(self, op, x, axes, operand_since=13, **attributes):
        if self.opset < operand_since:
            return self.node(op, x, axes=axes, **attributes)
        return self.node(op, x, ints(*axes), **attributes)

    def sometimes(self, **attributes):
        """About half of these, so that the defaults are tested too."""
        return {name: value for name, value in attributes.items() if self.rng.random() < 0.5}

    def axis(self, x):
        return self.rng.randrange(-x.rank if self.opset >= 11 else 0, x.rank)

    def weights(self, *shape):
        require(None not in shape)
        return np.random.default_rng(self.rng.randrange(999)).uniform(-1, 1, shape).astype("f")

    def beside(self, x):
        """A constant that broadcasts with x."""
        sizes = [self.pick([size or 1, 1]) for size in x.shape]
        return self.weights(*self.pick([[], [x.shape[-1] or 1], sizes, sizes[1:]]))

    def size(self, x, axis=None):
        """One of its sizes, as an int64 vector of one element."""
        axis = self.rng.randrange(x.rank) if axis is None else axis % x.rank
        if self.opset >= 15 and self.rng.random() < 0.3:
            return self.node("Shape", x, start=axis, end=axis + 1)
        if self.rng.random() < 0.5:
            return self.node("Gather", self.node("Shape", x), ints(axis))
        scalar = self.node("Gather", self.node("Shape", x), np.int64(axis))
        return self.with_axes("Unsqueeze", scalar, [0])

    def arithmetic(self, size):
        for _ in range(self.pick([1, 2, 3])):
            other = self.pick([ints(1), ints(2), ints(3), ints(-2), None])
            other = self.size(self.pick(self.values)) if other is None else other
            size = self.node(
                self.pick(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"]), size, other
            )
        return size

    def as_float(self, x):
        return self.node("Cast", x, to=TensorProto.FLOAT)

    def step_unary(self, x):
        plain = "Relu Tanh Sigmoid Abs Neg Erf Softplus Softsign HardSwish Gelu Mish Sin".split()
        if self.rng.random() < 0.6:
            return self.node(self.pick(plain), x)
        op = self.pick(["LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid"])
        return self.node(op, x, **self.sometimes(alpha=0.4))

    def step_binary(self, x):
        other = self.pick([self.pick(self.values), self.beside(x)])
        op = self.pick(["Add", "Sub", "Mul", "Max", "Min", "Mean"])
        return self.node(op, *self.pick([(x, other), (other, x)]))

    def step_affine(self, x):
        x = self.node("Div", x, abs(self.beside(x)) + np.float32(0.5))
        return self.node(self.pick(["Add", "Sub", "Mul", "PRelu"]), x, self.beside(x))

    def step_clip(self, x):
        bounds = self.sometimes(min=self.pick([-1.0, 0.0]), max=self.pick([0.5, 1.0, 6.0]))
        if self.opset < 11:
            return self.node("Clip", x, **bounds)
        operands = [np.float32(bounds[name]) if name in bounds else None for name in ("min", "max")]
        return self.node("Clip", x, *operands)

    def step_where(self, x):
        """Only an input is compared, since a computed value's last bit may differ."""
        condition = self.node(self.pick(["Less", "Greater"]), self.pick(self.inputs), np.float32(0))
        return self.node("Where", condition, x, self.pick([self.beside(x), self.pick(self.values)]))

    def step_softmax(self, x):
        return self.node(
            self.pick(["Softmax", "LogSoftmax"]), x, **self.sometimes(axis=self.axis(x))
        )

    def step_reduce(self, x):
        op = "Reduce" + self.pick("Sum Mean Max Min L1 L2 SumSquare LogSumExp".split())
        axes = sorted(self.rng.sample(range(x.rank), self.pick([1, min(2, x.rank)])))
        since = 13 if op == "ReduceSum" else 18
        return self.with_axes(op, x, axes, since, **self.sometimes(keepdims=0))

    def step_running_sum(self, x):
        options = self.sometimes(exclusive=1, reverse=1)
        return self.node("CumSum", x, np.int64(self.axis(x)), **options)

    def step_transpose(self, x):
        return self.node(
            "Transpose", x, **self.sometimes(perm=self.rng.sample(range(x.rank), x.rank))
        )

    def step_reshape(self, x):
        axis = self.rng.randrange(x.rank)
        ones = [index for index, size in enumerate(x.shape) if size == 1]
        forms = [
            lambda: self.node("Flatten", x, **self.sometimes(axis=self.axis(x))),
            lambda: self.node("Reshape", x, ints(*[0] * axis, -1)),
            lambda: self.with_axes("Unsqueeze", x, [self.axis(x)]),
            lambda: self.with_axes("Squeeze", x, ones[:1] or [x.rank]),
        ]
        return self.pick(forms)()

    def step_reshape_by_sizes(self, x):
        sizes = [self.size(x, axis) for axis in range(x.rank)]
        self.rng.shuffle(sizes)
        if x.rank > 1 and self.rng.random() < 0.5:
            sizes[:2] = [self.node("Mul", *sizes[:2])]
        if self.rng.random() < 0.4:
            sizes[self.rng.randrange(len(sizes))] = ints(-1)
        return self.node("Reshape", x, self.node("Concat", *sizes, axis=0))

    def step_size_as_number(self, x):
        size = self.arithmetic(self.size(x))
        if self.rng.random() < 0.5:  # beyond 32 bits, and back
            large = ints(self.pick([1 << 30, (1 << 31) - 1, 1 << 40]))
            grown = self.node("Add", self.node(self.pick(["Add", "Mul"]), size, large), large)
            size = self.node("Div", grown, large)
        return self.node("Add", x, self.as_float(size))

    def step_compare_sizes(self, x):
        op = self.pick(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
        other = self.pick([ints(-1), ints(0), ints(2), self.size(self.pick(self.values))])
        condition = self.node(op, self.arithmetic(self.size(x)), other)
        return self.node("Where", condition, x, self.node("Neg", x))

    def step_positions(self, x):
        count = self.with_axes("Squeeze", self.size(x, -1), [0])
        positions = self.node("Range", np.int64(0), count, np.int64(1))
        return self.node("Add", x, self.as_float(self.arithmetic(positions)))

    def step_slice(self, x):
        axis = self.axis(x)
        start = self.pick([0, 0, 1, -1, -2, -9])
        stop = self.pick([1, 2, -1, 9, LARGEST_INT64, -LARGEST_INT64])
        if self.opset < 10:
            return self.node("Slice", x, starts=[start], ends=[stop], axes=[axis])
        bounds = [ints(start), ints(stop)]
        if self.rng.random() < 0.5:
            bounds[self.pick([0, 1])] = self.arithmetic(self.size(x, axis))
        return self.node("Slice", x, *bounds, ints(axis), self.pick([None, ints(2), ints(-1)]))

    def step_gather(self, x):
        last = -1 if self.opset >= 11 else 0
        before_size = self.node("Sub", self.size(x), ints(1))
        indices = self.pick([np.int64(last), ints(0, last), ints([0], [1]), before_size])
        return self.node("Gather", x, indices, **self.sometimes(axis=self.axis(x)))

    def step_by_rank(self, x):
        """Indices come from an input, in which no two elements are nearly equal."""
        first = self.inputs[0]
        axis = self.axis(first)
        if self.rng.random() < 0.5:
            indices = self.node(self.pick(["ArgMax", "ArgMin"]), first, axis=axis)
        elif self.opset < 10:
            _, indices = self.results("TopK", first, outputs=2, k=2, axis=axis)
        else:
            options = self.sometimes(largest=0)
            _, indices = self.results("TopK", first, ints(2), outputs=2, axis=axis, **options)
        if self.opset < 11 or self.rng.random() < 0.3:
            return self.as_float(self.arithmetic(indices))
        found = self.node("GatherElements", x, indices, axis=axis)
        if self.rng.random() < 0.5:
            return found
        options = self.sometimes(reduction=self.pick(["add", "mul", "max"]))
        return self.node(
            "ScatterElements", x, indices, self.node("Neg", found), axis=axis, **options
        )

    def step_concat(self, x):
        return self.node("Concat", x, self.pick([x, *self.values]), axis=self.axis(x))

    def step_split(self, x):
        axis = self.axis(x)
        if self.opset >= 13 and self.rng.random() < 0.5:
            rest = self.node("Sub", self.size(x, axis), ints(1))
            sizes = self.node("Concat", ints(1), rest, axis=0)
            return self.pick(self.results("Split", x, sizes, outputs=2, axis=axis))
        options = {"num_outputs": 2} if self.opset >= 18 else {}
        return self.pick(self.results("Split", x, outputs=2, axis=axis, **options))

    def step_spread(self, x):
        forms = [
            lambda: self.node("Tile", x, ints(*(self.pick([1, 1, 2]) for _ in x.shape))),
            lambda: self.node("Expand", x, ints(2, *[1] * x.rank)),
            lambda: self.node("Expand", x, self.node("Shape", self.pick(self.values))),
            lambda: self.node("Add", x, self.node("ConstantOfShape", self.node("Shape", x))),
        ]
        return self.pick(forms)()

    def step_pad(self, x):
        mode = self.pick(["constant", "constant", "reflect", "edge", "wrap"])
        require(mode != "wrap" or self.opset >= 19)
        amounts = [0, 0, 1, 2, -1] if mode == "constant" else [0, 0, 1]
        pads = [self.pick(amounts) for _ in range(2 * x.rank)]
        require(mode != "reflect" or all(min(array.shape) > 1 for array in x.arrays))
        if self.opset < 11:
            return self.node("Pad", x, pads=pads, mode=mode, **self.sometimes(value=0.5))
        return self.node("Pad", x, ints(*pads), self.pick([None, np.float32(0.5)]), mode=mode)

    def step_triangle(self, x):
        offset = self.pick([None, np.int64(1), np.int64(-1)])
        return self.node("Trilu", x, offset, **self.sometimes(upper=0))

    def step_dense(self, x):
        if x.rank != 2:
            return self.node(
                "Add", self.node("MatMul", x, self.weights(x.shape[-1], 4)), self.weights(4)
            )
        options = self.sometimes(alpha=0.5, beta=2.0, transA=1, transB=1)
        weights = self.weights(x.shape[0 if "transA" in options else 1], 4)
        weights = weights.T if "transB" in options else weights
        return self.node("Gemm", x, weights, self.weights(4), **options)

    def step_attention(self, x):
        require(x.rank >= 2)
        keys = self.node("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        scores = self.node("Tanh", self.node("MatMul", x, keys))
        return self.node("MatMul", self.node("Softmax", scores, axis=x.rank - 1), x)

    def window(self, x):
        """The attributes of a window that fits the padded image in every run."""
        require(x.rank >= 3)
        count = x.rank - 2
        kernel = [self.pick([1, 2, 3]) for _ in range(count)]
        options = self.sometimes(strides=[self.pick([1, min(2, size)]) for size in kernel])
        if self.rng.random() < 0.3:
            return {
                "kernel_shape": kernel,
                "auto_pad": self.pick(["SAME_UPPER", "SAME_LOWER"]),
                **options,
            }
        pads = [self.rng.randrange(size) for size in kernel * 2]
        for array in x.arrays:
            require((np.add(pads[:count], pads[count:]) + array.shape[2:] >= kernel).all())
        return {"kernel_shape": kernel, "pads": pads, **options}

    def step_conv(self, x):
        options = self.window(x)
        channels = x.shape[1]
        require(channels)
        group = self.pick([1, 1, channels])
        bias = self.pick([None, self.weights(2 * group)])
        if self.rng.random() < 0.3:
            filters = self.weights(channels, 2, *options["kernel_shape"])
            return self.node("ConvTranspose", x, filters, bias, group=group, **options)
        filters = self.weights(2 * group, channels // group, *options["kernel_shape"])
        return self.node("Conv", x, filters, bias, group=group, **options)

    def step_pool(self, x):
        options = self.window(x)
        forms = [
            lambda: self.node("MaxPool", x, **options, **self.sometimes(ceil_mode=1)),
            lambda: self.node("AveragePool", x, **options, **self.sometimes(count_include_pad=1)),
            lambda: self.node(self.pick(["GlobalAveragePool", "GlobalMaxPool"]), x),
        ]
        return self.pick(forms)()

    def step_norm(self, x):
        require(x.rank >= 3)
        if self.rng.random() < 0.3:
            op = self.pick(["LayerNormalization", "RMSNormalization"])
            return self.node(op, x, self.weights(x.shape[-1]), epsilon=0.1)
        scale, shift, mean = (self.weights(x.shape[1]) for _ in range(3))
        forms = [
            lambda: self.node("BatchNormalization", x, scale, shift, mean, abs(mean) + 1),
            lambda: self.node("InstanceNormalization", x, scale, shift, epsilon=0.1),
            lambda: self.node("GroupNormalization", x, scale, shift, epsilon=0.1, num_groups=2),
        ]
        return self.pick(forms)()

    def step_resize(self, x):
        require(x.rank == 4)
        mode = self.pick(["nearest", "linear"])
        scales = np.float32([1, 1, self.pick([1, 2, 0.5]), self.pick([2, 3, 1.5])])
        if self.opset < 11:
            return self.node("Upsample" if self.opset < 10 else "Resize", x, scales, mode=mode)
        mapping = self.pick(["asymmetric", "align_corners", "pytorch_half_pixel"])
        options = self.sometimes(coordinate_transformation_mode=mapping, nearest_mode="floor")
        nothing = np.zeros(0, "f")
        if self.rng.random() < 0.5:
            return self.node("Resize", x, nothing, scales, mode=mode, **options)
        sizes = self.node("Mul", self.node("Shape", x), ints(1, 1, 2, 4))
        return self.node("Resize", x, nothing, nothing, sizes, mode=mode, **options)

    def step_blocks(self, x):
        if self.rng.random() < 0.5:
            return self.node("SpaceToDepth", x, blocksize=2)
        return self.node("DepthToSpace", x, blocksize=2, **self.sometimes(mode="CRD"))

    def step_recurrent(self, x):
        require(x.rank == 3)
        op, gates = self.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
        direction = self.pick(["forward", "reverse", "bidirectional"])
        count = 2 if direction == "bidirectional" else 1
        weights = self.weights(count, 2 * gates, x.shape[2]), self.weights(count, 2 * gates, 2)
        bias = self.pick([None, self.weights(count, 4 * gates)])
        return self.pick(
            self.results(op, x, *weights, bias, outputs=2, hidden_size=2, direction=direction)
        )

    def step_loop(self, x):
        """It takes as many steps as a size says, unless its body stops it earlier."""
        prefix = f"body{len(self.nodes)}"
        step, old, new, row, running, again, last = (f"{prefix}_{index}" for index in range(7))
        stops = helper.make_node("Less", [step, last], [again])
        nodes = [
            helper.make_node("Constant", [], [last], value=numpy_helper.from_array(np.int64(2))),
            helper.make_node("Add", [old, x.name], [row]),
            helper.make_node("Tanh", [row], [new]),
            self.pick([stops, helper.make_node("Identity", [running], [again])]),
        ]
        declare = helper.make_tensor_value_info
        inputs = [declare(step, TensorProto.INT64, []), declare(running, TensorProto.BOOL, [])]
        inputs.append(declare(old, TensorProto.FLOAT, None))
        outputs = [declare(again, TensorProto.BOOL, [])]
        outputs += [declare(name, TensorProto.FLOAT, None) for name in (new, row)]
        body = helper.make_graph(nodes, prefix, inputs, outputs)
        limit = self.pick([np.int64(4), self.with_axes("Squeeze", self.size(x), [0])])
        first = self.pick([None, np.bool_(True)])
        return self.pick(self.results("Loop", limit, first, x, outputs=2, body=body))


def compare(content, model, feeds, kernels):
    """Raises AssertionError unless the .tflite file gives ONNX Runtime's answers."""
    session = session_of(model)
    run = litert.runner(content, kernels=kernels)
    for feed in feeds:
        actual = run(**feed)
        for output, expected in zip(session.get_outputs(), session.run(None, feed), strict=True):
            found = actual[output.name]
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            tolerance = 1e-4 * max(1, np.abs(expected).max())
            np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def main(count, first_seed=0):
    outcomes = Counter()
    for seed in range(first_seed, first_seed + count):
        model, feeds = Maker(seed).graph()
        try:
            compare(converted(model), model, feeds, litert.KERNEL_SETS[seed % 2])
            outcomes["agreed"] += 1
        except REJECTIONS as error:  # its shape inference may contradict its kernels
            outcomes["rejected by ONNX Runtime"] += 1
            print(f"seed {seed}: {error!r:.300}", flush=True)
        except (AssertionError, RuntimeError, ValueError, litesmith.ConversionError) as error:
            outcomes["failed"] += 1
            print(f"seed {seed}: {error!r:.300}", flush=True)
    print(dict(outcomes))
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
