"""Lowers the StableHLO that JAX has left in a model's XlaCallModule nodes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.problems import Problem
from litesmith.formats.importer import Results
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.ir import Value
from litesmith.ir.outline import SourceNode
from litesmith.options import Options

if TYPE_CHECKING:
    from litesmith.formats.jax.calls import ModuleCall
    from litesmith.formats.jax.module import Module


class ModuleCalls:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._modules: dict[bytes, Module] = {}
        self.by_node: dict[Hashable, ModuleCall] = {}

    def lower(
        self, node: Node, operands: list[Value], entry: SourceNode, is_at_top: bool
    ) -> Results:
        from litesmith.formats.jax.calls import ModuleCall
        from litesmith.formats.jax.parsing import parse

        # A loop is traced several times, and several nodes may hold the same module.
        bytecode = node.raw("module").s
        if bytecode not in self._modules:
            self._modules[bytecode] = parse(bytecode)
        platforms = [name.decode(errors="replace") for name in node["platforms"]]
        call = ModuleCall(self._modules[bytecode], platforms, self._options)
        results = call.lower_call(operands, entry, is_at_top)
        self.by_node[node] = call
        if results is None:
            raise Refusal("its module cannot be converted")
        return results

    def has_failed(self, node: Node) -> bool:
        return node in self.by_node and bool(self.by_node[node].failures)

    def problems(self) -> list[Problem]:
        return [problem for call in self.by_node.values() for problem in call.problems()]
