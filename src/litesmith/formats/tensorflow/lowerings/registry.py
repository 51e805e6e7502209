"""The table of TensorFlow's lowerings."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from litesmith.formats.lowering_table import LoweringTable

ListLowering = TypeVar("ListLowering", bound=Callable[..., object])

LOWERINGS = LoweringTable()
LIST_OPERANDS: dict[str, tuple[int, ...]] = {}
lowers = LOWERINGS.add
lower_directly = LOWERINGS.add_directly


def lowers_lists(*names: str) -> Callable[[ListLowering], ListLowering]:
    """For an operator that takes or gives a TensorList. Its annotations say which operands are."""

    def register(lowering: ListLowering) -> ListLowering:
        kinds = [kind for name, kind in lowering.__annotations__.items() if name != "return"]
        LOWERINGS.update(dict.fromkeys(names, lowering))
        places = tuple(i for i, kind in enumerate(kinds[1:]) if kind == "TensorList")
        LIST_OPERANDS.update(dict.fromkeys(names, places))
        return lowering

    return register
