"""An If of which a file can hold only one branch.

Its branches may differ in rank, as where PyTorch squeezes an axis of a dynamic size, or one of them
may not fit the inputs' shapes. The file then assumes the other, and fails where that is wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import Misfit, Refusal
from litesmith.ir import Value, constant
from litesmith.ir.types import BOOL, INT32, STRING
from litesmith.ops.regions import conditional

Branch = Callable[[], list[Value]]
_NAMES = {True: "then", False: "else"}
_CONSEQUENCE = "LiteRT stops with 'gather index out of bounds' where the model would take the other"


@dataclass
class Branches:
    """Builds a model's conditionals, and keeps what it has assumed, by each one's name."""

    failures: dict[Hashable, tuple[Any, Refusal]]  # the importer's
    prefers_fewer_axes: bool = True
    by_rank: dict[str, str] = field(default_factory=dict)
    by_fit: dict[str, str] = field(default_factory=dict)

    def build(self, name: str, choice: Value, then: Branch, otherwise: Branch) -> list[Value]:
        branches = {True: then, False: otherwise}
        ranks: dict[bool, list[int]] = {}

        def traced(side: bool) -> list[Value]:
            results = branches[side]()
            ranks[side] = [x.rank for x in results]
            return results

        earlier = len(self.failures)
        try:
            return conditional(choice, lambda: traced(True), lambda: traced(False))
        except Refusal:
            failed = dict(list(self.failures.items())[earlier:])
            is_misfit = failed and all(isinstance(x, Misfit) for _, x in failed.values())
            if not is_misfit and (len(ranks) < 2 or ranks[True] == ranks[False]):
                raise
        if is_misfit:
            side = True in ranks  # the first branch is traced first
        else:
            side = (ranks[True] < ranks[False]) == self.prefers_fewer_axes
        results = branches[side]()
        start = f"'{name}' keeps only its {_NAMES[side]} branch, since"
        if is_misfit:
            (_, cause), *_ = (self.failures.pop(key) for key in failed)
            self.by_fit[name] = f"{start} in the other {cause.message}; {_CONSEQUENCE}"
        else:
            size = "is 1" if self.prefers_fewer_axes else "is not 1"
            self.by_rank[name] = (
                f"{start} the two differ in rank, which for a squeeze assumes that the size "
                f"{size}; {_CONSEQUENCE}, and --shape settles that"
            )
        return _checked(results, ops.not_equal(ops.reshape(choice, []), constant(side)))


def _checked(results: list[Value], is_wrong: Value) -> list[Value]:
    """LiteRT has no assertion, but a gather checks its index. Its zero is added to the results."""
    zero = ops.Gather()(constant([0, 1], INT32), ops.cast(is_wrong, INT32) * 2)

    def with_zero(x: Value) -> Value:
        return x | (zero > 0) if x.dtype == BOOL else x + ops.cast(zero, x.dtype)

    numbers = [x for x in results if x.dtype != STRING]
    chosen = [x for x in numbers if x.known is None] or numbers  # known sizes should stay known
    return [with_zero(x) if any(x is each for each in chosen) else x for x in results]
