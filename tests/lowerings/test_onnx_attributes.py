"""In every opset, an ONNX attribute is read, declared harmless, or refused."""

from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import litert
from support.onnx_models import check, converted, ints, model_of, numbers, one_node

import litesmith
from litesmith.formats.lowering_table import parameters_of
from litesmith.formats.onnx.lowerings import LOWERINGS
from litesmith.formats.onnx.lowerings.registry import harmless_attributes, lowering_for

FLOAT, FLOAT16 = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
SCHEMAS = defaultdict(dict)  # of each operator, by the opset in which each version begins
for each in onnx.defs.get_all_schemas_with_history():
    if not each.domain and each.name in LOWERINGS:
        SCHEMAS[each.name][each.since_version] = each
NEWEST_OPSET = min(onnx.defs.onnx_opset_version(), 29)

# Each entry is an operator, the opset in which its version begins, and an attribute.
REFUSED = {("Pad", 1, "paddings"), ("Upsample", 1, "height_scale"), ("Upsample", 1, "width_scale")}
OTHER_DEFAULTS = {
    ("Clip", 6, "min"): None,  # the extreme floats, which would cost an operator for a mere Relu
    ("Clip", 6, "max"): None,
    ("GRU", 1, "direction"): "forward",  # the schema has "foward"
    ("Concat", 1, "axis"): 1,  # the schema gives these only in words
    ("Split", 1, "axis"): 0,
}


def versions(op):
    """Each opset that has the operator, with its schema there."""
    for opset in range(min(SCHEMAS[op]), NEWEST_OPSET + 1):
        yield opset, SCHEMAS[op][max(since for since in SCHEMAS[op] if since <= opset)]


def as_stored(value):
    """As a file would hold it."""
    if isinstance(value, list | tuple):
        return [as_stored(element) for element in value]
    if isinstance(value, str):
        return value.encode()
    return np.float32(value) if isinstance(value, float) else value


@pytest.mark.parametrize("op", sorted(SCHEMAS))
def test_every_attribute_of_every_version_is_accounted_for(op):
    for opset, schema in versions(op):
        required, defaults, _ = parameters_of(lowering_for(op, opset))
        for name, attribute in schema.attributes.items():
            key = (op, schema.since_version, name)
            if name in defaults:
                assert not attribute.required or op == "Constant", key  # it asks for any one value
                if key in OTHER_DEFAULTS:
                    assert defaults[name] == OTHER_DEFAULTS[key], key
                elif attribute.default_value.type:
                    default = onnx.helper.get_attribute_value(attribute.default_value)
                    assert as_stored(defaults[name]) == as_stored(default), key
                else:
                    assert defaults[name] in (None, ()), key
            elif name in required:
                assert not attribute.default_value.type, key
            else:
                assert (name in harmless_attributes(op)) != (key in REFUSED), key


@pytest.mark.parametrize("op", sorted(SCHEMAS))
def test_every_parameter_is_an_attribute(op):
    if onnx.defs.onnx_opset_version() < 29:
        pytest.skip("this onnx package lacks the newest attributes")
    known = {name for schema in SCHEMAS[op].values() for name in schema.attributes}
    for opset, _ in versions(op):
        required, defaults, _ = parameters_of(lowering_for(op, opset))
        assert {*required, *defaults, *harmless_attributes(op)} <= known | {"consumed_inputs"}


