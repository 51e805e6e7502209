"""Divides a program between an accelerator and the CPU, as LiteRT will.

LiteRT takes the operators in rounds: each round has all that are ready and run on the same device,
starting with the device of the first operator. Only the longest round goes to the accelerator. So
the one choice that a file has is which device comes first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from litesmith import ops
from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.wording import counted
from litesmith.ir import Builder, Graph, Use, Value
from litesmith.ir.types import RESOURCE
from litesmith.program import Operator, Program, Subgraph, build_program
from litesmith.targets.check import is_computed
from litesmith.targets.gpu.operands import copy_of
from litesmith.targets.target import Target

MAX_LISTED = 5


class Division(NamedTuple):
    """The round of each operator, and the one round that the accelerator runs."""

    rounds: Sequence[int]
    accelerated: int
    length: int  # of that round, in operators


def divided(program: Program, target: Target) -> Program:
    """The program in the order that gives the accelerator most. Warnings say what it is left."""
    if uses := [use for each in program.subgraphs for use in _exposed_uses(each, target)]:
        _read_copies(uses)
        program = build_program(program.model)
    return program._replace(subgraphs=[_reordered(each, target) for each in program.subgraphs])


def _exposed_uses(subgraph: Subgraph, target: Target) -> Iterator[tuple[Graph, Use]]:
    """Where the CPU reads a tensor that the accelerator may merge into a neighbour, and so lose."""
    if not (reasons := _reasons(subgraph, target)):
        return
    division = _best_division(subgraph.operators, reasons)
    rounds = zip(subgraph.operators, division.rounds, strict=True)
    inside = {each.source: None for each, round in rounds if round == division.accelerated}
    for operation in inside:
        if operation is None or operation.op.is_opaque:
            continue
        for x in operation.outputs:
            is_read_inside = any(user in inside for user in x.users)
            if x.rank and is_computed(x) and (is_read_inside or isinstance(x.op, ops.Reshape)):
                for user, positions in x.users.items():
                    if user.op and user not in inside:
                        yield from ((subgraph.graph, Use(user, each)) for each in positions)


def _read_copies(uses: Sequence[tuple[Graph, Use]]) -> None:
    copies: dict[Value, Value] = {}
    for graph, use in uses:
        x = use.value
        if x not in copies:
            with Builder(graph) as builder:
                builder.location = use.user.location
                copies[x] = copy_of(x)
        use.user.set_operand(use.position, copies[x])


def _reordered(subgraph: Subgraph, target: Target) -> Subgraph:
    if not (reasons := _reasons(subgraph, target)):
        return subgraph
    operators = subgraph.operators
    division = _best_division(operators, reasons)
    _warn_of_switches(subgraph, reasons, division, target)
    order = sorted(range(len(operators)), key=division.rounds.__getitem__)
    return subgraph._replace(operators=[operators[index] for index in order])


def _reasons(subgraph: Subgraph, target: Target) -> dict[int, str]:
    """For each operator of a signature that is left to the CPU, by its index, why it is."""
    assert target.unsupported_reason
    reasons = map(target.unsupported_reason, subgraph.operators)
    return {} if subgraph.key is None else {i: why for i, why in enumerate(reasons) if why}


def _best_division(operators: Sequence[Operator], reasons: Mapping[int, str]) -> Division:
    choices = [_division(operators, reasons, first) for first in (0, 1)]
    return max(choices, key=lambda each: (each.length, -max(each.rounds)))


def _division(operators: Sequence[Operator], reasons: Mapping[int, str], first: int) -> Division:
    """Even rounds are the CPU's, and odd ones the accelerator's. None comes before `first`."""
    rounds = []
    ready: dict[int, int] = {}  # the round that computes each tensor
    last_effect = first
    for index, operator in enumerate(operators):
        round = max([first, *(ready.get(tensor, first) for tensor in operator.inputs)])
        if _has_effect(operator):
            round = max(round, last_effect)
        if not _unpacks_weights(operator) and (round % 2 == 0) != (index in reasons):
            round += 1
        if _has_effect(operator):
            last_effect = round
        rounds.append(round)
        ready.update(dict.fromkeys(operator.outputs, round))
    pairs = zip(rounds, operators, strict=True)
    counts = Counter(round for round, each in pairs if round % 2 and not _unpacks_weights(each))
    accelerated, count = counts.most_common(1)[0] if counts else (-1, 0)
    return Division(rounds, accelerated, count)


def _has_effect(operator: Operator) -> bool:
    op = operator.source.op if operator.source else None
    types = (*operator.operand_types, *operator.result_types)
    return op is None or bool(op.regions) or any(type.dtype == RESOURCE for type in types)


def _unpacks_weights(operator: Operator) -> bool:
    """Whether it is done on loading. Dequantizing integers counts as an operator of its own."""
    if operator.name == "DEQUANTIZE" and operator.operand_types[0].quantization:
        return False
    return operator.name in ("DEQUANTIZE", "DENSIFY") and not is_computed(operator.operands[0])


def _warn_of_switches(
    subgraph: Subgraph, reasons: Mapping[int, str], division: Division, target: Target
) -> None:
    operators = subgraph.operators
    total = sum(not _unpacks_weights(each) for each in operators)
    sides: dict[str, dict[str, None]] = {}
    for index, reason in reasons.items():
        side = "before" if division.rounds[index] < division.accelerated else "after"
        operator = operators[index]
        cause = f"{operator.name} at '{name_of(operator.location)}' ({reason})"
        sides.setdefault(side, {})[cause] = None
    changes = counted(len(sides) if division.length else 0, "change")
    warn(
        f"{target.title} runs {division.length} of the {counted(total, 'operator')} of "
        f"'{subgraph.key}', with {changes} of device"
    )
    for side, causes in sides.items():
        more = f", and {len(causes) - MAX_LISTED} more" if len(causes) > MAX_LISTED else ""
        when = f"{side} it" if division.length else "everything"
        warn(f"the CPU runs {when}, because of {', '.join([*causes][:MAX_LISTED])}{more}")
