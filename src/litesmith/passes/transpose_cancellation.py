"""Transposes and reshapes that cancel once the operators between them work in another view.

A region is a connected set of operations that could all work in another view. It is rebuilt in
the views that the movers around it offer, and the first that needs fewer movers is kept.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise, product
from typing import Any, TypeAlias

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Shape, Value, dims
from litesmith.passes.views import Mover, Permuted, Regrouped, data_of, moved
from litesmith.rewrite import Outcome, RuleSet

rules = RuleSet()

View: TypeAlias = Permuted | Regrouped
TRIED_VIEWS = 3


@rules.add_for_graph
def carry_transposes(graph: Graph) -> Iterator[dict[Value, Value]]:
    """Carry transposes across the operators that do not mind, to where they cancel."""
    return _improvements(graph, Permuted, ops.Transpose)


@rules.add_for_graph
def carry_reshapes(graph: Graph) -> Iterator[dict[Value, Value]]:
    """Carry reshapes that keep the last axis across the operators that work on rows."""
    return _improvements(graph, Regrouped, ops.Reshape)


@rules.add(ops.Transpose)
def transposes_around_reshape(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """A reshape of axes that a transpose kept together can come first, and the transposes meet."""
    match x:
        case Value(ops.Reshape(), [Value(ops.Transpose(order), [source]) as turned, _]):
            if x.is_shared or turned.is_shared or 0 in x.shape:
                return None
        case _:
            return None
    if not (runs := _runs_in_source_order(order, turned.shape, x.shape)):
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


@rules.add(ops.Reshape)
def reshapes_around_transpose(root: Operation[Op], x: Value, shape: Value) -> Outcome:
    """A reshape of axes that a transpose kept together can come first, and the reshapes meet."""
    match x:
        case Value(ops.Transpose(order), [Value(ops.Reshape(), [source, _]) as flat]):
            if x.is_shared or flat.is_shared or 0 in x.shape:
                return None
        case _:
            return None
    if not (runs := _runs_in_source_order(order, x.shape, root.result.shape)):
        return None
    axes = [axis for _, new in runs for axis in new]
    sizes = ops.as_sizes(shape)
    reshaped = ops.reshape(source, [sizes[axis] for axis in axes])
    return ops.transpose(reshaped, map(axes.index, range(len(axes))))


def _runs_in_source_order(
    order: tuple[int, ...], turned: Shape, reshaped: Shape
) -> list[tuple[tuple[int, ...], range]]:
    """Runs of axes before a transpose, each with what it is after the reshape that follows."""
    runs = [(order[old.start : old.stop], new) for old, new in _equal_runs(turned, reshaped)]
    is_torn = any(b != a + 1 for run, _ in runs for a, b in pairwise(run))
    return [] if is_torn else sorted(runs, key=lambda pair: pair[0])


def _equal_runs(old: Shape, new: Shape) -> list[tuple[range, range]]:
    """Neighbouring axes of two shapes that hold equally many elements. Nothing, if that fails."""
    runs = []
    start = 0
    first = 0
    while start < len(old) or first < len(new):
        ends = product(range(start, len(old) + 1), range(first, len(new) + 1))
        for stop, last in sorted(ends, key=sum)[1:]:
            if dims.product(old[start:stop]) == dims.product(new[first:last]):
                break
        else:
            return []
        runs.append((range(start, stop), range(first, last)))
        start = stop
        first = last
    return runs


def _improvements(graph: Graph, kind: type[View], mover: type[Op]) -> Iterator[dict[Value, Value]]:
    operations = graph.operations()
    builder = Builder.current()
    places = {operation: place for place, operation in enumerate(operations)}
    seen: set[Value] = set()
    for operation in operations:
        for start in (operation.inputs[0], operation.result) if type(operation.op) is mover else ():
            if start in seen or operation.is_erased or isinstance(start, Constant):
                continue
            region = _Region(kind, start, places)
            seen |= region.values.keys()
            for view in region.offered_views():
                replacements = None
                with suppress(Refusal):
                    replacements = region.rebuilt(view)
                if replacements:
                    yield replacements
                    break
                graph.erase_unused(builder.created)
                builder.created = []


class _Region:
    def __init__(self, kind: type[View], start: Value, places: dict[Operation[Op], int]) -> None:
        """Only the operations in `places` may belong; newer ones wait for the next sweep."""
        self._kind = kind
        family = kind.family(start)
        self.values = {start: None}
        members: set[Operation[Op]] = set()
        pending = [start]
        while pending:
            value = pending.pop()
            for each in (value.producer, *value.users):
                if each is None or each in members or each not in places or not each.inputs:
                    continue
                if kind.admits(each) and self._widest(each, family, value):
                    members.add(each)
                    for x in (*data_of(each), *self._viewed_results(each, family)):
                        if not (x in self.values or isinstance(x, Constant)):
                            if kind.family(x) == family:
                                self.values[x] = None
                                pending.append(x)
        self._members = dict.fromkeys(sorted(members, key=places.__getitem__))

    def _widest(self, operation: Operation[Op], family: object, value: Value) -> bool:
        """Whether the operation works on this family, and reaches `value` as data."""
        data = data_of(operation)
        if self._kind.family(max((*data, operation.result), key=lambda x: x.rank)) != family:
            return False
        return value in data or value in self._viewed_results(operation, family)

    def _viewed_results(self, operation: Operation[Op], family: object) -> list[Value]:
        is_viewed = self._kind.family(operation.result) == family and operation.op != ops.shape_of
        return operation.outputs if is_viewed else []

    def _movers(self) -> tuple[list[Operation[Op]], dict[Operation[Op], None]]:
        """Those that feed the region, and those that it feeds."""
        before = [x.producer for x in self.values if x.producer and isinstance(x.op, Mover)]
        made = [x for x in self.values if x.producer in self._members]
        after = [u for x in made for u in x.users if isinstance(u.op, Mover) and u.inputs[0] is x]
        return before, dict.fromkeys(after)

    def offered_views(self) -> list[View]:
        before, after = self._movers() if self._members else ([], {})
        offers = Counter(self._kind.across(mover, False) for mover in before)
        offers.update(self._kind.across(mover, True) for mover in after)
        if self._kind is Regrouped and offers.total() < 2:
            return []
        return [view for view, _ in offers.most_common() if view][:TRIED_VIEWS]

    def rebuilt(self, view: View) -> dict[Value, Value] | None:
        """Replacements for the values that leave the region, if they need fewer movers."""
        before, after = self._movers()
        require(set(before).isdisjoint(after), "a mover leads back into the region")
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
            builder.location, data = member.location, data_of(member)
            for x in data:
                if x not in viewed:
                    viewed[x] = view.enter(x)
                    entered.append(viewed[x])
            operands = [*(viewed[x] for x in data), *member.inputs[len(data) :]]
            for old, new in zip(member.outputs, view.carry(member, operands), strict=True):
                require(new.producer not in self._members, "it is there in both views")
                (viewed if old in self.values else replacements)[old] = new
        for mover in after:
            builder.location = mover.location
            (x, *shape) = mover.inputs
            is_direct = isinstance(view, Regrouped) and shape
            source = viewed[x] if is_direct else view.leave(viewed[x], x)
            replacements[mover.result] = moved(mover.op, source, *shape)
        for x in used_outside:
            if x.producer in self._members:
                builder.location = x.producer.location
                replacements[x] = view.leave(viewed[x], x)
        staying = [each for each in before if each.result in used_outside]
        counted = {*builder.created, *before, *after}
        news = {*staying, *_movers_behind([*entered, *replacements.values()], counted)}
        require(replacements.keys().isdisjoint([*entered, *replacements.values()]), "it is cyclic")
        return replacements if _is_cheaper(news, [*before, *after]) else None


def _movers_behind(values: Iterable[Value], among: set[Operation[Op]]) -> Iterator[Operation[Op]]:
    for x in values:
        while x.producer and x.producer in among and isinstance(x.op, Mover):
            yield x.producer
            x = x.inputs[0]


def _is_cheaper(news: Collection[Any], olds: Collection[Operation[Op]]) -> bool:
    new = _cost(news)
    old = _cost(olds)
    return new != old and all(a <= b for a, b in zip(new, old, strict=True))


def _cost(operations: Iterable[Operation[Op] | None]) -> tuple[int, int]:
    movers = [each.op for each in operations if each and isinstance(each.op, Mover)]
    return len(movers), sum(isinstance(op, ops.Transpose) for op in movers)
