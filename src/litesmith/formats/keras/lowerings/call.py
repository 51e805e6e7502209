"""One call of a layer: how its arguments and masks reach its lowering."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from inspect import signature
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.keras import nests
from litesmith.formats.keras.dtypes import is_narrow, policy_dtype
from litesmith.formats.keras.layer import Layer, widened
from litesmith.formats.keras.lowerings.registry import KEEP_MASKS, is_harmless, lowering_of
from litesmith.formats.keras.releases import Release
from litesmith.formats.keras.storage.errors import LEAVE_OUT_HINT, NeedsKeras, ways_on
from litesmith.formats.keras.wiring import FUNCTION_LAYERS
from litesmith.formats.lowering_table import Lowering, bind_attributes, parameters_of
from litesmith.ir import Constant, Dim, Value
from litesmith.ir.types import FLOAT32, is_float

# With nothing to do, these operations return the very tensor, and so its mask.
_MAY_RETURN_THEIR_INPUT = ("Diff", "Moveaxis", "Swapaxes")
_HASHING = ("Hashing", "HashedCrossing")  # LiteRT has no operator for them


@dataclass(eq=False)
class Masked:
    """A tensor with the Boolean mask that Keras carries beside it. A mask of None is no mask.

    One object stands for one of Keras's tensors. Keras 3's MultiHeadAttention takes the masks off
    its operands, and so changes what their later readers compute.
    """

    value: Value
    mask: Value | None


@dataclass
class Context:
    """What all the calls in one model share."""

    # Applies a layer of any kind, also a model or one that a plugin lowers.
    apply: Callable[[Layer, Sequence[Any], Mapping[str, Any]], Any]
    first_states: dict[str, Constant] = field(default_factory=dict)
    new_states: dict[str, Value] = field(default_factory=dict)
    has_narrow_floats: bool = False  # whether a float32 tensor so far is narrower in Keras


@dataclass
class Call:
    layer: Layer
    context: Context
    keywords: Mapping[str, Any]  # as the model gives them, without the masks that are filled in
    operands: Mapping[str, Any] = field(default_factory=dict)  # by name, and still `Masked`

    @property
    def version(self) -> int:
        return self.layer.version

    @property
    def release(self) -> Release:
        return self.layer.release

    def weight(self, name: str, shape: Sequence[Dim | None]) -> Value:
        return self.layer.weight(name, shape)

    def optional_weight(self, name: str, shape: Sequence[Dim | None], exists: bool) -> Value | None:
        return self.weight(name, shape) if exists else None

    def apply(self, inner: Layer, /, *arguments: Any, **keywords: Any) -> Any:
        """Call an inner layer. Tensors may go in as `Masked`, and may come out so."""
        return self.context.apply(inner, arguments, keywords)

    def read_state(self, name: str, first: Constant) -> Value:
        """Return what the layer's last call left in a state, and `first` before any call."""
        variable = f"{self.layer.path}/{name}"
        self.context.first_states[variable] = first
        if variable in self.context.new_states:
            return self.context.new_states[variable]
        return ops.ReadVariable(variable, first.type)()

    def write_state(self, name: str, value: Value) -> None:
        self.context.new_states[f"{self.layer.path}/{name}"] = value


