"""Cancels transposes and reshapes by running the operators between them in another view.

Before:  transpose(relu(transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1])
After:   relu(x)

A rearrangement is a transpose or a reshape. A cluster is a connected set of operations that could
all work in another view. It is rebuilt in each view that the rearrangements around it offer, and
the first that needs fewer of them is kept.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise, product
from typing import TypeAlias

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Shape, Value, dims
from litesmith.passes.views import Permuted, Rearrangement, Regrouped, data_of, rearranged
from litesmith.rewrite import Outcome, RuleSet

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


@rules.add(ops.Transpose)
def transposes_around_reshape(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """Two transposes merge across a reshape, if the first keeps the reshaped axes together.

    Before:  transpose(reshape(transpose(x)))
    After:   transpose(reshape(x))
    """
    match x:
        case Value(ops.Reshape(), [Value(ops.Transpose(order), [source]) as transposed, _]):
            if x.is_shared or transposed.is_shared or 0 in x.shape:
                return None
        case _:
            return None
    runs = _runs_in_source_order(order, transposed.shape, x.shape)
    if not runs:
        return None
    sizes: list[ops.Size] = []
    axes: list[int] = []
    for run, new in runs:
        parts = x.shape[new.start : new.stop]
        fixed = [size for size in parts if isinstance(size, int)]
        if len(parts) - len(fixed) > 1:
            return None
        whole = ops.size_product(ops.size_of(source, axis) for axis in run)
        rest = whole // math.prod(fixed) if math.prod(fixed) > 1 else whole
        sizes += [size if isinstance(size, int) else rest for size in parts]
        axes += new
    return ops.transpose(ops.reshape(source, sizes), map(axes.index, root.op.permutation))


@rules.add(ops.Transpose)
def pad_after_transpose(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """Padding moves past a transpose to the convolution or the pool that may absorb it."""
    match x:
        case Value(ops.Pad(), [source, Constant() as amounts, filler]) if not x.is_shared:
            if all(isinstance(user.op, ops.Sliding) for user in root.result.users):
                return ops.Pad()(root.op(source), amounts.array[list(root.op.permutation)], filler)
    return None


@rules.add(ops.Slice)
def index_instead_of_transpose(root: Operation[ops.Slice], x: Value) -> Outcome:
    """A transpose is needless if it only moves an axis that is then indexed, and axes of size 1."""
    first, *others = root.op.index
    if not isinstance(x.op, ops.Transpose) or not isinstance(first, int):
        return None
    (source,) = x.inputs
    indexed, *rest = x.op.permutation
    long_axes = [axis for axis in rest if source.shape[axis] != 1]
    if long_axes != sorted(long_axes) or any(each != ops.WHOLE for each in others):
        return None
    if not all(isinstance(user.op, ops.Slice) for user in x.users):
        return None
    order = [sorted(rest).index(axis) for axis in rest]
    return ops.transpose(ops.take(source, indexed, first), order)


@rules.add(ops.Reshape)
def reshapes_around_transpose(root: Operation[Op], x: Value, shape: Value) -> Outcome:
    """Two reshapes merge across a transpose that keeps the reshaped axes together.

    Before:  reshape(transpose(reshape(x)))
    After:   transpose(reshape(x))
    """
    match x:
        case Value(ops.Transpose(order), [Value(ops.Reshape(), [source, _]) as flat]):
            if x.is_shared or flat.is_shared or 0 in x.shape:
                return None
        case _:
            return None
    runs = _runs_in_source_order(order, x.shape, root.result.shape)
    if not runs:
        return None
    axes = [axis for _, new in runs for axis in new]
    sizes = ops.as_sizes(shape)
    reshaped = ops.reshape(source, [sizes[axis] for axis in axes])
    return ops.transpose(reshaped, map(axes.index, range(len(axes))))


def _runs_in_source_order(
    order: tuple[int, ...], transposed: Shape, reshaped: Shape
) -> list[tuple[tuple[int, ...], range]]:
    """Pairs each run of a transpose's source axes with the axes that a reshape then makes of it.

    The list is empty if the reshape merges axes that were not neighbours in the source.
    """
    runs = [(order[old.start : old.stop], new) for old, new in _equal_runs(transposed, reshaped)]
    is_separated = any(b != a + 1 for run, _ in runs for a, b in pairwise(run))
    return [] if is_separated else sorted(runs, key=lambda pair: pair[0])


def _equal_runs(old: Shape, new: Shape) -> list[tuple[range, range]]:
    """Pairs runs of axes of two shapes that hold equally many elements. Empty if that fails."""
    runs = []
    start = 0
    first = 0
    while start < len(old) or first < len(new):
        # The shortest runs are tried first, apart from the pair of empty ones.
        stops = product(range(start, len(old) + 1), range(first, len(new) + 1))
        for stop, last in sorted(stops, key=sum)[1:]:
            if dims.product(old[start:stop]) == dims.product(new[first:last]):
                break
        else:
            return []
        runs.append((range(start, stop), range(first, last)))
        start = stop
        first = last
    return runs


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
