"""Lowers a StableHLO module."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, Unsettled, require
from litesmith.formats.content import Content
from litesmith.formats.importer import Results, as_results
from litesmith.formats.jax.artifact import artifact_in
from litesmith.formats.jax.idioms import with_idioms
from litesmith.formats.jax.inlining import Inliner
from litesmith.formats.jax.lowerings import LOWERINGS
from litesmith.formats.jax.lowerings.conversions import WIDER_HINT, check_result_types
from litesmith.formats.jax.lowerings.registry import ELEMENTWISE, HARMLESS, LAZY, Call
from litesmith.formats.jax.lowerings.spreads import Item, Spread, dense, elementwise, widened
from litesmith.formats.jax.module import Module, has_stand_in
from litesmith.formats.jax.nodes import Node, Region
from litesmith.formats.jax.parsing import parse
from litesmith.formats.jax.signature import platform_index, signature_of
from litesmith.formats.lowering_table import bind_attributes
from litesmith.formats.named_graph import DeclaredType, NamedGraph, Scope
from litesmith.formats.named_importer import NamedImporter, OperandFailed
from litesmith.ir import Constant, Graph, Type, Value, constant, dims
from litesmith.ir.outline import SourceNode
from litesmith.options import GivenShape, Options

ASSERTION = "shape_assertion"


class JaxImporter(NamedImporter[Node]):
    lowerings = LOWERINGS
    _outputs: dict[str, str]  # the tensor for each output of the signature

    def __init__(self, path: Path, options: Options) -> None:
        self._scalar_regions = 0  # how many of those that are being lowered work on whole tensors
        super().__init__(path, options)
        if options.outputs:
            self._outputs = {name: self._outputs.get(name, name) for name in options.outputs}
            self.options = replace(options, outputs=list(self._outputs.values()))

    def load(self) -> tuple[Module, Sequence[str]]:
        """Return the module, and the platforms that it was exported for."""
        artifact = artifact_in(Content(self.path))
        return parse(artifact.module), artifact.platforms

    def parse(self) -> NamedGraph[Node]:
        module, platforms = self.load()
        signature = signature_of(module)
        inliner = Inliner(module, lambda op: op in LOWERINGS or op in self.options.plugin_lowerings)
        body = with_idioms(inliner.region(signature.function.body, signature.inputs))
        self._types = inliner.types
        self._outputs = dict(zip(signature.outputs, body.results, strict=True))
        for name in (*signature.inputs, *body.results):
            dtype = self.tensor_type(name).dtype
            require(not has_stand_in(dtype), f"an input or output is {dtype.name}", WIDER_HINT)
        declarations = {}
        for index, name in enumerate(signature.inputs):
            dtype, shape = self.tensor_type(name)
            sizes = [
                signature.size_names.get((index, axis), x) for axis, x in enumerate(shape or ())
            ]
            declarations[name] = DeclaredType(dtype, sizes)
        weights = {}
        if signature.takes_platform:
            name = signature.inputs[0]
            index = platform_index(platforms)
            weights[name] = partial(constant, index, declarations.pop(name).dtype)
        return NamedGraph(body.nodes, list(declarations), body.results, declarations, weights)

    def declared_shapes(self) -> tuple[list[GivenShape], list[GivenShape]]:
        """Return those of the inputs and of the outputs, with None for each dynamic size."""
        inputs = [self.tensor_type(name).shape or () for name in self.source.inputs]
        return inputs, [self.tensor_type(name).shape or () for name in self._outputs.values()]

    def tensor_type(self, name: str) -> DeclaredType:
        type = self._types[name]
        if isinstance(type, str):
            raise Refusal(f"the type {type} is not supported", WIDER_HINT)
        return type

    def add_outputs(self, graph: Graph, results: Mapping[str, Value]) -> None:
        outputs = {
            name: ops.cast(results[tensor], self.tensor_type(tensor).dtype)
            for name, tensor in self._outputs.items()
            if tensor in results
        }
        graph.set_outputs(outputs, outputs.values())

    def schedule(self, nodes: Sequence[Node], wanted: Iterable[str], scope: Scope) -> list[Node]:
        """Nothing reads an assertion about the inputs' sizes, but --shape may contradict one."""
        if scope is self._main_scope and not (self.options.inputs or self.options.outputs):
            wanted = [*(node.name for node in nodes if node.op == ASSERTION), *wanted]
        return super().schedule(nodes, wanted, scope)

    # Operands and results.

    def _item(self, name: str, scope: Scope) -> Item:
        item = super().look_up(name, scope)
        return widened(item) if isinstance(item, Value) else item

    def look_up(self, name: str, scope: Scope) -> Value:
        return dense(self._item(name, scope))

    def plain_attributes(self, node: Node) -> dict[str, Any]:
        return {name: _plain(item) for name, item in node.attributes.items()}

    def lower_built_in(self, node: Node) -> Results:
        lowering = LOWERINGS[node.op]
        items = [self._item(name, node.scope) for name in node.inputs]
        node.operands = items
        types = [self.tensor_type(name) for name in node.outputs[: len(node.types)]]
        operand_types = [self.tensor_type(name) for name in node.inputs]
        check_result_types(node.op, types)
        call = Call(types, operand_types, node.regions, partial(self._lower_region, node))
        attributes = node.attributes
        keywords = bind_attributes(
            lowering, attributes, attributes.__getitem__, node=call, harmless=HARMLESS
        )
        if node.op in ELEMENTWISE:
            results: Results = [elementwise(partial(lowering, **keywords), items)]
        else:
            results = as_results(
                lowering(*(items if node.op in LAZY else map(dense, items)), **keywords)
            )
        if not self._scalar_regions:
            _check_shapes(results, types)
        return results or [constant(True)]

    def _lower_region(
        self, owner: Node, region: Region, arguments: Sequence[Item], is_scalar: bool
    ) -> list[Value]:
        given = dict(zip(region.arguments, arguments, strict=True))
        scope = owner.scope.inner(given, owner.name)
        nodes = self.schedule(region.nodes, region.results, scope)
        for node in nodes:  # of a loop's several traces, only the last one counts
            self.failures.pop(node.key, None)
        self._scalar_regions += is_scalar
        try:
            self.lower_inner_graph(nodes)
        finally:
            self._scalar_regions -= is_scalar
        return [self.look_up(name, scope) for name in region.results]

    def describe(self, node: Node) -> SourceNode:
        entry = super().describe(node)
        is_constant = node.op == "stablehlo.constant"
        return replace(entry, operator="Const", role="parameter") if is_constant else entry

    def record(self, node: Node, results: Results, entry: SourceNode) -> None:
        super().record(node, results, entry)
        for index, result in enumerate(results):
            if isinstance(result, Spread):
                entry.outputs[index] = result.compact

    def custom_types(self, node: Node, operands: list[Value]) -> list[Type]:
        declared = [self.tensor_type(name) for name in node.outputs[: len(node.types)]]
        return [
            Type(dtype, tuple(x if isinstance(x, int) else dims.fresh() for x in shape or ()))
            for dtype, shape in declared
        ]

    def operand_types(self, node: Node) -> Iterable[object]:
        return [_text_of(self._types[name]) for name in node.inputs]

    def hint_for(self, node: Node, refusal: Refusal) -> str:
        if isinstance(refusal, Unsettled) and not isinstance(refusal, OperandFailed):
            return super().hint_for(node, refusal)
        return f"replace it in the model, or write a --plugin with a lowering for '{node.op}'"


def _plain(attribute: Any) -> Any:
    return attribute.array.tolist() if isinstance(attribute, Constant) else attribute


def fits(x: Value, shape: Sequence[int | str | None]) -> bool:
    return x.rank == len(shape) and all(
        size == wanted or not (isinstance(size, int) and isinstance(wanted, int))
        for size, wanted in zip(x.shape, shape, strict=True)
    )


def _check_shapes(results: Results, types: Sequence[DeclaredType]) -> None:
    """The module states every result's shape, which checks each lowering."""
    for result, (_, shape) in zip(results, types, strict=False):
        if isinstance(result, Value) and not fits(result, shape or ()):
            message = f"its result would be {result.type}, which the module does not expect"
            raise Refusal(message, "check --shape; if that is right, please report this")


def _text_of(type: DeclaredType | str) -> str:
    if isinstance(type, str):
        return type
    sizes = ",".join("?" if size is None else str(size) for size in type.shape or ())
    return f"{np.dtype(type.dtype).name}[{sizes}]"
