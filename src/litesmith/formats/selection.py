"""Which part of a model to read, and at which shapes."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import Refusal, unknown_name
from litesmith.ir import Shape, dims

DEFAULT_SIGNATURE = "serving_default"

# A size is a number, a name for a dynamic size, or None for a nameless one.
GivenShape = Sequence[int | str | None]


class Selection(NamedTuple):
    signatures: Sequence[str] = ()
    tags: Sequence[str] = ()
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    shapes: Mapping[str, GivenShape] = {}
    allow_custom_ops: bool = False
    channels_last: bool = False  # for the images among an ONNX model's inputs and outputs
    verbatim: bool = False  # carry every operator of a .tflite file as it is
    requantizes: bool = False  # read its float16 weights, and its ways into and out of integers
    keeps_blocks: bool = False  # leave weights that are quantized in blocks as integers
    lowerings: Mapping[str, Callable[..., Any]] = {}  # from plugins
    # The names as a Keras model orders them, which its SavedModel no longer does.
    input_order: Sequence[str] = ()
    output_order: Sequence[str] = ()

    def shape_for(self, name: str, declared: GivenShape | None) -> Shape | None:
        """An input's shape: the given one, which must agree with the model's, or the model's."""
        given = next((self.shapes[key] for key in _spellings(name) if key in self.shapes), None)
        if given is not None and declared is not None and _contradict(given, declared):
            raise Refusal(
                f"input '{name}' has the shape {_spell(declared)}, not {_spell(given)}",
                "--shape can settle a dynamic size or make one dynamic, but not change one",
            )
        shape = declared if given is None else given
        if shape is None:
            return None
        return tuple(
            dims.fresh() if size is None else dims.named(size) if isinstance(size, str) else size
            for size in shape
        )

    def check_shape_names(self, inputs: Sequence[str]) -> None:
        known = {key for name in inputs for key in _spellings(name)}
        for key in self.shapes:
            if key not in known:
                raise unknown_name("input", key, inputs)


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts output_2 before output_10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _spellings(name: str) -> list[str]:
    """TensorFlow calls a node's first output by the node's name, with or without `:0`."""
    node = name.removesuffix(":0")
    return [node, f"{node}:0"]


def _contradict(a: GivenShape, b: GivenShape) -> bool:
    return len(a) != len(b) or any(
        isinstance(x, int) and isinstance(y, int) and x != y for x, y in zip(a, b, strict=True)
    )


def _spell(shape: GivenShape) -> str:
    return "[" + ",".join("?" if size is None else str(size) for size in shape) + "]"
