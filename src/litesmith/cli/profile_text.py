"""What `profile` prints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

from litesmith.cli.interfaces import tensor_lines
from litesmith.cli.summary import table
from litesmith.diagnostics.wording import counted
from litesmith.report.sizes import byte_size, duration

Rows: TypeAlias = list[tuple[str, str]]

LAYERS = 10  # that are listed; --json has them all
REASONS = 8
NAME_LENGTH = 60
PROFILER_STEP = 1e-6  # seconds


def profile_text(profile: dict[str, Any]) -> str:
    place = "the GPU" if profile["target"] == "gpu" else counted(profile["threads"], "thread")
    if "language_models" in profile:
        return "\n\n".join(table(_speed_rows(x, place)) for x in profile["language_models"])
    blocks = [_model_rows(model, place) for model in profile["models"]]
    if ratio := profile["latency_ratio"]:
        blocks.append(_comparison_rows(ratio, *profile["models"]))
    return "\n\n".join(map(table, blocks))


def _speed_rows(model: dict[str, Any], place: str) -> Rows:
    rows = [("model", f"{model['path']}, {byte_size(model['size'])}, on {place}")]
    for phase in ("prefill", "decode"):
        tokens = counted(model[f"{phase}_tokens"], "token")
        rows.append((phase, f"{model[f'{phase}_tokens_per_second']:,.1f} tokens/s, over {tokens}"))
    waits = [duration(model[f"{each}_seconds"]) for each in ("load", "first_token")]
    return [*rows, ("waiting", f"{waits[0]} to load, then {waits[1]} to the first token")]


def _model_rows(model: dict[str, Any], place: str) -> Rows:
    rows = [("model", f"{model['path']}, {byte_size(model['size'])}")]
    rows.append(("signature", model["signature"] + ", on seeded inputs" * model["is_seeded"]))
    rows += [("  input", line) for line in tensor_lines(model["input_shapes"])]
    lower, median, upper = map(duration, model["latency"].values())
    spread = f"half of {model['runs']:,} runs took {lower} to {upper}"
    rows.append(("latency", f"{median} on {place}; {spread}"))
    if model["peak_memory"] is not None:
        rows.append(("memory", f"{byte_size(model['peak_memory'])} at the peak, with the weights"))
    if operators := model["operators"]:
        busiest = max(operators, key=lambda each: each["live_bytes"])
        size = byte_size(busiest["live_bytes"])
        rows.append(("tensors", f"{size} alive at most, at {_short(busiest['name'])}"))
    if "is_all_on_gpu" in model:
        left = "leaves operators to the CPU; `convert --target gpu` says which and why"
        return [*rows, ("GPU", "takes every operator" if model["is_all_on_gpu"] else left)]
    return rows + _partition_rows(model) + _layer_rows(operators)


def _partition_rows(model: dict[str, Any]) -> Rows:
    names = defaultdict(list)
    for each in model["operators"]:
        if reason := each["outside_xnnpack"]:
            names[each["operator"], reason].append(each["name"])
    total = len(model["operators"])
    taken = total - sum(map(len, names.values()))
    partitions = counted(model["partitions"], "partition")
    rows = [("XNNPACK", f"takes {taken:,} of {counted(total, 'operator')}, in {partitions}")]
    groups = sorted(names.items(), key=lambda group: -len(group[1]))
    for (operator, reason), (first, *others) in groups[:REASONS]:
        more = f" and {len(others):,} more" if others else ""
        rows.append(("  break", f"{operator} at {_short(first)}{more}: {reason}"))
    if groups[REASONS:]:
        rows.append(("  and", f"{len(groups) - REASONS:,} other kinds, which --json lists"))
    return rows


def _layer_rows(operators: Sequence[dict[str, Any]]) -> Rows:
    total = sum(each["seconds"] or 0 for each in operators)
    if not total:
        return []
    timed = (each for each in operators if each["seconds"] is not None)
    costliest = sorted(timed, key=lambda each: -each["seconds"])[:LAYERS]
    width = max(len(each["operator"]) for each in costliest)
    rows = [("layers", f"{duration(total)} in all, each timed apart by LiteRT's profiler")]
    for each in costliest:
        text = f"{duration(each['seconds']):>8}  {each['operator']:{width}}  {_short(each['name'])}"
        rows.append((f"{each['seconds'] / total:8.1%}", text))
    return rows


def _comparison_rows(
    ratio: dict[str, float], first: dict[str, Any], second: dict[str, Any]
) -> Rows:
    lower, median, upper = ratio.values()
    verdict = "slower" if lower > 1 else "faster" if upper < 1 else "no clear difference"
    spread = f"{lower:.2f} to {upper:.2f} in half of the pairs of runs"
    rows = [
        ("compared", f"{second['path']} beside {first['path']}"),
        ("  latency", f"{median:.2f} times ({spread}): {verdict}"),
    ]
    for label, key in (("  memory", "peak_memory"), ("  size", "size")):
        if first[key] and second[key]:
            rows.append((label, f"{second[key] / first[key]:.2f} times"))
    before, after = map(_seconds_by_layer, (first, second))
    changes = {layer: abs(after[layer] - before[layer]) for layer in before if layer in after}
    for layer in sorted(changes, key=lambda layer: -changes[layer])[: LAYERS // 2]:
        if changes[layer] >= PROFILER_STEP:
            change = f"{duration(before[layer])} -> {duration(after[layer])}"
            rows.append(("  layer", f"{_short(layer[0])}: {change}"))
    return rows


def _seconds_by_layer(model: dict[str, Any]) -> dict[tuple[str, str], float]:
    """An operator without a name is known by its index, which means nothing in another file."""
    return {
        (each["name"], each["operator"]): each["seconds"]
        for each in model["operators"]
        if each["seconds"] is not None and each["name"] != f"#{each['position']}"
    }


def _short(name: str) -> str:
    """TensorFlow's converter joins the names of all the nodes that it fused, the last one first."""
    name = name.partition(";")[0] or name
    return name if len(name) <= NAME_LENGTH else f"...{name[3 - NAME_LENGTH :]}"
