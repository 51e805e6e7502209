"""What one rewrite did to the tensors of a model, measured just before and just after it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from litesmith.diagnostics.locations import CallSite, Location, last_origin, name_of
from litesmith.diagnostics.problems import Problem
from litesmith.formats.tflite.reading.file import File, text_of
from litesmith.rewrite import Journal
from litesmith.samples import Feed
from litesmith.verification.comparison import differences
from litesmith.verification.harness import Harness

ROUNDING = 1e-5  # of a tensor's largest value; a long float32 sum may be off by so much
REPORT = "if the difference is more than rounding, please report it; else raise --tolerance"
JUMPS = "a phase at ±π, a floor or a comparison jumps on the last bit of its input"


class Trace(NamedTuple):
    """The results of the source's nodes in each run, in order, and where each was made."""

    runs: list[Feed]
    locations: dict[str, Location]


def explain(
    harness: Harness, journal: Journal, count: int, symptom: str, tolerance: float
) -> Problem:
    """The answers are right after `count - 1` rewrites, and wrong after `count`."""
    rule, location = journal.rewrites[count - 1]
    name = name_of(location)
    node = _node_path(location)
    disable = f"convert with --disable {rule}"
    before = _trace(harness, count - 1)
    after = _trace(harness, count)
    found = differences(_comparable(after.runs, before.runs), before.runs)
    own = [each for each in found if _node_path(after.locations[each.name]) == node]
    if not own:  # it lies in a loop, or has become a constant or another node's result
        message = f"{symptom}; that begins once the rule {rule} has been applied at '{name}'"
        return Problem(message, f"{disable}; {REPORT}", location)
    change = max(own, key=lambda each: each.error)
    if change.error > tolerance:
        message = f"{symptom}; the rule {rule} made the tensor '{name}' differ first"
        return Problem(message, f"{disable}; {REPORT}", location)
    what = f"only the rounding of '{name}'" if change.error <= ROUNDING else f"'{name}' slightly"
    cause = f"the rule {rule} changed {what}, which {change.description}"
    first = next((each for each in found[found.index(own[0]) :] if each.error > tolerance), None)
    if first is None:
        message = f"{symptom}; {cause}, and without XNNPACK no later tensor was seen to differ"
        return Problem(message, f"{disable}; {REPORT}", location)
    magnifier = after.locations[first.name]
    message = (
        f"{symptom}; '{name_of(magnifier)}' magnifies a small difference, and {first.description}"
    )
    hint = f"{JUMPS}: check such a step with other --data, raise --tolerance, or {disable}"
    return Problem(f"{message}: before it, {cause}", hint, magnifier)


def _trace(harness: Harness, count: int) -> Trace:
    """A node may have become several operators. Its results are what other nodes read of them."""
    path, program = harness.compiled_program(journal=Journal(count))
    number = program.index_of(harness.key)
    written = File(path).model.subgraphs[number]
    operator_locations = [operator.location for operator in program.subgraphs[number].operators]
    made_at: dict[int, Location] = {}
    results = set(written.outputs)
    for location, operator in zip(operator_locations, written.operators, strict=True):
        node = _node_path(location)
        results.update(x for x in operator.inputs if _node_path(made_at.get(x, location)) != node)
        made_at |= dict.fromkeys(operator.outputs, location)
    counts: Counter[str] = Counter()
    tensors = {}
    locations = {}
    for index, location in made_at.items():
        if index in results and (node := _node_path(location)):
            key = f"{node}:{counts[node]}"
            counts[node] += 1
            tensors[key] = text_of(written.tensors[index].name)
            locations[key] = location
    runs = [
        {key: run[tensor] for key, tensor in tensors.items() if tensor in run}
        for run in harness.answers_of(path, intermediates=True)
    ]
    return Trace(runs, locations)


def _comparable(runs: Sequence[Feed], others: Sequence[Feed]) -> list[Feed]:
    """A rewrite may rightly leave a node's result in another shape."""
    return [
        {name: x for name, x in run.items() if name in other and other[name].shape == x.shape}
        for run, other in zip(runs, others, strict=True)
    ]


def _node_path(location: Location) -> str:
    """A node's name and those of its callers, since a function may be called twice."""
    origin = last_origin(location)
    if isinstance(origin, CallSite):
        return f"{_node_path(origin.caller)}/{name_of(origin.callee)}"
    return name_of(origin)
