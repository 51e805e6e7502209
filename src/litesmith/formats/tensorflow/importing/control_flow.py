"""Lowers While, If and Case. Lists and written variables enter and leave them as tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeAlias

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.graph.node_graph import NodeGraph
from litesmith.formats.tensorflow.graph.nodes import Node, Output, Region
from litesmith.formats.tensorflow.graph.reachability import needed_nodes
from litesmith.formats.tensorflow.graph.variables import skip_identities
from litesmith.formats.tensorflow.importing.state import Handle, State
from litesmith.formats.tensorflow.lowerings.tensor_list import TensorList
from litesmith.ir import Constant, Value
from litesmith.ops.regions import conditional, while_loop

Item: TypeAlias = Value | TensorList | Handle
Slot: TypeAlias = int | str  # one of the owner's results, or a variable


class Lowerer(Protocol):
    """What control flow needs of the importer."""

    nodes: NodeGraph
    state: State

    def item(self, output: Output) -> Item: ...
    def lower_region(
        self, owner: Node, region: Region, bound: dict[Output, Item], results: Sequence[Output]
    ) -> list[Item]: ...


class _StartOver(Exception):
    """A trace has shown that an item enters or leaves a region in another form than assumed."""


class Loop:
    """Traces one While. It starts over whenever a trace shows that a value needs another form."""

    def __init__(self, lowerer: Lowerer, owner: Node, read: set[int]) -> None:
        self._lowerer = lowerer
        self._owner = owner
        self._state = lowerer.state
        self._test, self._body = lowerer.nodes.regions_of(owner)
        count = len(self._body.arguments)
        require(
            (len(self._test.results), len(self._body.results)) == (1, count),
            "its functions give other results",
        )
        self._initial: dict[Slot, Item] = {
            i: lowerer.item(owner.inputs[i]) for i in self._live_slots(read)
        }
        self._varying = [slot for slot in self._initial if not self._passes_through(slot)]
        self._initial |= {slot: self._entering(self._initial[slot]) for slot in self._varying}
        self._before = dict(self._state.current)
        self._to_allocate: list[tuple[Slot, TensorList, TensorList]] = []

    def lower(self) -> list[Item | None]:
        while True:
            carried = [slot for slot in self._varying if _is_carried(self._initial[slot])]
            try:
                final_values = while_loop(
                    partial(self._run_test, carried),
                    partial(self._run_step, carried),
                    _flattened(self._initial[slot] for slot in carried),
                )
            except _StartOver:
                while self._to_allocate:
                    slot, blank, form = self._to_allocate.pop()
                    outer_values = _outer_values(self._lowerer, self._owner)
                    self._initial[slot] = _allocated(blank, form, outer_values)
                continue
            finally:
                self._state.current = dict(self._before)
            items = self._bind(carried, final_values)
            return [items.get(index) for index in range(len(self._body.results))]

    def _entering(self, item: Item) -> Item:
        if isinstance(item, Handle) and item.is_reference:
            return self._state.read(item.variable)
        return _packed(item)

    def _live_slots(self, read: set[int]) -> list[int]:
        """Return the slots that are needed. Others, such as a gradient's, need not even convert."""
        graph = self._lowerer.nodes
        test = self._test
        body = self._body
        cuts = set(self._owner.inputs)
        tested = needed_nodes(graph, test.results, cuts, test.effects)
        found = read | {slot for slot, (node, _) in enumerate(test.arguments) if node in tested}
        slots: dict[Node, list[int]] = {}
        for slot, (node, _) in enumerate(body.arguments):
            slots.setdefault(node, []).append(slot)
        live: set[int] = set()
        effects = body.effects
        while (added := {slot for slot in found - live if slot < len(body.results)}) or effects:
            live |= added
            needed = needed_nodes(graph, [body.results[slot] for slot in added], cuts, effects)
            found = {slot for node in needed for slot in slots.get(node, ())}
            # The next round stops at what this one has seen.
            cuts.update((node, index) for node, indices in needed.items() for index in indices)
            effects = []
        return sorted(live)

    def _passes_through(self, slot: Slot) -> bool:
        return (
            isinstance(slot, int)
            and skip_identities(self._body.results[slot]) == self._body.arguments[slot]
        )

    def _bind(self, carried: list[Slot], values: Sequence[Value]) -> dict[Slot, Item]:
        items = _unflattened(self._initial, carried, values)
        self._state.current = self._before | {
            s: _as_value(x) for s, x in items.items() if isinstance(s, str)
        }
        return items

    def _run(self, region: Region, items: dict[Slot, Item], results: list[Output]) -> list[Item]:
        bound = {
            region.arguments[slot]: item for slot, item in items.items() if isinstance(slot, int)
        }
        return self._lowerer.lower_region(self._owner, region, bound, results)

    def _run_test(self, carried: list[Slot], values: list[Value]) -> Value:
        items = self._bind(carried, values)
        before = dict(self._state.current)
        (result,) = self._run(self._test, items, self._test.results)
        require(self._state.current == before, "a loop's condition writes a variable")
        return _as_value(result)

    def _run_step(self, carried: list[Slot], values: list[Value]) -> list[Value]:
        items = self._bind(carried, values)
        indices = [slot for slot in self._varying if isinstance(slot, int)]
        results = self._run(self._body, items, [self._body.results[index] for index in indices])
        next_items: dict[Slot, Item] = dict(zip(indices, map(_packed, results), strict=True))
        next_items.update(
            (name, x)
            for name, x in self._state.current.items()
            if name in items or x is not self._before.get(name)
        )
        revised = [slot for slot, new in next_items.items() if self._revise(slot, new)]
        if revised:
            raise _StartOver
        return _flattened(_shaped_like(self._initial[slot], next_items[slot]) for slot in carried)

    def _revise(self, slot: Slot, new: Item) -> bool:
        """Learn from one step what form an initial value needs. Return whether that changed."""
        first = self._initial.get(slot)
        if first is None:
            assert isinstance(slot, str)
            self._initial[slot] = self._before.get(slot, self._state.at_start[slot])
            self._varying.append(slot)
        elif isinstance(first, TensorList) and isinstance(new, TensorList):
            if (first.is_blank and not new.is_blank) or new.uneven - first.uneven:
                self._to_allocate.append((slot, first, new))
            else:
                require(
                    not first.is_blank or new.length is first.length,
                    "a list changes length, but gets no element",
                )
                return False
        else:
            _require_alike(first, new)
            return False
        return True