def call_built_in(
    layer: Layer, arguments: Sequence[Any], keywords: Mapping[str, Any], context: Context
) -> Any:
    lowering = lowering_of(layer)
    if lowering is None:
        if layer.kind == "Lambda" or layer.is_custom:
            message = f"the layer '{layer.path}' holds own code: {layer.kind}"
            raise NeedsKeras(message, ways_on(layer.kind, needs_code=True))
        message = f"the layer '{layer.path}' has the class {layer.kind}, which is not supported"
        if layer.kind in _HASHING:
            raise NeedsKeras(message, LEAVE_OUT_HINT)
        is_built_in = layer.is_operation or bool(layer.module)
        raise NeedsKeras(message, ways_on(layer.kind, needs_code=not is_built_in))
    names = _positional_names(lowering)
    operands = dict(zip(names, arguments, strict=False))
    options = {key: item for key, item in keywords.items() if key not in names}
    operands |= {key: item for key, item in keywords.items() if key in names}
    if names and not operands and "inputs" in options:  # most layers call their first one so
        operands[names[0]] = options.pop("inputs")
    first_mask = masks_of(operands.get(names[0])) if names else None
    masks = {f"{name}_mask": masks_of(x) for name, x in operands.items()} | {"mask": first_mask}

    def autocast(item: Any) -> Any:
        is_float_tensor = isinstance(item, Value) and is_float(item.dtype)
        return _in_compute_dtype(item, layer) if is_float_tensor else item

    def unwrap(item: Any) -> Any:
        values = without_masks(item)
        return values if layer.is_operation else nests.map_leaves(autocast, values)

    options = {key: unwrap(item) for key, item in options.items() if item is not None}
    bound = bound_options(lowering, Call(layer, context, options, operands))
    for name in parameters_of(lowering).defaults.keys() & masks.keys():
        if bound.get(name) is None:
            bound[name] = masks[name]
    by_name = {name: unwrap(operands[name]) for name in names[len(arguments) :] if name in operands}
    results = lowering(*map(unwrap, arguments), **by_name, **bound)
    if layer.is_operation and layer.kind in _MAY_RETURN_THEIR_INPUT:
        given = operands[names[0]]
        return given if results is without_masks(given) else results
    if layer.kind in KEEP_MASKS and not layer.is_operation and isinstance(results, Value):
        mask = passed_on(layer.release, options.get("mask"), first_mask)
        first = operands.get(names[0])
        if isinstance(first, Masked) and results is first.value and mask is first.mask:
            return first  # as dropout returns the very tensor that it got
        return Masked(results, mask[0] if isinstance(mask, list) else mask)
    return results


def passed_on(release: Release, given: Any, own: Any) -> Any:
    """Return the mask for a result: the one that the call gives, or else the input's own."""
    return own if given is None or (3, 0) <= release < (3, 11) else given


def drops_masks_of_lists(node: Call) -> bool:
    """The first releases of Keras 3 pass no mask on from a layer that takes a list of tensors."""
    return (3, 0) <= node.release < (3, 4)


def bound_options(lowering: Lowering, call: Call) -> dict[str, Any]:
    """Return the keyword arguments for a lowering. Refuse an option that it does not read."""
    options = {**call.layer.config, **call.keywords}
    parameters = parameters_of(lowering)
    if "training" not in parameters.defaults:  # the layer then does the same in both modes
        options.pop("training", None)
    ignored = {name for name in options if is_harmless(name)} | {"mask"}
    others = {}
    if _takes_other_options(lowering):
        known = {*parameters.required, *parameters.defaults, *ignored}
        others = {name: options.pop(name) for name in options.keys() - known}
    try:
        bound = bind_attributes(lowering, options, options.__getitem__, node=call, harmless=ignored)
    except Refusal as refusal:
        raise NeedsKeras(refusal.message.replace("attribute", "option")) from None
    return others | bound


@cache
def _takes_other_options(lowering: Lowering) -> bool:
    """A recurrent layer takes its cell's options so, and binds them in turn."""
    return any(each.kind == each.VAR_KEYWORD for each in signature(lowering).parameters.values())


@cache
def _positional_names(lowering: Lowering) -> tuple[str, ...]:
    parameters = signature(lowering).parameters.values()
    return tuple(each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD)


def _in_compute_dtype(x: Value, layer: Layer) -> Value:
    dtype = policy_dtype(layer.config.get("dtype"))
    if layer.kind in FUNCTION_LAYERS or layer.config.get("autocast") is False:
        return widened(x)
    return ops.cast(x, FLOAT32 if is_narrow(dtype) else dtype)


def without_masks(nest: Any) -> Any:
    return nests.map_leaves(lambda x: x.value if isinstance(x, Masked) else x, nest)


def masks_of(nest: Any) -> Any:
    """Return the masks in the form of the nest, or None if none of its tensors has one."""
    masks = nests.map_leaves(lambda x: x.mask if isinstance(x, Masked) else None, nest)
    return masks if any(mask is not None for mask in nests.leaves(masks)) else None


def as_float(x: Value) -> Value:
    """A layer with float weights or factors takes integers too."""
    return x if is_float(x.dtype) else ops.cast(x, FLOAT32)


def require_inference(training: object) -> None:
    """For a layer that a model may call with `training=True`, as Monte Carlo dropout does."""
    if training:
        raise NeedsKeras("the model calls it with training=True, which is not supported")
