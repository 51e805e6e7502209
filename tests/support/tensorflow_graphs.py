"""Small TensorFlow graphs, converted and run on LiteRT, with TensorFlow as the oracle."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import litesmith
from support.litert import KERNEL_SETS, assert_same

raw = tf.raw_ops
MODES = ("static", "dynamic", "constant")


class Fixed(NamedTuple):
    """An input whose shape is always known, such as a list of sizes."""

    array: object


@dataclass
class Case:
    name: str
    function: Callable
    inputs: list
    dynamic: tuple | None = None  # the axes that may be unknown; None means all
    oracle: Callable | None = None  # for what TensorFlow cannot run on a CPU
    tolerance: float = 2e-5
    floor: float = 1.0  # below this magnitude the tolerance is absolute
    kernel_sets: tuple = KERNEL_SETS
    refused: str = ""  # the reason why it does not convert, unless its inputs are constants

    @property
    def arrays(self):
        return [_array(x.array if isinstance(x, Fixed) else x) for x in self.inputs]

    @property
    def open_shapes(self):
        def is_open(given, axis):
            return not isinstance(given, Fixed) and (self.dynamic is None or axis in self.dynamic)

        return [
            [None if is_open(given, axis) else size for axis, size in enumerate(array.shape)]
            for given, array in zip(self.inputs, self.arrays, strict=True)
        ]


def case(name, function, *inputs, **options):
    return Case(name, function, list(inputs), **options)


def op(name, *inputs, label="", **attributes):
    """A case of one operator. Keywords are its attributes, constant operands, or case options."""
    options = {key: attributes.pop(key) for key in Case.__annotations__ if key in attributes}
    arrays = Case(name, None, list(inputs)).arrays
    words = [name, label, *(f"{x.dtype}{list(x.shape)}" for x in arrays)]
    words += [f"{k}={v}" for k, v in attributes.items() if not isinstance(v, np.ndarray)]
    title = "-".join(filter(None, words)).replace(" ", "")
    return Case(title, raw_function(name, **attributes), list(inputs), **options)


def raw_function(name, **attributes):
    """The operator as a function of those operands that are not among the keywords."""
    operator = getattr(raw, name)
    free = [key for key in operator.__signature__.parameters if key not in attributes]
    return lambda *operands: operator(**dict(zip(free, operands, strict=False)), **attributes)


def as_version_1(function):
    """The function, built with TensorFlow 1's control flow and TensorArray operators."""

    def build(*operands):
        tf.compat.v1.disable_control_flow_v2()
        try:
            return function(*operands)
        finally:
            tf.compat.v1.enable_control_flow_v2()

    return build


def data(*shape, dtype="float32", low=-4, high=4, seed=0):
    """Seeded elements of any type. Unsigned ones are not negative."""
    random = np.random.default_rng([seed, *shape])
    numbers = random.uniform(max(low, 0) if dtype.startswith("u") else low, high, shape)
    if dtype == "string":
        words = [b"s" * int(abs(n)) + b"%d" % (n * 9) for n in np.ravel(numbers)]
        return np.array(words, object).reshape(shape)
    if dtype == "complex64":
        numbers = numbers + 1j * random.uniform(low, high, shape)
    return np.asarray(numbers > 0 if dtype == "bool" else numbers).astype(dtype)


def cases(table):
    return pytest.mark.parametrize("case", table, ids=[case.name for case in table])


def check(case, folder):
    graph, runs = graph_of(case, case.function), reference_runs(case)
    for mode in MODES:
        check_mode(case, graph, runs, mode, folder)


def check_mode(case, graph, runs, mode, folder):
    if mode == "dynamic" and not any(None in shape for shape in case.open_shapes):
        return
    if case.refused and mode != "constant":
        with pytest.raises(litesmith.ConversionError, match=case.refused):
            convert(case, graph, mode, folder)
        return
    model = convert(case, graph, mode, folder)
    for kernels in case.kernel_sets:
        interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
        interpreter.allocate_tensors()
        for arrays, expected in runs if mode == "dynamic" else runs[:1]:
            feeds = {} if mode == "constant" else {f"x{i}": x for i, x in enumerate(arrays)}
            results = interpreter.get_signature_runner()(**feeds)
            for index, wanted in enumerate(expected):
                _compare(case, results[f"y{index}"], wanted, mode, kernels)


def graph_of(case, function):
    """A graph from the placeholders x0, x1, ... to the identities y0, y1, ..."""
    with tf.Graph().as_default() as graph:
        operands = [
            raw.Placeholder(dtype=tf.as_dtype(array.dtype), shape=shape, name=f"x{index}")
            for index, (array, shape) in enumerate(zip(case.arrays, case.open_shapes, strict=True))
        ]
        for index, result in enumerate(tf.nest.flatten(function(*operands))):
            raw.Identity(input=result, name=f"y{index}")
    return graph.as_graph_def()


def convert(case, graph, mode, folder):
    proto, arrays = copy.deepcopy(graph), {f"x{i}": x for i, x in enumerate(case.arrays)}
    for node in proto.node:
        if node.name in arrays and mode == "constant":
            node.op = "Const"
            del node.attr["shape"]
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(arrays[node.name]))
        elif node.name in arrays and mode == "static":
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(arrays[node.name].shape).as_proto())
    source, target = folder / f"{mode}.pb", folder / f"{mode}.tflite"
    source.write_bytes(proto.SerializeToString())
    inputs = None if mode == "constant" else list(arrays) or None
    litesmith.convert(source, target, inputs=inputs, outputs=_output_names(graph))
    return target.read_bytes()


def reference_runs(case):
    """Inputs with their results: the example, then if possible a larger one and back."""
    graph = graph_of(case, case.oracle or case.function)
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(graph, name="")

        def run(arrays):
            feeds = {f"x{index}:0": array for index, array in enumerate(arrays)}
            return arrays, session.run([f"{name}:0" for name in _output_names(graph)], feeds)

        runs = [run(case.arrays)]
        for axes in (3, 1):
            try:
                return [*runs, run(_doubled(case, axes)), *runs]
            except tf.errors.OpError:
                continue
    return runs


def _doubled(case, axes):
    """Twice as long along the unknown ones of the first axes."""
    return [
        np.tile(array, [2 if size is None and i < axes else 1 for i, size in enumerate(shape)])
        for array, shape in zip(case.arrays, case.open_shapes, strict=True)
    ]


def _output_names(graph):
    return [each.name for each in graph.node if each.name.strip("0123456789") == "y"]


def _array(given):
    """Python's numbers become 32 bits wide, as in TensorFlow."""
    array = np.asarray(given)
    if isinstance(given, np.ndarray | np.generic) or array.dtype.kind not in "if":
        return array
    return array.astype(np.int32 if array.dtype.kind == "i" or not array.size else np.float32)


def _compare(case, actual, expected, mode, kernels):
    actual, where = np.asarray(actual), f"{mode}, {kernels.name}"
    expected = np.asarray(expected, object if isinstance(expected, bytes) else None)
    assert actual.shape == expected.shape, f"{where}: {actual.shape} is not {expected.shape}"
    if expected.dtype.kind not in "fc":
        assert_same(actual, expected)
        return
    assert actual.dtype == expected.dtype, where
    if kernels != OpResolverType.AUTO and mode != "constant" and expected.dtype == np.float32:
        largest = np.finfo(np.float32).max  # where the plain kernels' arithmetic saturates
        actual, expected = actual.clip(-largest, largest), expected.clip(-largest, largest)
    tolerance = max(case.tolerance, 8 * float(np.finfo(expected.dtype).eps))
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * case.floor, err_msg=where)
