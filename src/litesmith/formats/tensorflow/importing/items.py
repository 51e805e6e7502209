"""Tensors, lists and variables' handles, and how they enter and leave a region as tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeAlias

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.graph.node_graph import NodeGraph
from litesmith.formats.tensorflow.graph.nodes import Node, Output, Region
from litesmith.formats.tensorflow.importing.state import Handle, State
from litesmith.formats.tensorflow.lowerings.tensor_list import TensorList
from litesmith.ir import Value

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


class StartOver(Exception):
    """A trace has shown that an item enters or leaves a region in another form than assumed."""


def allocated(items: TensorList, form: TensorList, outer_values: Iterable[Value]) -> TensorList:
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


def outer_values_of(lowerer: Lowerer, owner: Node) -> list[Value]:
    """Return the tensors that a loop or a conditional takes from outside."""
    items = [lowerer.item(output) for output in owner.inputs]
    return flattened(item for item in items if is_carried(item))


def is_carried(item: Item) -> bool:
    """Return whether an item has tensors that must enter and leave the region."""
    return isinstance(item, Value) or (isinstance(item, TensorList) and not item.is_blank)


def packed(item: Item) -> Item:
    return item.packed() if isinstance(item, TensorList) and not item.is_blank else item


def shaped_like(form: Item, item: Item) -> Item:
    if isinstance(form, TensorList) and isinstance(item, TensorList):
        return item.packed(uneven=form.uneven)
    return item


def as_value(item: Item) -> Value:
    if not isinstance(item, Value):
        raise Refusal("a list or a variable's handle stands where a tensor is needed")
    return item


def flattened(items: Iterable[Item]) -> list[Value]:
    return [
        value
        for item in items
        for value in (item.tensors if isinstance(item, TensorList) else [as_value(item)])
    ]


def unflattened(
    forms: dict[Slot, Item], slots: list[Slot], values: Sequence[Value]
) -> dict[Slot, Item]:
    """Return the forms with these values in these slots. It is the inverse of `flattened`."""
    items = dict(forms)
    rest = iter(values)
    for slot in slots:
        if isinstance(form := forms[slot], TensorList):
            items[slot] = form.with_rows(next(rest), next(rest) if form.uneven else None)
        else:
            items[slot] = next(rest)
    return items


def require_alike(a: Item, b: Item) -> None:
    is_alike = isinstance(a, Value) and isinstance(b, Value)
    require(is_alike or a == b, "which variable or list it gives is decided while the model runs")
