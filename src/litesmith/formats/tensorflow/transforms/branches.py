"""Replaces conditionals whose predicate is constant with the branch that they take."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.diagnostics.notices import warn
from litesmith.formats.tensorflow.graph.node_graph import split_tensor_name
from litesmith.formats.tensorflow.graph.scopes import control_op
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.inlining import inline
from litesmith.formats.tensorflow.transforms.node_defs import change_operator, new_constant
from litesmith.formats.tensorflow.transforms.static_analysis import StaticAnalysis

_FUNCTIONAL = ("If", "StatelessIf", "Case", "StatelessCase")


def resolve_branches(editor: GraphEditor) -> None:
    """Resolve conditionals in rounds, since one may make the predicate of another constant."""
    while any(node.op in (*_FUNCTIONAL, "Switch", "RefSwitch") for node in editor.nodes.values()):
        analysis = StaticAnalysis.of(editor)
        if not (_resolve_functional(editor, analysis) or _resolve_switches(editor, analysis)):
            return
        warn_of_defaults(editor)


def warn_of_defaults(editor: GraphEditor) -> None:
    for name, node in editor.nodes.items():
        if node.op == "PlaceholderWithDefault" and name not in editor.fed:
            warn(f"'{name}' is taken at its default value; name it in --inputs to keep it open")


def _resolve_functional(editor: GraphEditor, analysis: StaticAnalysis) -> bool:
    """Inline the taken branch of each If and Case. Return whether there was any."""
    calls = set()
    predicates = []
    for node in editor.nodes.values():
        data = edges.data_inputs(node)
        choice = analysis.array(data[0]) if node.op in _FUNCTIONAL and data else None
        if choice is None or choice.ndim:
            continue
        if node.op.endswith("If"):
            branch = node.attr["then_branch" if choice else "else_branch"].func
        else:
            branches = node.attr["branches"].list.func
            branch = branches[int(choice) if 0 <= choice < len(branches) else -1]
        node.attr["f"].func.CopyFrom(branch)
        node.attr.pop("_lower_using_switch_merge", None)
        change_operator(node, "StatefulPartitionedCall", data[1:])
        calls.add(node.name)
        predicates.append(edges.node_name(data[0]))
    if calls:
        inline(editor, only=calls)
        editor.remove_unused(predicates)
    return bool(calls)


def _resolve_switches(editor: GraphEditor, analysis: StaticAnalysis) -> bool:
    """Remove the untaken side of each Switch. Return whether the graph changed."""
    taken: dict[str, int] = {}
    dead: set[str] = set()
    order = editor.ordered()

    def is_dead(edge: str) -> bool:
        name, index = split_tensor_name(edge.removeprefix("^"))
        return name in dead or (not edge.startswith("^") and taken.get(name, index) != index)

    for node in order:
        role = control_op(node)
        data = edges.data_inputs(node.proto)
        if role == "Merge":
            entering = [
                e for e in data if not editor.nodes[edges.node_name(e)].op.endswith("NextIteration")
            ]
            if all(map(is_dead, entering)):
                dead.add(node.name)
        elif any(map(is_dead, node.proto.input)):
            dead.add(node.name)
        elif role == "Switch" and node.name not in editor.fed and len(data) == 2:
            if (predicate := analysis.array(data[1])) is not None and predicate.size == 1:
                taken[node.name] = int(predicate.item())
    boundary = [*editor.inputs.values(), *editor.outputs.values()]
    # An input or output keeps its name, which a Switch's second output could not.
    if not taken or any(is_dead(each) or taken.get(edges.node_name(each)) for each in boundary):
        return False
    maybe_unused = [
        edges.node_name(edge) for name in (*dead, *taken) for edge in editor.nodes[name].input
    ]
    for name in dead:
        del editor.nodes[name]
    moved = {f"{name}:1": name for name in taken}
    for node in order:
        if node.name in taken:
            _change_to_identity(node.proto, edges.data_inputs(node.proto)[0])
        elif control_op(node) == "Merge" and node.name not in dead:
            data = edges.data_inputs(node.proto)
            live = [index for index, edge in enumerate(data) if not is_dead(edge)]
            edges.set_inputs(
                node.proto, data, (e for e in edges.control_inputs(node.proto) if not is_dead(e))
            )
            if len(live) == 1 and len(data) > 1:
                _change_to_identity(node.proto, data[live[0]])
                index = new_constant(
                    f"{node.name}/value_index", np.array(live[0], np.int32), node.proto
                )
                index.input.append(f"^{node.name}")
                moved[f"{node.name}:1"] = editor.add(index)
                maybe_unused.append(index.name)
            elif len(live) < len(data):
                edges.set_inputs(
                    node.proto, (data[i] for i in live), edges.control_inputs(node.proto)
                )
                node.proto.attr["N"].i = len(live)
    editor.rewire(moved)
    editor.outputs.update(
        {key: moved[tensor] for key, tensor in editor.outputs.items() if tensor in moved}
    )
    for proto in editor.nodes.values():
        edges.retarget_colocation(proto, lambda name: None if name in dead else name)
    editor.remove_unused(maybe_unused)
    return True


def _change_to_identity(node: Any, source: str) -> None:
    change_operator(node, "RefIdentity" if node.op.startswith("Ref") else "Identity", [source])
