"""Kernels that make ranges and random numbers."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Op, Value
from litesmith.kernels.kernel import SIGNED, Arguments, Kernel, Reads


def _read_range(_: Any, *bounds: Value) -> Value:
    require(bounds[0].dtype.kind == "i", "the kernel rounds in its own way")
    return ops.Range()(*(ops.reshape(bound, []) for bound in bounds))


def _random(name: str, operator: type[Op], kind: str = "", **facts: Any) -> Kernel:
    def write(op: ops.Random | ops.Multinomial, *operands: Value) -> Arguments:
        return operands, {"seed": op.seeds[0], "seed2": op.seeds[1]}

    return Kernel(
        name, operator, kind, options_table="Random", write=write, reads=Reads.NOTHING, **facts
    )


KERNELS = [
    Kernel(
        "RANGE",
        ops.Range,
        read=_read_range,
        dtypes=SIGNED,
        releases="1.13 2.14",
        versions={"int64": 2},
        sizing_operands=(0, 1, 2),
    ),
    _random("MULTINOMIAL", ops.Multinomial, releases="2.8", sizing_operands=(1,)),
    _random(
        "RANDOM_STANDARD_NORMAL",
        ops.Random,
        "random_standard_normal",
        dtypes=frozenset({"int32", "int64"}),
        releases="2.8",
        sizing_operands=(0,),
    ),
    _random(
        "RANDOM_UNIFORM",
        ops.Random,
        "random_uniform",
        dtypes=frozenset({"int32", "int64"}),
        releases="2.8",
        sizing_operands=(0,),
    ),
]
