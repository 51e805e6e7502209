"""The names and types of a model's inputs and outputs, as its exported SavedModel has them."""

from __future__ import annotations

from collections import Counter

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.keras import nests
from litesmith.formats.keras.dtypes import dtype_named
from litesmith.formats.keras.flattening import FlatModel
from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.wiring import references_in
from litesmith.formats.named_graph import DeclaredType


def declared_type(input: Layer) -> DeclaredType:
    shape = input.config.get("batch_shape") or input.config.get("batch_input_shape")
    if shape is not None and not all(size is None or int(size) >= 0 for size in shape):
        raise Refusal(f"the input '{input.name}' has a negative size")
    sizes = None if shape is None else [None if size is None else int(size) for size in shape]
    return DeclaredType(dtype_named(input.config.get("dtype") or "float32"), sizes)


def output_names(flat: FlatModel) -> dict[str, str]:
    """Return the tensor for each output of the signature.

    A dictionary's keys name the outputs. Otherwise Keras 3 numbers them, and Keras 2 calls each
    after its layer.
    """
    outputs = flat.outputs()
    if isinstance(outputs, dict) and all(isinstance(each, str) for each in outputs.values()):
        return outputs
    tensors = list(nests.leaves(outputs))
    if flat.model.version >= 3:
        return {f"output_{index}": tensor for index, tensor in enumerate(tensors)}
    layers = [reference.layer for reference in references_in(flat.wiring.outputs)]
    return dict(zip(_made_distinct(layers), tensors, strict=True))


def _made_distinct(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in distinct:
            repeats[name] += 1
            candidate = f"{name}_{repeats[name]}"
        distinct[candidate] = None
    return list(distinct)
