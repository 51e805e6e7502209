"""The operator that stands for whatever we do not understand."""

from __future__ import annotations

from dataclasses import field

from litesmith.ir import Graph, Op, Type, Value


class Opaque(Op):
    """A custom or unsupported operator. It is never folded, merged or rewritten."""

    kind: str
    types: tuple[Type, ...] = field(compare=False)
    custom_options: bytes | None = field(default=None, repr=False)  # set if it is to be written
    # A graph with the same shapes and cost, where one is known.
    shape_graph: Graph | None = field(default=None, repr=False, compare=False)
    is_pure = False
    is_opaque = True

    def infer(self, *_: Value) -> list[Type]:
        return list(self.types)
