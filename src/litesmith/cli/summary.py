"""The few lines that a successful command prints."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.cli.interfaces import tensor_lines
from litesmith.diagnostics.wording import counted, printable
from litesmith.report.sizes import byte_size

if TYPE_CHECKING:
    from litesmith import Conversion, Transformation, Verification
    from litesmith.calibration.cost import QuantizationCost

WORST = 5  # layers that are listed; the report has them all
_ORIGINS = {
    "data": " of --data",
    "held out": " held out of calibration",
    "calibration": " of --calibration",
}


def summary(result: Conversion) -> str:
    rows = []
    for key, signature in result.signatures.items():
        rows.append(("signature", key))
        rows += [("  input", line) for line in tensor_lines(signature.inputs)]
        rows += [("  output", line) for line in tensor_lines(signature.outputs)]
    rows.append(("operators", f"{result.operators_before:,} -> {result.operators_after:,}"))
    rows += _cost_rows(result.quantization) if result.quantization else []
    rows += [("note", line) for line in result.advice]
    if result.budget:
        from litesmith.report.budget import budget_rows

        rows += budget_rows(result.budget)
    rows += _verification_rows(result.verification) if result.verification else []
    return table([*rows, _wrote(result, result.header)])


def _divergence_rows(cost: QuantizationCost) -> list[tuple[str, str]]:
    tokens = counted(cost.tokens or 0, "token")
    figures = f"mean KL {cost.divergence:.2g}, same top token in {cost.top_class['logits']:.0%}"
    return [("divergence", f"from float, on {tokens}{_ORIGINS[cost.measured_on]}: {figures}")]


def _error_rows(cost: QuantizationCost) -> list[tuple[str, str]]:
    rows = [
        ("error", f"beside float, on {counted(cost.samples, 'sample')}{_ORIGINS[cost.measured_on]}")
    ]
    for name, error in cost.outputs.items():
        figures = [f"{error:.2%} at most"]
        if name in cost.cosines:
            figures += [f"cosine {cost.cosines[name]:.4f}", f"{cost.decibels[name]:.1f} dB"]
        if name in cost.top_class:
            figures.append(f"same top class in {cost.top_class[name]:.0%}")
        rows.append(("  output", f"{name}: {', '.join(figures)}"))
    return rows


def _cost_rows(cost: QuantizationCost) -> list[tuple[str, str]]:
    rows = _error_rows(cost) if cost.divergence is None else _divergence_rows(cost)
    rows += [("  worst", f"{each.name} adds {each.added:.2%}") for each in cost.layers[:WORST]]
    for mode, names in _by_value(cost.modes).items():
        rows.append((f"  {mode}", _listed(names, WORST)))
    for reason, names in _by_value(cost.float_reasons).items():
        if names := [name for name in names if name not in cost.modes]:
            rows.append(("  float", f"{_listed(names, 1)}: {reason}"))
    return rows


def _by_value(table: dict[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, value in table.items():
        groups.setdefault(value, []).append(name)
    return groups


def _listed(names: list[str], limit: int) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def verification_summary(result: Verification) -> str:
    return table(_verification_rows(result))


def _verification_rows(result: Verification) -> list[tuple[str, str]]:
    runs = counted(result.runs, "run")
    agreement = f"against {result.reference} in {runs}; the largest error is {result.error:.1e}"
    return [("verified", agreement), *(("  but", caveat) for caveat in result.caveats)]


def transformation_summary(result: Transformation) -> str:
    rows = [
        (label, tensor if name.removesuffix(":0") == tensor else f"{name} is the tensor {tensor}")
        for label, tensors in (("input", result.inputs), ("output", result.outputs))
        for name, tensor in tensors.items()
    ]
    rows.append(("nodes", f"{result.nodes_before:,} -> {result.nodes_after:,}"))
    return table([*rows, _wrote(result)])


def _wrote(result: Conversion | Transformation, header: Path | None = None) -> tuple[str, str]:
    files = f"{result.path} and {header}" if header else result.path
    return "wrote", f"{files}, {byte_size(result.size)}, in {result.seconds:.2f} s"


def table(rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"{label:10} {printable(text)}" for label, text in rows)
