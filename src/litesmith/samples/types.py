"""The forms that samples take."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from litesmith.ir import Array, Graph, Type

Data: TypeAlias = str | os.PathLike[str] | Iterable[Any] | Callable[[], Iterable[Any]]
Feed: TypeAlias = dict[str, Array]


class Sample(NamedTuple):
    """The inputs for one call. Samples keep their order, since a model may have state."""

    signature: str
    feed: Feed


def input_types(graph: Graph) -> dict[str, Type]:
    return {name: x.type for name, x in zip(graph.input_names, graph.inputs, strict=True)}
