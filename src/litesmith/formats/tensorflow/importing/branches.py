"""Lowers If and Case. Lists and written variables leave them as tensors."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node, Region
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
    unflattened,
)
from litesmith.formats.tensorflow.lowerings.tensor_list import TensorList
from litesmith.ir import Constant, Value
from litesmith.ops.regions import conditional

Branch: TypeAlias = Callable[[], dict[Slot, Item]]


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

    choice = as_value(lowerer.item(owner.inputs[0]))
    branches: list[Branch] = [partial(branch, region) for region in regions]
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
        slot: as_value(item)
        for slot, item in items.items()
        if isinstance(slot, str) and item is not state.read(slot)
    }
    return [items.get(index) for index in range(count)]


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
        items = {slot: packed(item) for slot, item in branch().items()}
        changed = [slot for slot in items if _merge_form(forms, slot, items[slot])]
        if changed and carried:
            raise StartOver
        carried.append([slot for slot in forms if is_carried(forms[slot])])
        return flattened(item_of(items, slot) for slot in carried[0])

    def item_of(items: dict[Slot, Item], slot: Slot) -> Item:
        item = items[slot] if slot in items else lowerer.state.read(str(slot))
        if isinstance(item, TensorList) and isinstance(form := forms[slot], TensorList):
            return allocated(item, form, outer_values_of(lowerer, owner))
        return item

    if isinstance(choice, Constant):
        return branches[0 if choice.array else 1]()
    while True:
        carried.clear()
        with suppress(StartOver):
            values = conditional(choice, partial(run, branches[0]), partial(run, branches[1]))
            return unflattened(forms, carried[0], values)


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
    require_alike(known, item)
    return False
