"""Finds the loops and conditionals in TensorFlow 1's Switch and Merge nodes.

Each becomes one While or If node with regions, as TensorFlow 2 would have written it. Whatever does
not have the usual form stays as it is, and is refused only if an output needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from litesmith.formats.tensorflow.graph.node_graph import ARGUMENT, MAX_REGION_DEPTH, NodeGraph
from litesmith.formats.tensorflow.graph.nodes import Node, Output, Region
from litesmith.formats.tensorflow.graph.reachability import writes_state
from litesmith.formats.tensorflow.graph.scopes import (
    TOP,
    Branch,
    Scope,
    control_op,
    edge_scope,
    has_merges,
    predicate_of,
    scopes_of,
)
from litesmith.formats.tensorflow.storage.schema import NodeDef


def recover_control_flow(graph: NodeGraph) -> set[Node]:
    """Rewrite the graph's loops and conditionals, and return the nodes that now lie in regions."""
    if not has_merges(graph.nodes.values()):
        return set()
    return _Recovery(graph).inside


class _Recovery:
    def __init__(self, graph: NodeGraph) -> None:
        self._graph = graph
        order = graph.sorted_from(graph.nodes.values())
        self._scopes = scopes_of(order)
        self.inside: set[Node] = set()
        self._switched: dict[Output, frozenset[Branch]] = {}  # of switches that are now identities
        loops: dict[tuple[str, ...], list[Node]] = {}
        conditionals: dict[tuple[Scope, Output], list[Node]] = {}
        for node in order:
            if control_op(node) == "Exit" and node.inputs:
                loops.setdefault(self._scope(node.inputs[0][0]).frames, []).append(node)
            elif control_op(node) and self._scope(node).frames and not self._predicate(node):
                loops.setdefault(self._scope(node).frames, []).append(node)
            if predicate := self._predicate(node):
                conditionals.setdefault((self._scope(node), predicate), []).append(node)
        jobs: list[tuple[int, Node, Callable[[], None]]] = [
            (_depth(self._scope(nodes[0])), nodes[0], partial(self._loop, frames, nodes))
            for frames, nodes in loops.items()
        ]
        for (scope, predicate), merges in conditionals.items():
            jobs.append(
                (_depth(scope) + 1, merges[0], partial(self._conditionals, predicate, merges))
            )
        for depth, node, job in sorted(jobs, key=lambda job: -job[0]):  # the innermost first
            if depth > 2 * MAX_REGION_DEPTH:
                raise node.failure(f"it is nested more than {MAX_REGION_DEPTH} deep", "flatten it")
            job()

    def _scope(self, node: Node) -> Scope:
        return self._scopes.get(node, TOP)

    def _predicate(self, merge: Node) -> Output | None:
        """Return what decides between the inputs, if this is a conditional's Merge."""
        if control_op(merge) != "Merge" or len(merge.inputs) != 2:
            return None
        a, b = (edge_scope(self._scopes, edge).branches for edge in merge.inputs)
        only_a = [predicate for predicate, _ in a - b]
        only_b = [predicate for predicate, _ in b - a]
        return only_a[0] if len(only_a) == 1 and only_a == only_b else None

    def _loop(self, frames: tuple[str, ...], members: list[Node]) -> None:
        roles: dict[str, list[Node]] = {}
        for node in members:
            roles.setdefault(control_op(node), []).append(node)
        merges = roles.get("Merge", [])
        tests = roles.get("LoopCond", [])
        # Each value of the loop has a Merge, which reads an Enter and a NextIteration.
        merged = [{control_op(node): node for node, _ in merge.inputs} for merge in merges]
        are_whole = all(sources.keys() == {"Enter", "NextIteration"} for sources in merged)
        if len(tests) != 1 or not merges or not are_whole:
            return
        enters = [sources["Enter"] for sources in merged]
        switches = [s for s in roles.get("Switch", []) if s.inputs[1:] == [(tests[0], 0)]]
        slots = {merge: index for index, merge in enumerate(merges)}
        exits = {node: _source(node) for node in roles.get("Exit", [])}
        if not all(switch in switches and _source(switch) in slots for switch in exits.values()):
            return
        initial_values = [enter.inputs[0] for enter in enters]
        entry = enters[0]
        owner = self._new_owner("While", entry, self._scope(entry)._replace(frames=frames[:-1]))
        owner.controls = [control for enter in enters for control in enter.controls]
        for merge in merges:
            merge.op = ARGUMENT
            merge.inputs = []
            merge.controls = []
        for node in (*tests, *roles.get("NextIteration", []), *roles.get("Enter", [])):
            node.op = "IdentityN"
        for node, switch in exits.items():
            node.op = "IdentityN"
            node.inputs = [(owner, slots[_source(switch)])]
        for switch in switches:
            switch.op = "IdentityN"
            switch.inputs = switch.inputs[:1] * 2  # both outputs pass the data on
        arguments: list[Output] = [(merge, 0) for merge in merges]

        def is_inside(node: Node) -> bool:
            return self._scope(node).frames[: len(frames)] == frames

        owner.inputs = initial_values
        next_values = [(sources["NextIteration"], 0) for sources in merged]
        self._add_region(owner, arguments, [(tests[0], 0)], is_inside)
        self._add_region(owner, arguments, next_values, is_inside)
        self.inside.update(node for node in members if node not in exits)

    def _conditionals(self, predicate: Output, merges: list[Node]) -> None:
        """Make one If of each group of merges whose branches share nodes."""
        groups: dict[Node, list[Node]] = {}
        for merge in merges:
            group = [merge]
            for node in self._walk(merge.inputs, partial(self._is_under, predicate, None)):
                other = groups.setdefault(node, group)
                if other[0] is not group[0]:
                    other += group
                    for key in [key for key, value in groups.items() if value is group]:
                        groups[key] = other
                    group = other
            groups[merge] = group
        for group in {id(groups[merge]): groups[merge] for merge in merges}.values():
            self._conditional(predicate, group)

    def _conditional(self, predicate: Output, merges: list[Node]) -> None:
        owner = self._new_owner("If", merges[0], self._scope(merges[0]))
        owner.inputs = [predicate]
        sides = [[self._side(predicate, edge) for edge in merge.inputs] for merge in merges]
        for side in (1, 0):  # the true branch first
            results = [m.inputs[taken.index(side)] for m, taken in zip(merges, sides, strict=True)]
            self._add_region(
                owner, [], results, partial(self._enters_branch, predicate, side, owner)
            )
        for index, merge in enumerate(merges):
            merge.op = "IdentityN"
            merge.inputs = [(owner, index)]

    def _side(self, predicate: Output, edge: Output) -> int:
        branches = self._switched.get(edge) or edge_scope(self._scopes, edge).branches
        return int((predicate, 1) in branches)

    def _is_under(self, predicate: Output, side: int | None, node: Node) -> bool:
        branches: frozenset[Branch] = self._scope(node).branches
        return any((predicate, each) in branches for each in ((0, 1) if side is None else (side,)))

    def _enters_branch(self, predicate: Output, side: int, owner: Node, node: Node) -> bool:
        """Return whether a node is in this branch. A Switch into it is, and becomes an identity."""
        if (
            control_op(node) == "Switch"
            and len(node.inputs) == 2
            and predicate_of(node) == predicate
        ):
            for index in (0, 1):
                self._switched[node, index] = frozenset([(predicate, index)])
            owner.inputs[0] = node.inputs[1]  # the user may feed an identity on the way
            node.op = "IdentityN"
            node.inputs = node.inputs[:1] * 2  # both outputs pass the data on
        is_opened = (predicate, side) in self._switched.get((node, side), ())
        return is_opened or self._is_under(predicate, side, node)

    def _new_owner(self, op: str, beside: Node, scope: Scope) -> Node:
        owner = Node(
            NodeDef(name=beside.name.rpartition("/")[0] or beside.name, op=op),
            beside.context,
            beside.caller,
        )
        self._scopes[owner] = scope
        return owner

    def _add_region(
        self,
        owner: Node,
        arguments: list[Output],
        results: list[Output],
        is_inside: Callable[[Node], bool],
    ) -> None:
        """Give the owner a region, and the edges by which that region's nodes reach outside."""
        nodes = self._walk(results, is_inside)
        edges = [*results, *(edge for node in nodes for edge in node.inputs)]
        owner.inputs += [edge for edge in dict.fromkeys(edges) if edge[0] not in nodes]
        for node in nodes:
            owner.controls += [control for control in node.controls if control not in nodes]
            node.controls = [control for control in node.controls if control in nodes]
        writers = [node for node in nodes if writes_state(self._graph, node)]
        owner.regions.append(Region(arguments, results, writers))
        self.inside.update(nodes)

    def _walk(self, roots: Iterable[Output], is_inside: Callable[[Node], bool]) -> dict[Node, None]:
        """Return the nodes that the roots depend on, as far as they are inside."""
        found: dict[Node, None] = {}
        pending = [node for node, _ in roots]
        while pending:
            node = pending.pop()
            if node not in found and is_inside(node):
                found[node] = None
                pending += [*(source for source, _ in node.inputs), *node.controls]
        return found


def _source(node: Node) -> Node:
    return node.inputs[0][0]


def _depth(scope: Scope) -> int:
    return len(scope.frames) + len(scope.branches)
