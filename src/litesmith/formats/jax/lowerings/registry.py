"""The table of lowerings.

A lowering takes the operands by position and the attributes as keyword parameters. One named `node`
gets the `Call`. Narrow floats have been widened to float32, as XLA too may do.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from litesmith import ops
from litesmith.formats.jax.lowerings.spreads import Item, wide_dtype
from litesmith.formats.jax.nodes import Region
from litesmith.formats.lowering_table import LoweringT, LoweringTable
from litesmith.formats.named_graph import DeclaredType
from litesmith.ir import DType, Value
from litesmith.ir.types import static

LOWERINGS = LoweringTable()
ELEMENTWISE: set[str] = set()  # their operands may be of any shapes that broadcast
LAZY: set[str] = set()  # they take a `Spread` as it is

# Hints for a compiler, and requests for less accuracy than float32 has.
HARMLESS = """algorithm indices_are_sorted is_stable known_expanding_dimensions precision_config
result_accuracy unique_indices""".split()


class Call(NamedTuple):
    types: Sequence[DeclaredType]  # of the results
    operand_types: Sequence[DeclaredType]
    regions: Sequence[Region]
    lower_region: Callable[[Region, Sequence[Item], bool], list[Value]]

    @property
    def dtype(self) -> DType:
        """That in which the first result is computed."""
        return wide_dtype(self.types[0].dtype)

    @property
    def shape(self) -> list[int]:
        """That of the first result, for an operation that has no dynamic sizes."""
        return [static(size) for size in self.types[0].shape or ()]  # type: ignore[arg-type]

    @property
    def is_empty(self) -> bool:
        """Whether the first result has fixed sizes and no elements."""
        shape = self.types[0].shape or ()
        return 0 in shape and None not in shape

    def promoted(self, operands: Sequence[Value]) -> list[Value]:
        """Cast one operand for each result, since a region may combine them in a wider type."""
        pairs = zip(operands, self.types, strict=True)
        return [ops.cast(x, wide_dtype(type.dtype)) for x, type in pairs]

    def run(self, index: int, arguments: Sequence[Item] = ()) -> list[Value]:
        """Lower a region: a branch, or a loop's condition or body."""
        return self.lower_region(self.regions[index], arguments, False)

    def map(self, index: int, arguments: Sequence[Item]) -> list[Value]:
        """Apply a region that takes scalars to each element of whole tensors."""
        return self.lower_region(self.regions[index], arguments, True)


def _qualified(names: Sequence[str]) -> list[str]:
    return [name if "." in name else f"stablehlo.{name}" for name in names]


def lowers(*names: str, is_lazy: bool = False) -> Callable[[LoweringT], LoweringT]:
    """A name without a dialect is StableHLO's."""
    if is_lazy:
        LAZY.update(_qualified(names))
    return LOWERINGS.add(*_qualified(names))


def lowers_elementwise(*names: str) -> Callable[[LoweringT], LoweringT]:
    ELEMENTWISE.update(_qualified(names))
    return lowers(*names)


lowers_custom_call = LOWERINGS.add