@pytest.mark.parametrize("opset", [6, 13, 20, 99])
@pytest.mark.parametrize("name", ["twist", "node", "x"])
@pytest.mark.parametrize("op", ["Relu", "Elu", "Softmax", "Split"])
def test_an_unknown_attribute_is_refused(op, name, opset):
    model = one_node(op, [2, 3], opset=opset)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute(name, 1))
    with pytest.raises(litesmith.ConversionError, match=f"attribute '{name}' is not supported"):
        converted(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (one_node("MaxPool", [1, 2, 4]), "it lacks the attribute 'kernel_shape'"),
        (one_node("Unsqueeze", [3], opset=11), "it lacks the attribute 'axes'"),
        (one_node("Pad", [3], paddings=[1, 1], opset=1), "'paddings' is not supported"),
        (one_node("Gelu", [3], approximate="fast"), "its approximate 'fast' is not supported"),
        (one_node("Split", [6], num_outputs=3, outputs=2), "its num_outputs is 3"),
        (one_node("LayerNormalization", [3], numbers(3), stash_type=7), "its stash_type '7'"),
        (one_node("Dropout", [3], opset=6), "training mode"),
        (one_node("BatchNormalization", [1, 3], *[numbers(3)] * 4, opset=6), "training mode"),
        (
            one_node(
                "DeformConv",
                [1, 1, 3, 3],
                numbers(1, 1, 2, 2),
                numbers(1, 8, 2, 2),
                kernel_shape=[3, 3],
            ),
            "its kernel_shape is not its filter's",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else each.graph.node[0].op_type,
)
def test_refusals_name_the_cause(model, message):
    with pytest.raises(litesmith.ConversionError, match=message):
        converted(model)


def halves(*shape, seed=0):
    return numbers(*shape, seed=seed).astype(np.float16)


AFFINE = halves(4), halves(4, seed=1)
NORMS = {
    "LayerNormalization": ([halves(6), halves(6, seed=1)], {"epsilon": 1e-12, "outputs": 3}),
    "RMSNormalization": ([halves(6)], {"epsilon": 1e-12, "opset": 23}),
    "GroupNormalization": (AFFINE, {"epsilon": 1e-12, "num_groups": 2, "opset": 21}),
    "InstanceNormalization": (AFFINE, {"epsilon": 1e-12}),
    "BatchNormalization": (
        [*AFFINE, np.zeros(4, "e"), np.float16([0, 0, 1, 9])],
        {"epsilon": 1e-12},
    ),
    "MeanVarianceNormalization": ([], {"axes": [0, 1]}),
    "LpNormalization": ([], {}),
}


@pytest.mark.parametrize("is_folded", [False, True], ids=["computed", "folded"])
@pytest.mark.parametrize("op", NORMS)
def test_a_float16_norm_takes_constant_rows_and_large_numbers(op, is_folded):
    constants, attributes = NORMS[op]
    x = halves(1, 4, 6) * np.float16(900)
    x[:, :2] = 0
    model = one_node(op, x.shape, *constants, element_type=FLOAT16, **attributes)
    if is_folded:
        model.graph.input[0].name = "unused"
        model.graph.initializer.append(onnx.numpy_helper.from_array(x, "x"))
    check(model, {"unused" if is_folded else "x": x}, tolerance=2e-3)


@pytest.mark.parametrize("op", NORMS)
def test_a_float16_norm_adds_no_casts_between_layers(op):
    constants, attributes = NORMS[op]
    model = one_node(op, [1, 4, 6], *constants, element_type=FLOAT16, **attributes)
    del model.graph.output[1:]
    model.graph.input[0].name = "first"
    model.graph.output[0].name = "last"
    model.graph.node.insert(0, onnx.helper.make_node("Abs", ["first"], ["x"]))
    model.graph.node.append(onnx.helper.make_node("Neg", ["y0"], ["last"]))
    assert litert.operators(converted(model)).count("CAST") == 2


def test_the_statistics_have_the_stash_type():
    model = one_node("LayerNormalization", [2, 6], numbers(6), stash_type=FLOAT16, outputs=3)
    results = litert.runner(converted(model))(x=numbers(2, 6))
    litert.assert_same(results["y1"], numbers(2, 6).mean(1, keepdims=True).astype("e"), 1e-3)


def test_a_float16_range_counts_in_float32():
    text = "g (float16[1] x) => (float16[n] y) { r = Range (start, limit, step) y = Add (r, x) }"
    bounds = {"start": np.float16(1000), "limit": np.float16(1100), "step": np.float16(0.1)}
    y = litert.runner(converted(model_of(text, 27, **bounds)))(x=np.zeros(1, "e"))["y"]
    expected = 1000 + np.arange(1001) * float(bounds["step"])
    litert.assert_same(y, expected.astype("e"), 5e-4)


@pytest.mark.parametrize(("precision", "level"), [(FLOAT, 101), (FLOAT16, 100)])
def test_quantizing_divides_in_the_precision_that_is_asked_for(precision, level):
    """30.16 / 0.3 is 100.53, but 100.5 in float16, which rounds to the even neighbour."""
    model = one_node("QuantizeLinear", [1], np.float32(0.3), precision=precision, opset=23)
    feed = {"x": np.float32([30.16])}
    assert ReferenceEvaluator(model).run(None, feed)[0] == level
    assert litert.runner(converted(model))(**feed)["y0"] == level


def test_attention_takes_a_softmax_precision():
    k, v = halves(1, 2, 5, 4), halves(1, 2, 5, 4, seed=1)
    options = {"softmax_precision": FLOAT, "element_type": FLOAT16, "opset": 23}
    check(
        one_node("Attention", [1, 2, 3, 4], k, v, **options),
        {"x": halves(1, 2, 3, 4)},
        tolerance=3e-3,
    )


def test_a_batch_norm_that_is_not_spatial():
    statistics = [numbers(3, 4, seed=seed) + 2 for seed in range(4)]
    model = one_node("BatchNormalization", [2, 3, 4], *statistics, spatial=0, opset=7)
    check(model, {"x": numbers(2, 3, 4)})


X, ROW = numbers(2, 3, 3), numbers(3) + 2
COLUMN = ROW[:, None]
BEFORE_OPSET_7 = [
    ("Add", [ROW], {"broadcast": 1, "axis": 1}, X + COLUMN),
    ("Sub", [ROW], {"broadcast": 1}, X - ROW),
    ("Div", [X[..., 0]], {"broadcast": 1, "axis": 0}, X / X[..., :1]),
    ("Pow", [np.float32([1, 2, 3])], {"broadcast": 1, "axis": 1}, X ** np.float32([[1], [2], [3]])),
    ("Less", [ROW - 2], {"broadcast": 1, "axis": 1}, X < COLUMN - 2),
    ("PRelu", [ROW], {}, np.where(X < 0, X * COLUMN, X)),
    ("Dropout", [], {"is_test": 1, "ratio": 0.3}, X),
    (
        "BatchNormalization",
        [ROW] * 4,
        {"is_test": 1, "epsilon": 0.0},
        (X - COLUMN) * COLUMN**0.5 + COLUMN,
    ),
    ("Relu", [], {"consumed_inputs": [0], "opset": 1}, np.maximum(X, 0)),
    ("Reshape", [], {"shape": [0, -1], "opset": 1}, X.reshape(2, 9)),
    ("Concat", [X], {"opset": 1}, np.concatenate([X, X], 1)),
    ("Selu", [], {"opset": 1}, 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
]


@pytest.mark.parametrize(
    ("op", "constants", "attributes", "expected"),
    BEFORE_OPSET_7,
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_operators_before_opset_7(op, constants, attributes, expected):
    """ONNX Runtime does not run these, so the answers follow the standard's text."""
    model = one_node(op, X.shape, *constants, **{"opset": 6, **attributes})
    litert.assert_same(litert.runner(converted(model))(x=X)["y0"], expected)


def test_unsorted_top_k_has_the_same_elements():
    model = one_node("TopK", [9], ints(4), sorted=0, outputs=2)
    assert set(litert.runner(converted(model))(x=numbers(9))["y0"]) == set(np.sort(numbers(9))[-4:])
