import numpy as np
import pytest
from google.protobuf import text_format
from support.litert import assert_same, operators, runner, unpacked
from support.text_graphs import const, function, library, node, placeholder, write_graph

import litesmith
from litesmith.formats.tensorflow.storage import schema

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)
CHAIN = (
    placeholder("x", -1, 3),
    const("w", "float_val: [1, 2, 3]", 3),
    node("scaled", "Mul", "x", "w", T="type: DT_FLOAT"),
    node("y", "Relu", "scaled", T="type: DT_FLOAT"),
)


def refusal(*arguments, **options):
    with pytest.raises(litesmith.ConversionError) as caught:
        litesmith.convert(*arguments, **options)
    return str(caught.value)


def test_inputs_and_outputs_are_found(tmp_path, out):
    clutter = const("stray", "float_val: 1") + node("init", "NoOp", "^w") + placeholder("unused", 1)
    result = litesmith.convert(write_graph(tmp_path, *CHAIN, clutter), out)
    signature = result.signatures["serving_default"]
    assert (signature.inputs, signature.outputs) == ({"x": "float32[?,3]"}, {"y": "float32[?,3]"})
    assert_same(runner(out)(x=X)["y"], np.maximum(X * np.float32([1, 2, 3]), 0))


def test_the_loose_ends_of_a_conditional_are_no_outputs(tmp_path, out):
    graph = write_graph(
        tmp_path,
        placeholder("x", -1, 3),
        placeholder("flag", dtype="DT_BOOL"),
        node("pivot", "Switch", "flag", "flag"),
        node("pivot_true", "Identity", "pivot:1"),
        node("ways", "Switch", "x", "flag"),
        node("negated", "Neg", "ways:1"),
        node("joined", "Merge", "ways", "negated", N="i: 2"),
        node("y", "Identity", "joined"),
    )
    assert list(litesmith.convert(graph, out).signatures["serving_default"].outputs) == ["y"]
    assert_same(runner(out)(x=X, flag=np.array(True))["y"], -X)


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("crlf.pbtxt", lambda text: text.replace("\n", "\r\n").encode()),
        ("bom.pbtxt", lambda text: text.encode("utf-8-sig")),
        ("UPPER.PBTXT", str.encode),
        ("text.pb", str.encode),
        ("BINARY.PB", lambda text: text_format.Parse(text, schema.GraphDef()).SerializeToString()),
        ("saved_model.pb", lambda t: text_format.Parse(t, schema.GraphDef()).SerializeToString()),
    ],
)
def test_every_way_to_save_a_graph_gives_the_same_bytes(tmp_path, out, name, encode):
    clean = write_graph(tmp_path, *CHAIN)
    (tmp_path / name).write_bytes(encode(clean.read_text()))
    litesmith.convert(clean, tmp_path / "clean.tflite")
    litesmith.convert(tmp_path / name, out)
    assert out.read_bytes() == (tmp_path / "clean.tflite").read_bytes()


def test_a_misspelt_field_is_not_dropped(tmp_path, out):
    graph = write_graph(tmp_path, const("c", "flaot_val: 1"))
    assert "flaot_val" in refusal(graph, out)


def test_cutting_at_an_inner_node_infers_its_type(tmp_path, out):
    result = litesmith.convert(write_graph(tmp_path, *CHAIN), out, inputs="scaled:0")
    assert result.signatures["serving_default"].inputs == {"scaled:0": "float32[?,3]"}
    assert operators(out) == ["RELU"]


def test_cutting_at_a_constant_keeps_the_given_order(tmp_path, out):
    result = litesmith.convert(
        write_graph(tmp_path, *CHAIN), out, inputs=["x", "w"], outputs="scaled"
    )
    assert list(result.signatures["serving_default"].inputs) == ["x", "w"]
    assert_same(runner(out)(x=X, w=X[0])["scaled"], X * X[0])


def test_cutting_behind_an_unsupported_operator(tmp_path, out):
    graph = write_graph(
        tmp_path,
        placeholder("x", 2, 3),
        node("odd", "MadeUp", "x", T="type: DT_FLOAT"),
        node("y", "Neg", "odd"),
    )
    message = refusal(graph, out)
    assert "MadeUp" in message
    assert "node: odd" in message
    litesmith.convert(graph, out, inputs="odd", shapes={"odd": "2,3"})
    assert_same(runner(out)(odd=X)["y"], -X)


def test_a_needed_placeholder_must_be_among_the_inputs(tmp_path, out):
    assert "--inputs" in refusal(write_graph(tmp_path, *CHAIN), out, inputs="w", outputs="y")


