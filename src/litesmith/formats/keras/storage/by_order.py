"""Weights as .h5 files store them: one list for each layer of the top model.

A list has the trainable weights first. In a nested model, the order thus depends on what was
frozen, so the weights' names are preferred wherever they account for every weight.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.storage.errors import WeightsMisfit, damaged
from litesmith.formats.keras.storage.hdf5 import Hdf5
from litesmith.formats.keras.storage.tree import identity_of, is_implicit
from litesmith.formats.keras.storage.variables import Variable, own_variables, require_count
from litesmith.ir import Constant

_MAX_SCOPES = 64
# The names that Keras gives. Old files have others, which say nothing about a weight's place.
_TELLING_NAMES = {"kernel", "recurrent_kernel", "pointwise_kernel", "bias", "embeddings", "alpha"}
_TELLING_NAMES |= {"gamma", "beta", "moving_mean", "moving_variance", "mean", "variance", "count"}
# How the name that Keras gives to a part starts.
_PART_SCOPES = {"forward_layer": "forward_", "backward_layer": "backward_"}
_PART_SCOPES |= {f"{role}_dense": role for role in ("query", "key", "gate", "value")}
_PART_SCOPES |= {"output_dense": "attention_output"}


class Stored(NamedTuple):
    name: str  # such as "block/dense/kernel:0"
    value: Constant

    @property
    def short_name(self) -> str:
        return re.sub(r"(_\d+)?(:\d+)?$", "", self.name.rpartition("/")[2])


def assign_by_order(model: Layer, file: Hdf5, root: str) -> None:
    names = file.names(root, "layer_names")
    if names is None:
        raise damaged(file.region.name, "it does not list its layers")
    lists = {name: _stored_in(file, f"{root}/{name}") for name in dict.fromkeys(names)}
    lists = {name: stored for name, stored in lists.items() if stored}
    if lists.keys() <= {layer.name for layer in model.layers} and _are_in_order(model, lists):
        pairs = [(layer, lists.get(layer.name, [])) for layer in model.layers]
    else:  # they come from another instance of the model, whose layers were numbered differently
        layers = [layer for layer in model.layers if _in_creation_order(layer)]
        # A layer of the user's own may have weights, and no name by which to find them.
        with_nameless = [x for x in model.layers if _in_creation_order(x) or is_implicit(x)]
        if len(with_nameless) == len(lists):
            layers = with_nameless
        if len(layers) != len(lists):
            cause = f"{len(layers)} layers have weights, and the file holds those of {len(lists)}"
            raise WeightsMisfit(cause)
        pairs = list(zip(layers, lists.values(), strict=True))
    for layer, stored in pairs:
        for variable, weight in _matched_by_name(layer, stored) or _matched(layer, stored):
            variable.assign(weight.value)


def _are_in_order(model: Layer, lists: dict[str, list[Stored]]) -> bool:
    return [layer.name for layer in model.layers if layer.name in lists] == list(lists)


def _stored_in(file: Hdf5, group: str) -> list[Stored]:
    names = file.names(group, "weight_names") or []
    # The state of a random generator is no weight of its layer's, though some versions list it.
    names = [name for name in names if "StateVar" not in name]
    return [Stored(name, file.constant(f"{group}/{name}")) for name in names]


def _matched(layer: Layer, stored: list[Stored]) -> list[tuple[Variable, Stored]]:
    if pairs := _matched_by_part(layer, stored):
        return pairs
    variables = _distinct(variable for half in _halves(layer) for variable in half)
    unlisted = [each for each in layer.with_inner_layers() if own_variables(each) is None]
    if not variables and len(unlisted) == 1:
        return [(Variable(unlisted[0], weight.name), weight) for weight in stored]
    require_count(layer, len(variables), len(stored))
    named = {weight.short_name: weight for weight in stored}
    if len(named) == len(stored) and named.keys() == {each.stored_name for each in variables}:
        return [(variable, named[variable.stored_name]) for variable in variables]
    pairs = list(zip(variables, stored, strict=True))
    for variable, weight in pairs:
        if weight.short_name in _TELLING_NAMES and weight.short_name != variable.name:
            place = f"the {variable.name} of '{variable.owner.path}'"
            raise WeightsMisfit(f"the file holds '{weight.name}' in the place of {place}")
    return pairs


def _matched_by_part(layer: Layer, stored: list[Stored]) -> list[tuple[Variable, Stored]] | None:
    """The configuration does not show that one direction, or one projection, was frozen."""
    if layer.kind == "TimeDistributed":
        return _matched_by_part(layer.parts["layer"], stored)
    starts = {_PART_SCOPES[name]: name for name in layer.parts if name in _PART_SCOPES}
    shares: dict[str, list[Stored]] = {name: [] for name in starts.values()}
    for weight in stored:
        scopes = reversed(weight.name.split("/")[:-1])
        owners = (starts[start] for scope in scopes for start in starts if scope.startswith(start))
        if (owner := next(owners, None)) is None:
            return None
        shares[owner].append(weight)
    if not all(shares.values()):
        return None
    return [pair for name in shares for pair in _matched(layer.parts[name], shares[name])]


def _matched_by_name(model: Layer, stored: list[Stored]) -> list[tuple[Variable, Stored]] | None:
    layers = list(_innermost_layers(model))
    if layers == [model]:
        return None
    shares: dict[str, list[Stored]] = {layer.name: [] for layer in layers}
    for weight in stored:
        owner = next((scope for scope in _scopes(weight.name) if scope in shares), None)
        if owner is None:
            return None
        shares[owner].append(weight)
    try:
        return [pair for layer in layers for pair in _matched(layer, shares[layer.name])]
    except WeightsMisfit:
        return None


def _innermost_layers(layer: Layer) -> Iterator[Layer]:
    """Yield the layers after which weights are named, which are those that models list."""
    wrapped = layer.parts.get("layer")
    if wrapped and wrapped.is_model:
        yield from _innermost_layers(wrapped)
    elif layer.layers:
        for inner in layer.layers:
            yield from _innermost_layers(inner)
    else:
        yield layer


def _scopes(name: str) -> Iterator[str]:
    """Yield what may be a layer's name, outermost first. In Keras 2, one may hold slashes."""
    parts = name.split("/", _MAX_SCOPES)[:-1]
    for start in range(len(parts)):
        for stop in range(len(parts), start, -1):
            yield "/".join(parts[start:stop])


