"""Gives blocks of memory offsets at which no two overlap while both are needed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from litesmith.program.lifetimes import Lifetime

MAX_ROUNDS = 150
MAX_PLACEMENTS = 12_000  # in all rounds of one search, so that a large graph gets few rounds


def extent(lifetimes: Sequence[Lifetime], offsets: Mapping[int, int]) -> int:
    return max((offset + lifetimes[index].size for index, offset in offsets.items()), default=0)


def as_the_runtime_places(
    lifetimes: Sequence[Lifetime], fixed: Mapping[int, int] = {}
) -> dict[int, int]:
    """Around the `fixed` ones, LiteRT Micro puts the largest first, and of equals the last."""
    rest = (index for index in range(len(lifetimes)) if index not in fixed)
    order = sorted(rest, key=lambda index: (-lifetimes[index].size, -index))
    return _placed(lifetimes, order, fixed=fixed)


def tightly_placed(lifetimes: Sequence[Lifetime], bound: int) -> dict[int, int]:
    """The best of several placements. The search ends at `bound`, below which there is none."""
    best: dict[int, int] = {}
    for offsets in _attempts(lifetimes, bound):
        if not best or extent(lifetimes, offsets) < extent(lifetimes, best):
            best = offsets
        if extent(lifetimes, best) <= bound:
            break
    return best


def _attempts(lifetimes: Sequence[Lifetime], bound: int) -> Iterator[dict[int, int]]:
    """Each round begins with the blocks that ended above the bound in the round before."""
    indices = range(len(lifetimes))
    by_time = sorted(indices, key=lambda i: (lifetimes[i].first, -lifetimes[i].last))
    by_size = sorted(indices, key=lambda i: -lifetimes[i].size)
    by_length = sorted(by_size, key=lambda i: lifetimes[i].first - lifetimes[i].last)
    # In the order of time, and from both ends of the memory, a chain reaches its bound.
    searches = [(by_time, bound), (by_size, bound), (by_size, 0), (by_length, 0)]
    rounds = min(MAX_ROUNDS, MAX_PLACEMENTS // max(len(lifetimes) * len(searches), 1))
    for _ in range(1 + rounds):
        for order, top in searches:
            offsets = _placed(lifetimes, order, top)
            yield offsets
            order.sort(key=lambda i: offsets[i] + lifetimes[i].size <= bound)


def _placed(
    lifetimes: Sequence[Lifetime], order: Iterable[int], top: int = 0, fixed: Mapping[int, int] = {}
) -> dict[int, int]:
    """A block goes to offset 0, or else right under `top`, or else into the lowest gap."""
    memory = _Memory(max((each.last for each in lifetimes), default=0) + 1)
    offsets = dict(fixed)
    for index, offset in fixed.items():
        memory.take(lifetimes[index], offset)
    for index in order:
        block = lifetimes[index]
        taken = memory.taken_during(block)
        offset = _lowest_gap(taken, block.size, 0)
        highest = top - block.size
        if 0 < offset < highest and _lowest_gap(taken, block.size, highest) == highest:
            offset = highest
        memory.take(block, offset)
        offsets[index] = offset
    return offsets


class _Memory:
    """A segment tree over the steps, so that no block is compared with every other.

    A set of address ranges is a sorted list of their starts and ends. Ranges that touch are joined.
    """

    def __init__(self, steps: int) -> None:
        self._leaves = 1 << steps.bit_length()
        self._throughout: dict[int, list[int]] = defaultdict(list)  # all of a node's steps
        self._sometime: dict[int, list[int]] = defaultdict(list)  # from one of a node's steps on

    def take(self, block: Lifetime, offset: int) -> None:
        for node in self._covering(block):
            _add_range(self._throughout[node], offset, offset + block.size)
        for node in self._above(block.first):
            _add_range(self._sometime[node], offset, offset + block.size)

    def taken_during(self, block: Lifetime) -> list[list[int]]:
        """Another block is either in use at this one's first step, or begins during its life."""
        in_use = (self._throughout.get(node) for node in self._above(block.first))
        beginning = (self._sometime.get(node) for node in self._covering(block))
        return [ranges for ranges in (*in_use, *beginning) if ranges]

    def _above(self, step: int) -> list[int]:
        leaf = self._leaves + step
        return [leaf >> level for level in range(leaf.bit_length())]

    def _covering(self, block: Lifetime) -> Iterator[int]:
        """The fewest nodes whose steps are just the block's."""
        low = self._leaves + block.first
        high = self._leaves + block.last + 1
        while low < high:
            if low % 2:
                yield low
            if high % 2:
                yield high - 1
            low = (low + 1) // 2
            high //= 2


def _add_range(edges: list[int], start: int, end: int) -> None:
    left = bisect_left(edges, start)
    right = bisect_right(edges, end)
    # At an odd position, an edge lies in a range that is there already.
    edges[left:right] = ([] if left % 2 else [start]) + ([] if right % 2 else [end])


def _lowest_gap(taken: Sequence[list[int]], size: int, offset: int) -> int:
    """The lowest offset, from this one on, at which `size` bytes are in none of the ranges."""
    has_moved = True
    while has_moved:
        has_moved = False
        for edges in taken:
            start = bisect_right(edges, offset) // 2 * 2  # of the first range that ends above
            if start < len(edges) and edges[start] < offset + size:
                offset = edges[start + 1]
                has_moved = True
    return offset