def test_outputs_that_are_inputs_constants_or_each_other_keep_their_names(tmp_path, out):
    copies = [node(name, "Identity", source) for name, source in ("ax", "by", "cy", "dw")]
    names = ["d", "a", "x", "c", "b", "y", "w"]
    litesmith.convert(write_graph(tmp_path, *CHAIN, *copies), out, outputs=names)
    (graph,) = unpacked(out).subgraphs
    assert [graph.tensors[index].name.decode() for index in graph.outputs] == names
    assert [graph.tensors[index].name for index in graph.inputs] == [b"x"]
    results = runner(out)(x=X)
    assert_same(results["a"], X)
    assert_same(results["b"], results["y"])
    assert_same(results["d"], np.float32([1, 2, 3]))


def test_found_names_are_in_natural_order(tmp_path, out):
    numbers = (10, 2, 1)
    nodes = [placeholder(f"in_{i}", 1) + node(f"output_{i}", "Neg", f"in_{i}") for i in numbers]
    signature = litesmith.convert(write_graph(tmp_path, *nodes), out).signatures["serving_default"]
    assert list(signature.inputs) == ["in_1", "in_2", "in_10"]
    assert list(signature.outputs) == ["output_1", "output_2", "output_10"]


def test_stripped_defaults_control_inputs_and_devices(tmp_path, out):
    check = node("check", "Assert", "x")
    product = node("y", "MatMul", "x", "w", "^check").replace("op:", 'device: "/gpu:0" op:')
    graph = write_graph(
        tmp_path, placeholder("x", 2, 3), const("w", "float_val: 2", 3, 1), check, product
    )
    litesmith.convert(graph, out)
    assert_same(runner(out)(x=X)["y"], 2 * X.sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("DT_FLOAT", "float_val: [1, 2]", np.float32([1, 2, 2, 2])),
        ("DT_FLOAT", "", np.float32([0, 0, 0, 0])),
        ("DT_HALF", "half_val: [15360, 49152]", np.float16([1, -2, -2, -2])),
        ("DT_UINT8", "int_val: [255, 1, 2, 3]", np.uint8([255, 1, 2, 3])),
        ("DT_BOOL", "bool_val: [false, true]", np.array([False, True, True, True])),
        ("DT_COMPLEX64", "scomplex_val: [1, 2]", np.complex64([1 + 2j] * 4)),
        ("DT_STRING", 'string_val: ["", "ab"]', np.array([b"", b"ab", b"ab", b"ab"])),
        (
            "DT_INT16",
            r'tensor_content: "\001\000\002\000\003\000\377\377"',
            np.int16([1, 2, 3, -1]),
        ),
    ],
)
def test_constants(tmp_path, out, dtype, values, expected):
    litesmith.convert(write_graph(tmp_path, const("c", values, 4, dtype=dtype)), out)
    assert_same(runner(out)()["c"], expected)


def test_an_empty_shape_is_unknown_in_old_graphs_and_a_scalar_in_new_ones(tmp_path, out):
    nodes = placeholder("x"), node("y", "Neg", "x")
    assert "--shape x=" in refusal(write_graph(tmp_path, *nodes, producer=21), out)
    litesmith.convert(write_graph(tmp_path, *nodes, producer=21), out, shapes={"x": [2, 3]})
    assert_same(runner(out)(x=X)["y"], -X)
    result = litesmith.convert(write_graph(tmp_path, *nodes, producer=22), out)
    assert result.signatures["serving_default"].inputs == {"x": "float32[]"}


def test_named_sizes_are_shared(tmp_path, out):
    nodes = placeholder("a", -1), placeholder("b", -1), node("y", "AddV2", "a", "b")
    result = litesmith.convert(write_graph(tmp_path, *nodes), out, shapes={"a": "n", "b": ["n"]})
    assert result.signatures["serving_default"].outputs == {"y": "float32[n]"}


def test_functions_called_by_name_and_with_attributes(tmp_path, out):
    leak = node("r", "LeakyRelu", "x", alpha='placeholder: "slope"')
    functions = library(
        function("Leak", leak, result="r:activations:0"),
        function("Outer", node("inner", "Leak", "x", slope="f: 0.5"), result="inner:y:0"),
    )
    litesmith.convert(
        write_graph(tmp_path, placeholder("x", 2, 3), node("y", "Outer", "x"), functions), out
    )
    assert_same(runner(out)(x=X)["y"], np.maximum(X, X / 2))


def test_an_unfrozen_variable_is_refused(tmp_path, out):
    variable = node("v", "VariableV2", dtype="type: DT_FLOAT", shape="shape {}")
    assert "freeze" in refusal(write_graph(tmp_path, variable, node("y", "Neg", "v")), out)