def _halves(layer: Layer) -> tuple[list[Variable], list[Variable]]:
    """Return a layer's `trainable_weights` and its `non_trainable_weights`."""
    is_frozen = not _is_trainable(layer)
    if layer.version >= 3:
        variables = _in_creation_order(layer)
        if is_frozen:
            return [], variables
        return (
            [each for each in variables if each.is_learned and _is_trainable(each.owner)],
            [each for each in variables if not (each.is_learned and _is_trainable(each.owner))],
        )
    own = own_variables(layer) or []
    learned = [variable for variable in own if variable.is_learned]
    fixed = [variable for variable in own if not variable.is_learned]
    if is_frozen and not layer.is_model:
        inner = [variable for each in _inner_layers(layer) for variable in _as_listed(each)]
        return [], [*own, *inner]
    for each in _inner_layers(layer):
        inner_learned, inner_fixed = _halves(each)
        learned += inner_learned
        fixed += inner_fixed
    return ([], learned + fixed) if is_frozen else (learned, fixed)


def _as_listed(layer: Layer) -> list[Variable]:
    """Return Keras 2's `weights`, which for a model go layer by layer."""
    if layer.is_model:
        return [variable for inner in layer.layers for variable in _as_listed(inner)]
    return [variable for half in _halves(layer) for variable in half]


def _in_creation_order(layer: Layer) -> list[Variable]:
    return [
        variable for each in layer.with_inner_layers() for variable in own_variables(each) or ()
    ]


def _inner_layers(layer: Layer) -> list[Layer]:
    return [*layer.parts.values(), *layer.layers]


def _is_trainable(layer: Layer) -> bool:
    return bool(layer.config.get("trainable", True))


def _distinct(variables: Iterable[Variable]) -> list[Variable]:
    return list({(identity_of(each.owner), each.name): each for each in variables}.values())
