"""Walks a module that jaxlib has parsed, and makes plain records of it."""

from __future__ import annotations

from typing import Any

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.jax.bindings import attributes_of, parsed, type_of
from litesmith.formats.jax.module import Block, Function, Module, Operation

MAX_DEPTH = 64  # of regions in regions


def records_of(source: bytes | str) -> Module:
    root = parsed(source).operation
    functions = {}
    for child in root.regions[0].blocks[0].operations:
        operation = child.operation
        if operation.name == "func.func" and len(operation.regions[0].blocks):
            attributes = attributes_of(operation)
            functions[attributes["sym_name"]] = _function(operation, attributes)
    return Module(functions, "jax.uses_shape_polymorphism" in root.attributes)


def _function(operation: Any, attributes: dict[str, Any]) -> Function:
    region = operation.regions[0]
    body = _block(region, {}, 0)
    return Function(
        body,
        attributes.get("sym_visibility", "public") == "public",
        [str(argument.location) for argument in region.blocks[0].arguments],
        attributes.get("arg_attrs") or [{}] * len(body.arguments),
        attributes.get("res_attrs") or [{}] * len(body.results),
    )


def _block(region: Any, numbers: dict[Any, int], depth: int) -> Block:
    """`numbers` grows by the values that the block defines."""

    def defined(values: list[Any]) -> list[int]:
        return [numbers.setdefault(value, len(numbers)) for value in values]

    require(depth <= MAX_DEPTH, f"its regions are nested over {MAX_DEPTH} deep")
    if len(region.blocks) != 1:
        raise Refusal("it jumps between blocks, which StableHLO never does", DAMAGED_HINT)
    source = region.blocks[0]
    arguments = list(source.arguments)
    block = Block(defined(arguments), [type_of(each.type) for each in arguments])
    for child in source.operations:
        operation = child.operation
        operands = defined(list(operation.operands))
        if operation.name.endswith(".return"):
            block.results = operands
            break
        results = list(operation.results)
        block.operations.append(
            Operation(
                operation.name,
                operands,
                defined(results),
                [type_of(each.type) for each in results],
                attributes_of(operation),
                [_block(inner, numbers, depth + 1) for inner in operation.regions],
                str(operation.location),
            )
        )
    return block