def lower_branches(lowerer: Lowerer, owner: Node, read: set[int]) -> list[Item | None]:
    regions = lowerer.nodes.regions_of(owner)
    state = lowerer.state
    count = len(regions[0].results)
    require(
        all(len(region.results) == count for region in regions), "its branches give other results"
    )
    indices = sorted(read & set(range(count)))

    def branch(region: Region) -> dict[Slot, Item]:
        before = dict(state.current)
        results = lowerer.lower_region(owner, region, {}, [region.results[i] for i in indices])
        items: dict[Slot, Item] = dict(zip(indices, results, strict=True))
        # Also those that only another branch writes, to save starting over on finding them.
        items.update((name, state.read(name)) for name in sorted(state.ever_written))
        state.current = before
        return items

    choice = _as_value(lowerer.item(owner.inputs[0]))
    branches: list[Callable[[], dict[Slot, Item]]] = [partial(branch, region) for region in regions]
    if owner.op.endswith("Case"):
        # A negative index means the last branch, as one that is too large does.
        choice = ops.select(choice < 0, len(regions), ops.reshape(choice, []))
        items = _switch(lowerer, owner, choice, branches, 0)
    else:
        # Any tensor but a scalar is true unless it is empty.
        truth = (
            choice if choice.rank == 0 else ops.greater(ops.size_product(ops.sizes_of(choice)), 0)
        )
        items = _choose(lowerer, owner, truth, *branches)
    state.current = state.current | {
        slot: _as_value(item)
        for slot, item in items.items()
        if isinstance(slot, str) and item is not state.read(slot)
    }
    return [items.get(index) for index in range(count)]


Branch: TypeAlias = Callable[[], dict[Slot, Item]]


def _switch(
    lowerer: Lowerer, owner: Node, choice: Value, branches: list[Branch], first: int
) -> dict[Slot, Item]:
    """Build a Case as a binary search. Every index past the end reaches the last branch."""
    if len(branches) == 1:
        return branches[0]()
    half = len(branches) // 2
    below = partial(_switch, lowerer, owner, choice, branches[:half], first)
    above = partial(_switch, lowerer, owner, choice, branches[half:], first + half)
    return _choose(lowerer, owner, choice < first + half, below, above)


