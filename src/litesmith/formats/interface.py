"""The names and shapes of a model's inputs and outputs, as the model and the user give them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from litesmith.diagnostics.errors import Refusal, unknown_name
from litesmith.ir import Dim, Shape, dims
from litesmith.options import GivenShape, Options

DEFAULT_SIGNATURE = "serving_default"


def input_shape(options: Options, name: str, declared: GivenShape | None) -> Shape | None:
    """Return an input's shape from --shape, which must fit the declared one, or else that one."""
    given = next((options.shapes[key] for key in _aliases(name) if key in options.shapes), None)
    if given is not None and declared is not None and _contradict(given, declared):
        raise Refusal(
            f"input '{name}' has the shape {_text(declared)}, not {_text(given)}",
            "--shape can settle a dynamic size or make one dynamic, but not change one",
        )
    shape = declared if given is None else given
    return None if shape is None else tuple(map(_dimension, shape))


def check_shape_names(options: Options, inputs: Sequence[str]) -> None:
    if options.is_part:  # the other files' inputs are not known yet
        return
    known = {key for name in inputs for key in _aliases(name)}
    for key in options.shapes:
        if key not in known:
            raise unknown_name("input", key, inputs)


def natural_order(name: str) -> list[str | int]:
    """Return a sort key that puts output_2 before output_10."""
    parts = re.split(r"([0-9]{1,18})", name)
    # Every second part is a number.
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _dimension(size: int | str | None) -> Dim:
    if size is None:
        return dims.fresh()
    return dims.named(size) if isinstance(size, str) else size


def _aliases(name: str) -> list[str]:
    """TensorFlow calls a node's first output by the node's name, with or without `:0`."""
    node = name.removesuffix(":0")
    return [node, f"{node}:0"]


def _contradict(a: GivenShape, b: GivenShape) -> bool:
    return len(a) != len(b) or any(
        isinstance(x, int) and isinstance(y, int) and x != y for x, y in zip(a, b, strict=True)
    )


def _text(shape: GivenShape) -> str:
    return "[" + ",".join("?" if size is None else str(size) for size in shape) + "]"
