"""Disjoint sets."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Groups(Generic[T]):
    """An item that was never joined is a group by itself."""

    def __init__(self) -> None:
        self._members: dict[T, list[T]] = {}

    def join(self, items: Sequence[T]) -> None:
        groups = {id(group): group for group in map(self.members, items)}.values()
        largest, *others = sorted(groups, key=len, reverse=True)
        for group in others:
            largest += group
            self._members.update(dict.fromkeys(group, largest))

    def members(self, item: T) -> list[T]:
        return self._members.setdefault(item, [item])

    def leader(self, item: T) -> T:
        return self.members(item)[0]
