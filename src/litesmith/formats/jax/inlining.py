"""Inlines a module's calls and composites, and names each tensor after its location."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.locations import NodeLocation
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.jax.locations import frames_in, name_in
from litesmith.formats.jax.module import Block, Module, Operation, ValueType
from litesmith.formats.jax.nodes import Node, Region
from litesmith.formats.named_graph import DeclaredType

MAX_OPERATIONS = 2_000_000  # functions that call the next one twice double this with each level
MAX_DEPTH = 150  # of calls and regions together
# How a custom call is made. Its own parameters are in its configuration.
_CALLING_DETAILS = """api_version call_target_name called_computations has_side_effect
operand_layouts output_operand_aliases result_layouts backend_config""".split()


class _Site(NamedTuple):
    """Where a block is inlined."""

    path: str = ""
    location: str = ""  # of the innermost call that has a stack
    depth: int = 0


class Inliner:
    def __init__(self, module: Module, is_known: Callable[[str], bool]) -> None:
        """`is_known` says whether a composite has a lowering of its own, and so stays whole."""
        self._module = module
        self._is_known = is_known
        self._name_counts: Counter[str] = Counter()
        self._operations = 0
        self.types: dict[str, ValueType] = {}

    def region(self, block: Block, arguments: Sequence[str]) -> Region:
        """Return a function's body, whose arguments get these names."""
        self._name_counts.update(arguments)
        return self._region(block, list(arguments), {}, _Site())

    def _region(
        self, block: Block, arguments: list[str], names: dict[int, str], site: _Site
    ) -> Region:
        self.types.update(zip(arguments, block.types, strict=True))
        names.update(zip(block.arguments, arguments, strict=True))
        nodes: list[Node] = []
        results = self._inline(block, names, site, nodes)
        return Region(arguments, nodes, results)

    def _inline(
        self, block: Block, names: dict[int, str], site: _Site, nodes: list[Node]
    ) -> list[str]:
        """Add the block's nodes, and return the names of its results."""
        require(site.depth < MAX_DEPTH, f"its functions call each other over {MAX_DEPTH} deep")
        self._operations += len(block.operations) + 1
        require(self._operations < MAX_OPERATIONS, f"it has over {MAX_OPERATIONS:,} operations")
        for operation in block.operations:
            operands = _named(operation.operands, names)
            own_name = name_in(operation.location)
            path = own_name if own_name.startswith(site.path) else f"{site.path}/{own_name}"
            has_stack = '":' in operation.location or not site.location
            location = operation.location if has_stack else site.location
            if (callee := self._callee(operation)) is not None:
                inner = _Site(path.rstrip("/"), location, site.depth + 1)
                bound = dict(zip(callee.arguments, operands, strict=True))
                results = self._inline(callee, bound, inner, nodes)
            else:
                inner = _Site(site.path, location, site.depth + 1)
                nodes.append(
                    self._node(operation, operands, path if own_name else "", names, inner)
                )
                results = list(nodes[-1].outputs)
            names.update(zip(operation.results, results, strict=False))
        return _named(block.results, names)

    def _callee(self, operation: Operation) -> Block | None:
        attributes = operation.attributes
        if operation.name == "func.call":
            name = attributes["callee"]
        elif operation.name == "stablehlo.composite" and not self._is_known(attributes["name"]):
            name = attributes["decomposition"]
        else:
            return None
        return self._body_of(name)

    def _body_of(self, name: str) -> Block:
        require(name in self._module.functions, f"it lacks the function '{name}'", DAMAGED_HINT)
        return self._module.functions[name].body

    def _node(
        self,
        operation: Operation,
        operands: list[str],
        path: str,
        names: dict[int, str],
        site: _Site,
    ) -> Node:
        op, attributes = self._meaning(operation, operands)
        name = self._unique(path or op.rpartition(".")[2])
        # One without results gets a name all the same, by which it can be asked for.
        outputs = [name, *(f"{name}:{index}" for index in range(1, len(operation.results)))]
        self.types.update(zip(outputs, operation.types, strict=False))
        regions = []
        called = map(self._body_of, operation.attributes.get("called_computations", ()))
        # A function's values are numbered apart from those around the call.
        for block, visible in [
            *((x, names) for x in operation.regions),
            *((x, {}) for x in called),
        ]:
            arguments = [self._unique(f"{name}/argument") for _ in block.arguments]
            regions.append(self._region(block, arguments, visible, site))
        location = NodeLocation(name, op, "", lambda _: frames_in(site.location))
        return Node(
            name,
            op,
            operands,
            outputs,
            location,
            attributes,
            types=operation.types,
            regions=regions,
        )

    def _meaning(self, operation: Operation, operands: list[str]) -> tuple[str, dict[str, Any]]:
        """A composite and a custom call go by their own names and parameters."""
        given = operation.attributes
        if operation.name == "stablehlo.composite":
            return given["name"], given.get("composite_attributes", {})
        # Attributes with a dialect's prefix are notes for other tools.
        attributes = {name: item for name, item in given.items() if "." not in name}
        if operation.name == "stablehlo.custom_call":
            own = {name: item for name, item in attributes.items() if name not in _CALLING_DETAILS}
            for key in "backend_config", "mhlo.backend_config", "mhlo.attributes":
                own |= given[key] if isinstance(given.get(key), dict) else {}
            # With dynamic sizes, the results' shapes follow the operands. Lowerings infer them.
            if (shapes := own.pop("indices_of_shape_operands", None)) is not None:
                del operands[int(shapes.array.min()) :]
            return given["call_target_name"], own
        if operation.name == "stablehlo.dynamic_broadcast_in_dim" and self._module.is_from_jax:
            # JAX stretches only the axes that it knows to have size 1.
            type = self.types[operands[0]]
            sizes = type.shape if isinstance(type, DeclaredType) else ()
            dynamic = [axis for axis, size in enumerate(sizes or ()) if size is None]
            attributes["known_nonexpanding_dimensions"] = dynamic
        return operation.name, attributes

    def _unique(self, name: str) -> str:
        candidate = name.replace(":", "_")
        while (count := self._name_counts[candidate]) > 0:
            self._name_counts[candidate] += 1
            candidate = f"{candidate}#{count + 1}"
        self._name_counts[candidate] = 1
        return candidate


def _named(values: Sequence[int], names: dict[int, str]) -> list[str]:
    try:
        return [names[value] for value in values]
    except KeyError:
        raise Refusal("it reads a value before defining it", DAMAGED_HINT) from None
