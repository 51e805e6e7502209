"""The function that a module exports, with the names of its inputs, outputs and dynamic sizes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from litesmith.diagnostics.errors import require
from litesmith.formats.jax.locations import name_in
from litesmith.formats.jax.module import Function, Module, Operation

_GLOBAL_CONSTANT = "jax.global_constant"
_PLATFORM_INDEX = "_platform_index"


class Signature(NamedTuple):
    function: Function
    inputs: list[str]  # for each argument
    outputs: list[str]
    size_names: dict[tuple[int, int], str]  # by argument and axis
    takes_platform: bool  # as its first argument, if it was exported for several


def signature_of(module: Module) -> Signature:
    public = [name for name, function in module.functions.items() if function.is_public]
    name = "main" if "main" in module.functions or len(public) != 1 else public[0]
    require(name in module.functions, "the module has no function named main", "rename one to main")
    main = module.functions[name]
    inputs = [_identifier(name_in(location)) for location in main.argument_locations]
    size_names: dict[int, str] = {}  # by the value that holds the size
    # With dynamic sizes, JAX's main finds them and calls the user's function, which has the names.
    for call in main.body.operations:
        if call.name == "func.call" and call.attributes["callee"].startswith("_wrapped_jax_export"):
            callee = module.functions[call.attributes["callee"]]
            details = zip(callee.argument_locations, callee.argument_attributes, strict=True)
            for operand, (location, attributes) in zip(call.operands, details, strict=True):
                source = _before_conversions(operand, main)
                if source in main.body.arguments:
                    inputs[main.body.arguments.index(source)] = _identifier(name_in(location))
                elif _GLOBAL_CONSTANT in attributes:
                    size_names[source] = attributes[_GLOBAL_CONSTANT]
    results = [str(each.get("jax.result_info", "")) for each in main.result_attributes]
    outputs = [_identifier(text.removeprefix("result")) for text in results]
    first = main.argument_attributes[0] if main.argument_attributes else {}
    return Signature(
        main,
        _distinct(inputs, "input"),
        _distinct(outputs, "output"),
        _sizes_by_axis(main, size_names),
        first.get(_GLOBAL_CONSTANT) == _PLATFORM_INDEX,
    )


def platform_index(platforms: Sequence[str]) -> int:
    """Of the variants for several platforms, the CPU's has the fewest custom calls."""
    names = [name.lower() for name in platforms]
    return names.index("cpu") if "cpu" in names else 0


def _identifier(path: str) -> str:
    """`batch['ids'][0]` becomes batch_ids_0."""
    return "_".join(re.findall(r"\w+", path))


def _distinct(names: Sequence[str], stem: str) -> list[str]:
    """A tensor without a name of its own is numbered."""
    chosen: dict[str, None] = {}
    for index, name in enumerate(names):
        if not name or name[0].isdigit():
            name = f"{stem}_{name or index}"
        while name in chosen:
            name = f"{name}_{index}"
        chosen[name] = None
    return list(chosen)


def _producers(function: Function) -> dict[int, Operation]:
    return {value: each for each in function.body.operations for value in each.results}


def _before_conversions(value: int, function: Function) -> int:
    if value in function.body.arguments:
        return value
    producer = _producers(function).get(value)
    return producer.operands[0] if producer and producer.name == "stablehlo.convert" else value


def _sizes_by_axis(main: Function, names: dict[int, str]) -> dict[tuple[int, int], str]:
    """An axis shares a size's name if the module asserts that the two are equal."""
    if not names:
        return {}
    producers = _producers(main)
    names = dict(names)
    for operation in main.body.operations:
        if operation.attributes.get("call_target_name") == "shape_assertion":
            test = producers.get(operation.operands[0])
            if test and test.attributes.get("comparison_direction") == "EQ":
                found, wanted = (_before_conversions(each, main) for each in test.operands)
                if wanted in names:
                    names.setdefault(found, names[wanted])
    positions = {value: index for index, value in enumerate(main.body.arguments)}
    readers = [(producers[value], name) for value, name in names.items() if value in producers]
    return {
        (positions[reader.operands[0]], reader.attributes["dimension"]): name
        for reader, name in readers
        if reader.name == "stablehlo.get_dimension_size" and reader.operands[0] in positions
    }
