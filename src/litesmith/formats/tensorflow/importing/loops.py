"""Lowers While. Lists and written variables enter and leave it as tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node, Output, Region
from litesmith.formats.tensorflow.graph.reachability import needed_nodes
from litesmith.formats.tensorflow.graph.variables import skip_identities
from litesmith.formats.tensorflow.importing.items import (
    Item,
    Lowerer,
    Slot,
    StartOver,
    allocated,
    as_value,
    flattened,
    is_carried,
    outer_values_of,
    packed,
    require_alike,
    shaped_like,
    unflattened,
)
from litesmith.formats.tensorflow.importing.state import Handle
from litesmith.formats.tensorflow.lowerings.tensor_list import TensorList
from litesmith.ir import Value
from litesmith.ops.regions import while_loop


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
            carried = [slot for slot in self._varying if is_carried(self._initial[slot])]
            try:
                final_values = while_loop(
                    partial(self._run_test, carried),
                    partial(self._run_step, carried),
                    flattened(self._initial[slot] for slot in carried),
                )
            except StartOver:
                while self._to_allocate:
                    slot, blank, form = self._to_allocate.pop()
                    outer_values = outer_values_of(self._lowerer, self._owner)
                    self._initial[slot] = allocated(blank, form, outer_values)
                continue
            finally:
                self._state.current = dict(self._before)
            items = self._bind(carried, final_values)
            return [items.get(index) for index in range(len(self._body.results))]

    def _entering(self, item: Item) -> Item:
        if isinstance(item, Handle) and item.is_reference:
            return self._state.read(item.variable)
        return packed(item)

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
        items = unflattened(self._initial, carried, values)
        self._state.current = self._before | {
            s: as_value(x) for s, x in items.items() if isinstance(s, str)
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
        return as_value(result)

    def _run_step(self, carried: list[Slot], values: list[Value]) -> list[Value]:
        items = self._bind(carried, values)
        indices = [slot for slot in self._varying if isinstance(slot, int)]
        results = self._run(self._body, items, [self._body.results[index] for index in indices])
        next_items: dict[Slot, Item] = dict(zip(indices, map(packed, results), strict=True))
        next_items.update(
            (name, x)
            for name, x in self._state.current.items()
            if name in items or x is not self._before.get(name)
        )
        revised = [slot for slot, new in next_items.items() if self._revise(slot, new)]
        if revised:
            raise StartOver
        return flattened(shaped_like(self._initial[slot], next_items[slot]) for slot in carried)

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
            require_alike(first, new)
            return False
        return True
