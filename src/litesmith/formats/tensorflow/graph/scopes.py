"""Where each node lies in TensorFlow 1 control flow: in which loops, and under which branches."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import dropwhile
from typing import NamedTuple

from litesmith.formats.tensorflow.graph.nodes import Node, Output

CONTROL_OPS = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")

Branch = tuple[Output, int]  # a predicate, and which output of a Switch on it is taken


class Scope(NamedTuple):
    frames: tuple[str, ...] = ()  # loops, outermost first
    branches: frozenset[Branch] = frozenset()


TOP = Scope()


def control_op(node: Node) -> str:
    """Return which of `CONTROL_OPS` the node is, or an empty string."""
    op = node.op.removeprefix("Ref")
    return op if op in CONTROL_OPS else ""


def has_merges(nodes: Iterable[Node]) -> bool:
    """Without a Merge, there are none of TensorFlow 1's loops or conditionals."""
    return any(node.op in ("Merge", "RefMerge") for node in nodes)


def scopes_of(order: Iterable[Node]) -> dict[Node, Scope]:
    """Return the scope of each node that is not at the top. `order` has inputs first."""
    scopes: dict[Node, Scope] = {}
    for node in dropwhile(lambda node: not control_op(node), order):
        role = control_op(node)
        edges = [edge for edge in node.inputs if control_op(edge[0]) != "NextIteration"]
        around = [edge_scope(scopes, edge) for edge in edges]
        if role == "Merge" and around:
            frames = around[0].frames
            branches = frozenset.intersection(*(s.branches for s in around))
        else:
            around += [scopes.get(control, TOP) for control in node.controls]
            frames = max((scope.frames for scope in around), key=len, default=())
            branches = frozenset().union(*(scope.branches for scope in around))
        if role == "Enter":
            frames += (node["frame_name"],)
        elif role == "Exit":
            outer = frames[:-1]
            # The branches on predicates that are computed inside the loop end with it.
            branches = frozenset(
                ((predicate, index), side)
                for (predicate, index), side in branches
                if len(scopes.get(predicate, TOP).frames) <= len(outer)
            )
            frames = outer
        if frames or branches:
            scopes[node] = Scope(frames, branches)
    return scopes


def predicate_of(switch: Node) -> Output:
    """Return a Switch's predicate, behind the identities that differ from switch to switch."""
    node, index = switch.inputs[1]
    while node.op == "Identity" and node.inputs:
        node, index = node.inputs[0]
    return node, index


def edge_scope(scopes: dict[Node, Scope], edge: Output) -> Scope:
    node, index = edge
    scope = scopes.get(node, TOP)
    if control_op(node) == "Switch" and len(node.inputs) == 2:
        return Scope(scope.frames, scope.branches | {(predicate_of(node), index)})
    return scope
