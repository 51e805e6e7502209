"""Seeded random convolutional networks in ONNX, with the neighbours that the GPU likes to merge."""

import numpy as np

from support.onnx_models import ints
from support.random_onnx import Maker, Tensor, require

CHANNELS = (1, 3, 4, 8, 32)


class NetworkMaker(Maker):
    """Every tensor is an image of fixed size, with its channels first."""

    def __init__(self, seed):
        super().__init__(seed)
        self.opset = 21
        self.runs = [{}]
        shape = [self.pick([1, 1, 2, 3]), self.pick(CHANNELS), *self.pair(1, 4, 5, 6)]
        self.shapes = {"x0": shape}
        self.inputs = [Tensor("x0", [self.weights(*shape)])]
        self.values = list(self.inputs)

    @classmethod
    def steps(cls):
        return [getattr(cls, name) for name in dir(cls) if name.startswith("layer_")]

    def pair(self, *choices):
        return [self.pick(choices), self.pick(choices)]

    def margins(self, window):
        halves = [size // 2 for size in window]
        return self.pick([[0] * 4, halves * 2, [0, 0, *halves], [*halves, 0, 0]])

    def kernel(self, *shape):
        return self.weights(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    def by_channel(self, x):
        return self.weights(*self.pick([(), (x.shape[1], 1, 1), (x.shape[1], 1, 1), x.shape[2:]]))

    def layer_conv(self, x):
        channels = x.shape[1]
        groups = self.pick([1, 1, channels, 2, 4])
        require(channels % groups == 0)
        depth = self.pick(CHANNELS) if groups == 1 else groups * self.pick([1, 1, 2, 4])
        window = self.pick([[1, 1], [3, 3], self.pair(1, 2, 3, 5)])
        return self.node(
            "Conv",
            x,
            self.kernel(depth, channels // groups, *window),
            self.pick([None, self.weights(depth)]),
            group=groups,
            pads=self.margins(window),
            **self.pick([{}, {}, {"strides": self.pair(1, 2, 3)}, {"dilations": self.pair(1, 2)}]),
        )

    def layer_pointwise(self, x):
        depth = self.pick([x.shape[1], *CHANNELS])
        return self.node("Conv", x, self.kernel(depth, x.shape[1], 1, 1), self.weights(depth))

    def layer_transposed(self, x):
        window = self.pick([[2, 2], [3, 3], [4, 4], self.pair(1, 2, 3)])
        groups = self.pick([1, 1, x.shape[1]])
        depth = self.pick(CHANNELS) if groups == 1 else 1
        return self.node(
            "ConvTranspose",
            x,
            self.kernel(x.shape[1], depth, *window),
            self.pick([None, self.weights(depth * groups)]),
            group=groups,
            strides=self.pick([[2, 2], self.pair(1, 2, 3)]),
            pads=self.pick([[1] * 4, self.margins(window)]),
        )

    def layer_pool(self, x):
        window = self.pick([[2, 2], [3, 3], x.shape[2:], self.pair(1, 2, 3)])
        kind, options = self.pick(
            [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
        )
        pads = self.margins(window)
        require(np.all(np.add(x.shape[2:], pads[:2]) + pads[2:] >= window))
        return self.node(
            kind, x, kernel_shape=window, strides=self.pair(1, 2), pads=pads, **options
        )

    def layer_global_pool(self, x):
        return self.node(self.pick(["GlobalAveragePool", "GlobalMaxPool"]), x)

    def layer_resize(self, x):
        form = self.pick(["half_pixel", "align_corners", "asymmetric"])
        return self.node(
            "Resize",
            x,
            None,
            None,
            ints(*x.shape[:2], *self.pair(1, 3, 4, 8)),
            mode=self.pick(["nearest", "linear"]),
            coordinate_transformation_mode=form,
        )

    def layer_pad(self, x):
        starts, ends = ([0, self.pick([0, 0, 0, 1, 4]), *self.pair(0, 1)] for _ in range(2))
        return self.node("Pad", x, ints(*starts, *ends), np.float32(self.pick([0, 0, 0, 1])))

    def layer_norm(self, x):
        scale, shift, mean = (self.weights(x.shape[1]) for _ in range(3))
        if self.pick([True, False]):
            return self.node("BatchNormalization", x, scale, shift, mean, mean * mean + 1)
        return self.node("InstanceNormalization", x, scale, shift, epsilon=0.1)

    def layer_activation(self, x):
        names = "Relu Relu Relu HardSwish HardSigmoid Sigmoid Tanh LeakyRelu Clip PRelu"
        name = self.pick(names.split())
        operands = {"Clip": [np.float32(0), np.float32(6)], "PRelu": [self.by_channel(x)]}
        return self.node(name, x, *operands.get(name, []))

    def layer_constant(self, x):
        operands = self.rng.sample([x, self.by_channel(x)], 2)
        return self.node(self.pick(["Add", "Mul", "Sub"]), *operands)

    def layer_residual(self, x):
        operands = self.rng.sample([x, self.pick(self.values)], 2)
        y = self.node(self.pick(["Add", "Add", "Mul", "Sub", "Max"]), *operands)
        return self.node(self.pick(["Identity", "Relu"]), y)

    def layer_gate(self, x):
        source = self.pick([x, self.layer_global_pool(x)])
        return self.node("Mul", x, self.node("Sigmoid", source))

    def layer_join(self, x):
        return self.node("Concat", x, self.pick(self.values), axis=self.pick([1, 1, 1, 0, 2]))

    def layer_slice(self, x):
        bounds = self.pick([(0, x.shape[1] // 2), (x.shape[1] // 2, x.shape[1])])
        return self.node("Slice", x, *map(ints, bounds), ints(1))

    def layer_dense(self, x):
        depth = self.pick(CHANNELS)
        rows = self.node("Flatten", x)
        y = self.node(
            "Gemm", rows, self.kernel(depth, rows.shape[1]), self.weights(depth), transB=1
        )
        return self.node("Unsqueeze", y, ints(2, 3))

    def layer_softmax(self, x):
        return self.node("Softmax", x, axis=self.pick([1, 1, 3]))
