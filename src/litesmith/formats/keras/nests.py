"""Nested lists and dictionaries, in which Keras passes tensors around."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def leaves(nest: Any) -> Iterator[Any]:
    """Yield the leaves in Keras's order, in which a dictionary is sorted by its keys."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, list | tuple):
        for item in nest:
            yield from leaves(item)
    else:
        yield nest


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: map_leaves(function, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        return [map_leaves(function, item) for item in nest]
    return function(nest)


def leaves_as_written(nest: Any) -> Iterator[Any]:
    if isinstance(nest, Mapping | list | tuple):
        for item in nest.values() if isinstance(nest, Mapping) else nest:
            yield from leaves_as_written(item)
    else:
        yield nest
