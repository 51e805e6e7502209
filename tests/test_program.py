"""A program describes the very file that is written from it."""

import io
from pathlib import Path

import pytest
from support import graphs, litert

import litesmith
from litesmith import ops
from litesmith.compile import stages
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model
from litesmith.ops.regions import conditional
from litesmith.program import build_program

EXAMPLE = Path(__file__).parents[1] / "examples" / "figures_model"


def branching(x):
    is_positive = ops.reduce_axes("sum", x, [0]) > 0
    return conditional(is_positive, lambda: [x * graphs.weights(3)], lambda: [ops.exp(x)])


def test_the_file_has_the_programs_subgraphs_operators_tensors_and_buffers():
    program = build_program(Model({"main": graphs.build(branching, (3,))}))
    file = io.BytesIO()
    write(program, file)
    root = litert.unpacked(file.getvalue())
    assert [subgraph.key for subgraph in program.subgraphs] == ["main", None, None]
    assert [each.name for each in program.operators] == ["SUM", "GREATER", "IF", "MUL", "EXP"]
    assert [each.name for each in program.operators] == litert.operators(file.getvalue())
    for ours, written in zip(program.subgraphs, root.subgraphs, strict=True):
        assert [each.name for each in ours.tensors] == [t.name.decode() for t in written.tensors]
        assert (ours.inputs, ours.outputs) == (list(written.inputs), list(written.outputs))
        for operator, table in zip(ours.operators, written.operators, strict=True):
            assert (operator.inputs, operator.outputs) == (list(table.inputs), list(table.outputs))
            assert operator.version == root.operatorCodes[table.opcodeIndex].version
    stored = [root.buffers[t.buffer].data for g in root.subgraphs for t in g.tensors if t.buffer]
    assert [x.array.tobytes() for x in program.buffers] == [data.tobytes() for data in stored]


@pytest.mark.parametrize(("name", "target"), [("m.tflite", "litert"), ("m.h", "micro")])
def test_a_conversion_builds_one_program(name, target, tmp_path, monkeypatch):
    built = []

    def counted(model):
        built.append(build_program(model))
        return built[-1]

    monkeypatch.setattr(stages, "build_program", counted)
    result = litesmith.convert(EXAMPLE, tmp_path / name, target=target, report=tmp_path / "r.json")
    assert [len(program.operators) for program in built] == [result.operators_after]
