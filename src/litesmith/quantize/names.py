"""The names by which users choose a mode for a layer."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.locations import Location, name_of, origins, principal
from litesmith.ir import Model, Op, Operation
from litesmith.kernels import unwrapped
from litesmith.options.recipe import Recipe

_LAYERS = (ops.Weighted, ops.MatMul)


def note_layer_nodes(model: Model) -> None:
    """Remember which nodes are products or convolutions, before others are folded into them."""
    for graph in (part for each in model.graphs.values() for part in each.with_regions()):
        layers = (each for each in graph.operations() if isinstance(each.op, _LAYERS))
        model.layer_nodes.update(principal(each.location) for each in layers)


def own_locations(operation: Operation[Op], model: Model) -> list[Location]:
    """Return a layer's own nodes, without the norms, biases and activations that it absorbed."""
    every = list(origins(operation.location))
    if not isinstance(unwrapped(operation.op), _LAYERS):
        return every
    return [each for each in every if principal(each) in model.layer_nodes] or every


def layer_name(operation: Operation[Op], model: Model) -> str:
    if not isinstance(unwrapped(operation.op), _LAYERS):
        return name_of(operation.location)
    own = own_locations(operation, model)
    return name_of(own[-1]) if own else ""


def mode_of(operation: Operation[Op], model: Model, recipe: Recipe) -> str:
    if not recipe.layer_modes:
        return recipe.mode
    return recipe.layer_modes.get(layer_name(operation, model), recipe.mode)
