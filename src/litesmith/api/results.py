"""What `convert` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.ir import Graph, Value

if TYPE_CHECKING:
    from litesmith.calibration.cost import QuantizationCost
    from litesmith.report.budget import Budget
    from litesmith.verification.verdict import Verification


@dataclass(frozen=True)
class Signature:
    """Names and types, such as `{"image": "float32[?,224,224,3]"}`, in the file's order."""

    inputs: dict[str, str]
    outputs: dict[str, str]


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote."""

    path: Path
    signatures: dict[str, Signature]
    operators_before: int
    operators_after: int
    size: int  # of the model, also where it is written as C
    seconds: float
    warnings: list[str]
    explanations: list[str]
    verification: Verification | None = None
    quantization: QuantizationCost | None = None
    budget: Budget | None = None  # for a microcontroller
    header: Path | None = None  # the one that was written beside a C source
    advice: list[str] = field(default_factory=list)


def signature_of(graph: Graph) -> Signature:
    def types(names: list[str], values: list[Value]) -> dict[str, str]:
        return {name: str(value.type) for name, value in zip(names, values, strict=True)}

    return Signature(
        types(graph.input_names, graph.inputs), types(graph.output_names, graph.outputs)
    )
