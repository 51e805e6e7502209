"""Sorts the nodes of a source graph so that each comes after those that it reads."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

NodeT = TypeVar("NodeT", bound=Hashable)


def in_dependency_order(
    roots: Iterable[NodeT],
    sources_of: Callable[[NodeT], Iterable[NodeT]],
    on_cycle: Callable[[NodeT, NodeT], None],
) -> list[NodeT]:
    """Return the roots and all that they depend on, each after its sources, and nothing else.

    `sources_of` is called once for each node, when it is first reached. `on_cycle` gets a node and
    the source that closes a cycle. It should raise; if it returns, that edge is ignored.
    """
    order: list[NodeT] = []
    is_finished: dict[NodeT, bool] = {}
    for root in roots:
        if root in is_finished:
            continue
        is_finished[root] = False
        # A depth-first search with a stack of its own, since graphs are deeper than Python's.
        stack: list[tuple[NodeT, Iterator[NodeT]]] = [(root, iter(sources_of(root)))]
        while stack:
            node, sources = stack[-1]
            for source in sources:
                if source not in is_finished:
                    is_finished[source] = False
                    stack.append((source, iter(sources_of(source))))
                    break
                if not is_finished[source]:
                    on_cycle(node, source)
            else:
                stack.pop()
                is_finished[node] = True
                order.append(node)
    return order
