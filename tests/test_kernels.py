"""The kernels' records, against LiteRT's schema and against LiteRT itself."""

import importlib
import pkgutil

import numpy as np
import pytest
from support import graphs, litert

import litesmith
from litesmith import kernels, ops
from litesmith.compile import stages
from litesmith.diagnostics.errors import Refusal
from litesmith.ir import Model, Op
from litesmith.kernels import KERNELS, kernel_for
from litesmith.kernels.generated import schema
from litesmith.options import Options
from litesmith.program import build_program
from litesmith.targets import TARGETS, target_named

ELEMENTWISE = [k for k in KERNELS.values() if isinstance(k.operator, ops.Elementwise)]
# A rule replaces these, since their kernels are inexact. Its own tests cover it.
REPLACED = {("RSQRT", "float32"), ("FLOOR_DIV", "float32")}
TYPED = [
    (kernel.name, dtype)
    for kernel in ELEMENTWISE
    for dtype in sorted(kernel.dtypes - {"string"})
    if (kernel.name, dtype) not in REPLACED
]


def test_every_record_is_in_the_table_and_no_name_has_two():
    modules = pkgutil.iter_modules(kernels.__path__, "litesmith.kernels.")
    found = [getattr(importlib.import_module(each.name), "KERNELS", None) for each in modules]
    names = [kernel.name for family in found if isinstance(family, list) for kernel in family]
    assert sorted(names) == sorted(KERNELS)


def test_the_records_agree_with_the_schema():
    assert set(KERNELS) <= set(litert.BUILTIN_NAMES.values())
    for kernel in KERNELS.values():
        table = kernel.options_table
        fields = vars(getattr(schema, f"{table}OptionsT")()) if table else {}
        assert {*kernel.options, *kernel.hybrid_options} <= fields.keys(), kernel.name
        assert not kernel.fuses_activation or table, kernel.name


def test_every_version_has_a_release():
    for kernel in KERNELS.values():
        newest = max(kernel.versions.values(), default=1)
        assert kernel.name == "CUSTOM" or newest <= len(kernel.releases.split()), kernel.name


@pytest.mark.parametrize("target", list(map(target_named, TARGETS)), ids=TARGETS)
def test_a_target_names_only_known_builtins(target):
    float_only = " ".join(target.float_only.values()).split()
    assert {*target.dtypes, *target.max_ranks, *float_only} <= KERNELS.keys()


@pytest.mark.parametrize(("name", "dtype"), TYPED)
def test_an_elementwise_kernel_runs_and_is_read_back(name, dtype, tmp_path):
    op = KERNELS[name].operator
    graph = graphs.build(op, *[graphs.tensor(2, 3, dtype=dtype)] * op.arity)
    arrays = [np.array([[1, 2, 3], [4, 5, 6]], dtype), np.array([[3, 2, 1], [2, 1, 3]], dtype)]
    inputs = arrays[: op.arity]
    (expected,) = graphs.evaluate(graph, inputs)
    content = graphs.compiled(graph)
    assert litert.operators(content) == [name]
    for kernel_set in litert.KERNEL_SETS:
        litert.assert_same(graphs.run(content, inputs, kernel_set)[0], expected)

    source = tmp_path / "source.tflite"
    source.write_bytes(content)
    if dtype in ("float32", "int32", "bool"):
        (read,) = stages.read(source, Options()).graphs.values()
        assert graphs.operators(read) == [op.name]
    result = litesmith.convert(source, tmp_path / "again.tflite")
    litert.assert_same(graphs.run(result.path, inputs)[0], expected)


def test_operands_choose_among_the_kernels_of_one_operator():
    def chosen(function):
        (operation,) = graphs.build(function, (4, 3)).operations()
        return kernel_for(operation.op, operation.inputs).name

    assert chosen(lambda x: ops.Pad()(x, [[1, 0], [0, 0]], 0.0)) == "PAD"
    assert chosen(lambda x: ops.Pad()(x, [[1, 0], [0, 0]], 2.0)) == "PADV2"
    assert chosen(lambda x: ops.take(x, 0, ops.Span(1, 3))) == "SLICE"
    assert chosen(lambda x: ops.take(x, 0, 1)) == "STRIDED_SLICE"


def test_an_operator_without_a_record_is_never_written():
    class Invented(Op):
        def infer(self, x):
            return x.type

    # An operator is not taken for a builtin merely because it has that name.
    for op in (Invented(), ops.Unary("zeros_like", np.zeros_like)):
        with pytest.raises(Refusal, match=f"no kernel for the operator '{op.name}'"):
            build_program(Model({"main": graphs.build(op, (2,))}))