def _choose(lowerer: Lowerer, owner: Node, choice: Value, *branches: Branch) -> dict[Slot, Item]:
    """Build a conditional of two branches, traced again until both give the same forms."""
    forms: dict[Slot, Item] = {}  # for each slot, the item that says most about its form so far
    carried: list[list[Slot]] = []  # by each branch that has been traced

    def run(branch: Branch) -> list[Value]:
        items = {slot: _packed(item) for slot, item in branch().items()}
        changed = [slot for slot in items if _merge_form(forms, slot, items[slot])]
        if changed and carried:
            raise _StartOver
        carried.append([slot for slot in forms if _is_carried(forms[slot])])
        return _flattened(item_of(items, slot) for slot in carried[0])

    def item_of(items: dict[Slot, Item], slot: Slot) -> Item:
        item = items[slot] if slot in items else lowerer.state.read(str(slot))
        if isinstance(item, TensorList) and isinstance(form := forms[slot], TensorList):
            return _allocated(item, form, _outer_values(lowerer, owner))
        return item

    if isinstance(choice, Constant):
        return branches[0 if choice.array else 1]()
    while True:
        carried.clear()
        with suppress(_StartOver):
            values = conditional(choice, partial(run, branches[0]), partial(run, branches[1]))
            return _unflattened(forms, carried[0], values)


def _merge_form(forms: dict[Slot, Item], slot: Slot, item: Item) -> bool:
    """Merge an item into its slot's form. Return whether an earlier branch must now change."""
    if slot not in forms:
        forms[slot] = item
        return True
    known = forms[slot]
    if isinstance(known, TensorList) and isinstance(item, TensorList):
        is_first_written = known.is_blank and not item.is_blank
        require(
            not item.is_blank or not known.is_blank or item.length is known.length,
            "its branches give empty lists of different lengths",
        )
        uneven = known.uneven | item.uneven
        forms[slot] = replace(item if is_first_written else known, uneven=uneven)
        return is_first_written or uneven != known.uneven
    _require_alike(known, item)
    return False


def _allocated(items: TensorList, form: TensorList, outer_values: Iterable[Value]) -> TensorList:
    """Return a list in the form of another. A blank one takes its sizes from `outer_values`."""
    sources = {size: (x, axis) for x in outer_values for axis, size in enumerate(x.shape)}
    shape = form.tensors[0].shape[1:]
    sizes: list[ops.Size] = []
    guessed = set()
    for axis, size in enumerate(shape):
        if isinstance(size, int):
            sizes.append(size)
        elif size in sources:
            sizes.append(ops.size_of(*sources[size]))
        else:
            sizes.append(1)
            guessed.add(axis)
    return items.packed(sizes, form.uneven | guessed if items.is_blank else form.uneven)


def _outer_values(lowerer: Lowerer, owner: Node) -> list[Value]:
    """Return the tensors that a loop or a conditional takes from outside."""
    items = [lowerer.item(output) for output in owner.inputs]
    return _flattened(item for item in items if _is_carried(item))


def _is_carried(item: Item) -> bool:
    """Return whether an item has tensors that must enter and leave the region."""
    return isinstance(item, Value) or (isinstance(item, TensorList) and not item.is_blank)


def _packed(item: Item) -> Item:
    return item.packed() if isinstance(item, TensorList) and not item.is_blank else item


def _shaped_like(form: Item, item: Item) -> Item:
    if isinstance(form, TensorList) and isinstance(item, TensorList):
        return item.packed(uneven=form.uneven)
    return item


def _as_value(item: Item) -> Value:
    if not isinstance(item, Value):
        raise Refusal("a list or a variable's handle stands where a tensor is needed")
    return item


def _flattened(items: Iterable[Item]) -> list[Value]:
    return [
        value
        for item in items
        for value in (item.tensors if isinstance(item, TensorList) else [_as_value(item)])
    ]


def _unflattened(
    forms: dict[Slot, Item], slots: list[Slot], values: Sequence[Value]
) -> dict[Slot, Item]:
    """Return the forms with these values in these slots. It is the inverse of `_flattened`."""
    items = dict(forms)
    rest = iter(values)
    for slot in slots:
        if isinstance(form := forms[slot], TensorList):
            items[slot] = form.with_rows(next(rest), next(rest) if form.uneven else None)
        else:
            items[slot] = next(rest)
    return items


def _require_alike(a: Item, b: Item) -> None:
    is_alike = isinstance(a, Value) and isinstance(b, Value)
    require(is_alike or a == b, "which variable or list it gives is decided while the model runs")
