"""The tables of lowerings.

A lowering's positional parameters are those of the layer's `call`, under the same names. Its
keyword-only parameters are the layer's options and the other arguments of `call`, so a layer with
an option that is not named there is refused. Three kinds of parameter are filled in for it:

- `node` is the `Call`, which has the weights, the inner layers and the release of Keras.
- `mask` is the first argument's mask, or a list of them for a list of tensors.
- `NAME_mask` is the mask of the argument `NAME`.

A result that has a mask is returned as `Masked`, unless the lowering is registered as one that
passes its input's mask on.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module

from litesmith.formats.keras.layer import Layer
from litesmith.formats.lowering_table import Lowering, LoweringT, LoweringTable

# Each is imported only if those before it lack a layer, so the most common ones come first.
LAYER_MODULES = (
    "core",
    "activations",
    "convolutions",
    "normalization",
    "pooling",
    "reshaping",
    "merging",
    "recurrent",
    "wrappers",
    "attention_heads",
    "attention",
    "quantized",
    "applications",
    "preprocessing.numbers",
    "preprocessing.images",
    "tensorflow_functions.layers",
    "preprocessing.categories",
    "preprocessing.audio",
)
OPERATION_MODULES = (
    "operations.arithmetic",
    "operations.reductions",
    "operations.shapes",
    "operations.indexing",
    "operations.layers",
    "operations.images",
)

LAYERS = LoweringTable()
OPERATIONS = LoweringTable()  # the classes behind `keras.ops`, some of which have a layer's name
KEEP_MASKS: set[str] = set()

# The options that change nothing in a trained model's answers.
_HARMLESS = {"name", "trainable", "dtype", "autocast", "seed", "rate", "stddev"}
_HARMLESS |= {"batch_input_shape", "input_shape", "batch_size", "dynamic"}
_HARMLESS_ENDINGS = ("_initializer", "_regularizer", "_constraint", "dropout")


def lowers(*kinds: str, keeps_mask: bool = False) -> Callable[[LoweringT], LoweringT]:
    if keeps_mask:
        KEEP_MASKS.update(kinds)
    return LAYERS.add(*kinds)


lowers_operation = OPERATIONS.add


def lowering_of(layer: Layer) -> Lowering | None:
    if layer.is_custom:
        return None
    if layer.is_operation:
        return _look_up(layer.kind, OPERATIONS, OPERATION_MODULES)
    return _look_up(layer.kind, LAYERS, LAYER_MODULES)


def names_an_operation(kind: str) -> bool:
    return _look_up(kind, OPERATIONS, OPERATION_MODULES) is not None


def _look_up(kind: str, table: LoweringTable, modules: Sequence[str]) -> Lowering | None:
    for module in modules:
        if kind in table:
            break
        import_module(f"{__package__}.{module}")
    return table.get(kind)


def load_all() -> None:
    for module in (*LAYER_MODULES, *OPERATION_MODULES):
        import_module(f"{__package__}.{module}")


def is_harmless(option: str) -> bool:
    return option in _HARMLESS or option.endswith(_HARMLESS_ENDINGS)
