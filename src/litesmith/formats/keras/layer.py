"""A layer as a file describes it: its class, its options, the layers in it, and its weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.keras.dtypes import is_narrow
from litesmith.formats.keras.releases import Release
from litesmith.ir import Constant, Dim, Value
from litesmith.ir.types import FLOAT32

MODELS = ("Functional", "Model", "Sequential")  # old versions call a functional model Model
MISFIT_HINT = "give the weights that were saved from this model"


@dataclass(eq=False)
class Layer:
    """A model is a layer too, and so is a cell, or an operator in a graph."""

    kind: str  # the name of its class
    config: dict[str, Any]
    path: str  # the names from the top model down to it, such as "base/conv1"
    release: Release  # of the Keras that saved it
    # Whether the file says that its class is not Keras's. An .h5 file never says so.
    is_custom: bool = False
    # What its model says about it: `name`, `inbound_nodes` and `build_config`.
    entry: dict[str, Any] = field(default_factory=dict)
    # The layers in it by Keras's attribute names, such as "cell", less a leading underscore.
    parts: dict[str, Layer] = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)  # of a model, a pipeline or stacked cells
    # By Keras's names, such as "kernel". A layer that only a plugin knows has them in stored order.
    weights: dict[str, Constant] = field(default_factory=dict)

    module: str = ""  # of its class, which an .h5 file does not hold
    is_operation: bool = False  # whether it stands for a function of `keras.ops`

    @property
    def version(self) -> int:
        return self.release[0]

    @property
    def name(self) -> str:
        return str(self.entry.get("name") or self.config.get("name") or self.kind)

    @property
    def is_model(self) -> bool:
        return self.kind in MODELS and not self.is_custom

    def with_inner_layers(self) -> Iterator[Layer]:
        yield self
        for inner in (*self.parts.values(), *self.layers):
            yield from inner.with_inner_layers()

    def weight(self, name: str, shape: Sequence[Dim | None]) -> Value:
        """Return a weight, in float32 if it is narrower. It must fit the sizes that are numbers."""
        if name not in self.weights:
            raise Refusal(f"the file lacks the {name} of '{self.path}'", DAMAGED_HINT)
        stored = self.weights[name]
        if len(shape) != stored.rank or any(
            isinstance(size, int) and size != actual
            for size, actual in zip(shape, stored.shape, strict=True)
        ):
            needed = ",".join(str(size) if isinstance(size, int) else "?" for size in shape)
            message = f"the weights do not fit: the {name} of '{self.path}' is {stored.type}"
            raise Refusal(f"{message}, and the layer needs [{needed}]", MISFIT_HINT)
        return widened(stored)


def widened(x: Value) -> Value:
    """Layers compute in float32 at least, whatever their policy."""
    return ops.cast(x, FLOAT32) if is_narrow(x.dtype) else x


def is_framework_module(module: object) -> bool:
    return str(module).partition(".")[0] in ("keras", "tf_keras", "tensorflow")
