"""Cancels transposes and reshapes by running the operators between them in another view.

Before:  transpose(relu(transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1])
After:   relu(x)

A rearrangement is a transpose or a reshape. A cluster is a connected set of operations that could
all work in another view. It is rebuilt in each view that the rearrangements around it offer, and
the first that needs fewer of them is kept.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Value
from litesmith.passes.views import Permuted, Rearrangement, Regrouped, data_of, rearranged
from litesmith.rewrite import RuleSet

rules = RuleSet()

View: TypeAlias = Permuted | Regrouped
TRIED_VIEWS = 3


@rules.add_for_graph
def carry_transposes(graph: Graph) -> Iterator[dict[Value, Value]]:
    """Transposes move across elementwise operators, reductions and joins to where they cancel."""
    return _improvements(graph, Permuted, ops.Transpose)


@rules.add_for_graph
def carry_reshapes(graph: Graph) -> Iterator[dict[Value, Value]]:
    """Reshapes that keep the last axis move across row-wise operators to where they cancel."""
    return _improvements(graph, Regrouped, ops.Reshape)


def _improvements(
    graph: Graph, kind: type[View], op_type: type[Op]
) -> Iterator[dict[Value, Value]]:
    """Replacements for each cluster beside an `op_type` that is cheaper in another view."""
    operations = graph.operations()
    builder = Builder.current()
    positions = {operation: position for position, operation in enumerate(operations)}
    seen: set[Value] = set()
    for operation in operations:
        if type(operation.op) is not op_type:
            continue
        for start in (operation.inputs[0], operation.result):
            if start in seen or operation.is_erased or isinstance(start, Constant):
                continue
            cluster = _Cluster(kind, start, positions)
            seen |= cluster.values.keys()
            for view in cluster.offered_views():
                replacements = None
                with suppress(Refusal):
                    replacements = cluster.rebuilt(view)
                if replacements:
                    yield replacements
                    break
                graph.erase_unused(builder.created)
                builder.created = []


class _Cluster:
    """The operations connected to a value that can all work in one kind of view."""

    def __init__(self, kind: type[View], start: Value, positions: dict[Operation[Op], int]) -> None:
        """Only the operations in `positions` may belong; newer ones wait for the next sweep."""
        self._kind = kind
        family = kind.family(start)
        self.values = {start: None}
        members: set[Operation[Op]] = set()
        pending = [start]
        while pending:
            value = pending.pop()
            for each in (value.producer, *value.users):
                if each is None or each in members or each not in positions or not each.inputs:
                    continue
                if kind.admits(each) and self._joins_through(each, family, value):
                    members.add(each)
                    for x in (*data_of(each), *self._viewed_results(each, family)):
                        if not (x in self.values or isinstance(x, Constant)):
                            if kind.family(x) == family:
                                self.values[x] = None
                                pending.append(x)
        self._members = dict.fromkeys(sorted(members, key=positions.__getitem__))

    def _joins_through(self, operation: Operation[Op], family: object, value: Value) -> bool:
        """Whether the operation works on this family, and has `value` as data or as a result."""
        data = data_of(operation)
        if self._kind.family(max((*data, operation.result), key=lambda x: x.rank)) != family:
            return False
        return value in data or value in self._viewed_results(operation, family)

    def _viewed_results(self, operation: Operation[Op], family: object) -> list[Value]:
        """The results of the operation that change with the view."""
        is_viewed = self._kind.family(operation.result) == family and operation.op != ops.shape_of
        return operation.outputs if is_viewed else []

    def _rearrangements(self) -> tuple[list[Operation[Op]], dict[Operation[Op], None]]:
        """The rearrangements that feed the cluster, and those that it feeds."""
        before = [x.producer for x in self.values if x.producer and isinstance(x.op, Rearrangement)]
        made = [x for x in self.values if x.producer in self._members]
        after = [
            u for x in made for u in x.users if isinstance(u.op, Rearrangement) and u.inputs[0] is x
        ]
        return before, dict.fromkeys(after)

    def offered_views(self) -> list[View]:
        """The views in which a neighbouring rearrangement would vanish, the commonest first."""
        if not self._members:
            return []
        before, after = self._rearrangements()
        offers = Counter(
            self._kind.across(rearrangement, is_after=False) for rearrangement in before
        )
        offers.update(self._kind.across(rearrangement, is_after=True) for rearrangement in after)
        if self._kind is Regrouped and offers.total() < 2:
            return []
        return [view for view, _ in offers.most_common() if view][:TRIED_VIEWS]

    def rebuilt(self, view: View) -> dict[Value, Value] | None:
        """Replacements for the values that leave the cluster, if they are cheaper in this view."""
        before, after = self._rearrangements()
        require(set(before).isdisjoint(after), "a rearrangement leads back into the cluster")
        used_outside = {
            x: None
            for x in self.values
            if any(u not in self._members and u not in after for u in x.users)
        }
        builder = Builder.current()
        entered = []
        viewed: dict[Value, Value] = {}
        replacements: dict[Value, Value] = {}
        for member in self._members:
            builder.location = member.location
            data = data_of(member)
            for x in data:
                if x not in viewed:
                    viewed[x] = view.enter(x)
                    entered.append(viewed[x])
            operands = [*(viewed[x] for x in data), *member.inputs[len(data) :]]
            for old, new in zip(member.outputs, view.carry(member, operands), strict=True):
                require(new.producer not in self._members, "it is there in both views")
                if old in self.values:
                    viewed[old] = new
                else:
                    replacements[old] = new
        for rearrangement in after:
            builder.location = rearrangement.location
            (x, *shape) = rearrangement.inputs
            is_direct = isinstance(view, Regrouped) and shape
            source = viewed[x] if is_direct else view.leave(viewed[x], x)
            replacements[rearrangement.result] = rearranged(rearrangement.op, source, *shape)
        for x in used_outside:
            if x.producer in self._members:
                builder.location = x.producer.location
                replacements[x] = view.leave(viewed[x], x)
        staying = [each for each in before if each.result in used_outside]
        counted = {*builder.created, *before, *after}
        remaining = {*staying, *_rearrangements_behind([*entered, *replacements.values()], counted)}
        require(replacements.keys().isdisjoint([*entered, *replacements.values()]), "it is cyclic")
        return replacements if _is_cheaper(remaining, [*before, *after]) else None


def _rearrangements_behind(
    values: Iterable[Value], among: set[Operation[Op]]
) -> Iterator[Operation[Op]]:
    """The chains of rearrangements that make these values, as far as they are `among` these."""
    for x in values:
        while x.producer and x.producer in among and isinstance(x.op, Rearrangement):
            yield x.producer
            x = x.inputs[0]


def _is_cheaper(new: Iterable[Operation[Op]], old: Iterable[Operation[Op]]) -> bool:
    """Whether one of the two counts of `_cost` falls, and neither rises."""
    new_cost = _cost(new)
    old_cost = _cost(old)
    return new_cost != old_cost and all(a <= b for a, b in zip(new_cost, old_cost, strict=True))


def _cost(operations: Iterable[Operation[Op]]) -> tuple[int, int]:
    """The number of rearrangements, and the number of transposes among them."""
    rearrangements = [each.op for each in operations if isinstance(each.op, Rearrangement)]
    transposes = [op for op in rearrangements if isinstance(op, ops.Transpose)]
    return len(rearrangements), len(transposes)
