"""Lowers a StableHLO module as one call in a SavedModel."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.jax.importer import JaxImporter, fits
from litesmith.formats.jax.module import Module
from litesmith.ir import Constant, Dim, Value
from litesmith.ir.outline import MAIN, SourceNode
from litesmith.options import GivenShape, Options

_OLD_HINT = "export it again with a current JAX, and without effects such as jax.debug.print"


class ModuleCall(JaxImporter):
    def __init__(self, module: Module, platforms: Sequence[str], options: Options) -> None:
        """`options` are those of the whole model, whose names and shapes mean nothing here."""
        self._loaded = (module, platforms)
        own = Options(
            plugin_lowerings=options.plugin_lowerings, allow_custom_ops=options.allow_custom_ops
        )
        super().__init__(Path(), own)

    def load(self) -> tuple[Module, Sequence[str]]:
        return self._loaded

    def lower_call(
        self, arguments: Sequence[Value], entry: SourceNode, always_runs: bool
    ) -> list[Value] | None:
        """Lower the module into the current graph. Return None if it has `problems`.

        `entry` stands for the call in the outline.
        """
        names = self.source.inputs
        message = f"its module takes {len(names)} tensors, not {len(arguments)}"
        require(len(arguments) == len(names), message, _OLD_HINT)
        scope = self._main_scope
        scope.producers.update(zip(names, entry.sources, strict=False))
        symbols: dict[str, Dim] = {}
        for name, x in zip(names, arguments, strict=True):
            dtype, shape = self.tensor_type(name)
            require(fits(x, shape or ()), f"its module does not take {x.type} as '{name}'")
            if always_runs:  # in a branch or a loop, sizes need be equal only if that is entered
                _name_sizes(x, self.source.declarations[name].shape or (), symbols)
            scope.items[name] = ops.cast(x, dtype)
            self._has_open_sizes |= not x.type.is_static
        tensors = list(self._outputs.values())
        self.lower_inner_graph(self.schedule(self.source.nodes, tensors, scope))
        self._place_within(entry, tensors)
        if self.failures:
            return None
        return [ops.cast(self.look_up(x, scope), self.tensor_type(x).dtype) for x in tensors]

    def _place_within(self, call: SourceNode, results: Sequence[str]) -> None:
        """In the outline, the module's operations take the call's place."""
        for entry in self.outlined.values():
            entry.name = f"{call.name}/{entry.name}"
            entry.graph = call.graph if entry.graph == MAIN else f"{call.name}/{entry.graph}"
        producers = self._main_scope.producers
        call.role = "plumbing"
        call.sources = [producers[name] for name in results if name in producers]


def _name_sizes(x: Value, declared: GivenShape, symbols: dict[str, Dim]) -> None:
    """A SavedModel's inputs do not say which of their sizes are equal, but the module does."""
    is_unread_input = not (x.producer or x.users or isinstance(x, Constant))
    shape = list(x.shape)
    for axis, name in enumerate(declared):
        if isinstance(name, str) and not isinstance(shape[axis], int):
            shape[axis] = symbols.setdefault(name, shape[axis])
    if is_unread_input:
        x.refine_shape(shape)
