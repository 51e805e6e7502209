"""Weights as .keras and .weights.h5 files store them: at `layers/dense_1/vars/0` and the like.

A path follows Python's attributes. In a list, a layer goes by its class and a counter.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.storage.errors import WeightsMisfit
from litesmith.formats.keras.storage.hdf5 import Hdf5
from litesmith.formats.keras.storage.tree import identity_of, is_implicit, share
from litesmith.formats.keras.storage.variables import Variable, own_variables, require_count
from litesmith.ir import Constant

_MAX_PATH_PARTS = 256
# The attributes that have held a layer's list of layers, in one version or another.
_LISTS = ("layers", "_layer_checkpoint_dependencies", "cells", "_pipeline_layers", "_layers")
_CLASS_NAMES = {"GroupQueryAttention": "GroupedQueryAttention", "Model": "Functional"}


@dataclass
class Group:
    path: str = ""
    variables: dict[str, Callable[[], Constant]] = field(default_factory=dict)
    children: dict[str, Group] = field(default_factory=dict)
    exists: bool = False

    def child(self, *names: str) -> Group:
        """Return the first child with one of these names, or else an empty group."""
        found = (self.children[name] for name in names if name in self.children)
        return next(found, None) or Group(f"{self.path}/{names[0]}")

    def all_variables(self, prefix: str = "") -> Iterator[tuple[str, Callable[[], Constant]]]:
        for name in sorted(self.variables, key=_numbered):
            yield prefix + name, self.variables[name]
        for name in sorted(self.children, key=_numbered):
            yield from self.children[name].all_variables(f"{prefix}{name}/")


def assign_by_path(model: Layer, files: Iterable[Hdf5]) -> list[tuple[Layer, str]]:
    """Give each layer its weights. Return each with its path, which its assets have too."""
    root = Group(exists=True)
    for file in files:
        _add_groups(root, file)
    assignment = _Assignment()
    assignment.visit(model, root)
    return list(assignment.visited.values())


def _add_groups(root: Group, file: Hdf5) -> None:
    for path in file.paths:
        *names, last = path.replace("\\", "/").split("/", _MAX_PATH_PARTS)
        is_variable = names[-1:] == ["vars"]
        if not is_variable and last != "vars":
            continue
        group = root
        for name in names[:-1] if is_variable else names:
            if name not in group.children:
                group.children[name] = Group(f"{group.path}/{name}", exists=True)
            group = group.children[name]
        if is_variable:
            group.variables[last] = partial(file.constant, path)


class _Assignment:
    def __init__(self) -> None:
        self.visited: dict[int, tuple[Layer, str]] = {}
        self._namesakes: dict[tuple[str, str], list[Layer]] = {}

    def visit(self, layer: Layer, group: Group) -> None:
        if identity_of(layer) in self.visited:
            return  # a shared layer is stored where Keras first meets it
        if not group.exists and (original := self._original_of(layer)):
            share(original, layer)
            return
        self.visited[identity_of(layer)] = layer, group.path
        self._namesakes.setdefault((layer.kind, layer.name), []).append(layer)
        variables = own_variables(layer)
        if variables is None:
            if layer.path:  # the weights of a subclassed model are of no use without its code
                layer.weights.update((name, read()) for name, read in group.all_variables())
            return
        if not layer.is_model:
            _assign_own(layer, variables, group)
        for name, part in layer.parts.items():
            self.visit(part, group.child(name, f"_{name}"))
        if layer.layers:
            self._visit_list(layer, group.child(*_LISTS))

    def _original_of(self, layer: Layer) -> Layer | None:
        """Keras loses the mark of a shared layer that it first meets in a nested model."""
        namesakes = self._namesakes.get((layer.kind, layer.name), [])
        return namesakes[0] if len(namesakes) == 1 and not is_implicit(layer) else None

    def _visit_list(self, owner: Layer, container: Group) -> None:
        layers = [layer for layer in owner.layers if not layer.is_operation]
        stored: dict[str, list[str]] = {}
        for name in sorted(container.children, key=_numbered):
            stored.setdefault(_numbered(name)[0], []).append(name)
        totals = Counter(map(_stem, layers))
        counts: Counter[str] = Counter()
        unused = dict(container.children)
        for layer in layers:
            stem = _stem(layer)
            index = counts[stem]
            name = f"{stem}_{index}" if index else stem
            if owner.version < 3:
                # Keras 2 does not count a layer that it has already stored.
                names = stored.get(stem, [])
                is_seen = len(names) < totals[stem] and self._original_of(layer)
                if is_seen or identity_of(layer) in self.visited:
                    self.visit(layer, Group())
                    continue
                name = names[index] if index < len(names) else ""  # some versions count in twos
            counts[stem] += 1
            unused.pop(name, None)
            self.visit(layer, container.child(name))
        for group in unused.values():
            if any(group.all_variables()):
                raise WeightsMisfit(f"the model has no layer for those at {group.path[1:]}")


def _assign_own(layer: Layer, variables: list[Variable], group: Group) -> None:
    if len(variables) > len(group.variables):  # a wrapper may have taken some over
        variables = [each for each in variables if each.name not in each.owner.weights]
        if not variables:
            return
    require_count(layer, len(variables), len(group.variables))
    for index, variable in enumerate(variables):
        if str(index) not in group.variables:
            raise WeightsMisfit(f"the file lacks the {variable.name} of '{layer.path}'")
        variable.assign(group.variables[str(index)]())


def _stem(layer: Layer) -> str:
    return _snake_case(_CLASS_NAMES.get(layer.kind, layer.kind))


def _numbered(name: str) -> tuple[str, int]:
    """Split "dense_10" into its stem and its counter. A variable's name is a counter alone."""
    stem, _, counter = name.rpartition("_")
    return (stem, int(counter)) if counter.isdecimal() and len(counter) < 10 else (name, 0)


@cache
def _snake_case(kind: str) -> str:
    """A word starts at a capital that follows a small letter or comes before one."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", kind).lower()
