"""Variables to constants."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.diagnostics.errors import ConversionError, Refusal, require
from litesmith.diagnostics.notices import warn
from litesmith.formats.tensorflow.graph.facts import changes_state
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.importing.variables import VARIABLES
from litesmith.formats.tensorflow.storage.files import MAX_MESSAGE_BYTES
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.draft import Draft
from litesmith.formats.tensorflow.transforms.handles import WRITTEN, WRITTEN_HINT, HandleRemover
from litesmith.formats.tensorflow.transforms.node_defs import become_constant
from litesmith.formats.tensorflow.transforms.output import TOO_LARGE
from litesmith.formats.tensorflow.transforms.pruning import needed_names


def freeze(draft: Draft) -> None:
    """Turn the variables that the outputs read into constants, and drop their savers."""
    needed = needed_names(draft)
    names = [name for name in draft.nodes if name in needed and draft.nodes[name].op in VARIABLES]
    if draft.source.checkpoint is None:
        if names:
            warn(f"a GraphDef holds no values for variables such as '{names[0]}': they stay")
        return
    fed = draft.fed
    variables = [
        Node(draft.nodes[name], draft.original.origin) for name in names if name not in fed
    ]
    values = [_value(draft, variable) for variable in variables]
    require(sum(x.size * x.dtype.itemsize for x in values) <= MAX_MESSAGE_BYTES, *TOO_LARGE)
    _drop_other_users(draft, needed)
    readers = draft.readers()
    handles = {}
    for variable, value in zip(variables, values, strict=True):
        if variable.op == "VarHandleOp":
            handles[variable.name] = variable["dtype"]
        else:
            _read_by_value(draft, variable.name, readers)
        become_constant(variable.proto, value.array)
    for node in HandleRemover(draft).rewrite(list(draft.nodes.values()), handles).added:
        draft.nodes[node.name] = node


def _value(draft: Draft, variable: Node) -> Any:
    try:
        return draft.variables.value(variable)
    except Refusal as refusal:
        raise ConversionError([refusal.at(variable.location)]) from None


def _drop_other_users(draft: Draft, needed: set[str]) -> None:
    """Initializers, savers and optimizers would be left assigning to constants."""
    readers = draft.readers()
    pending = [name for name, node in draft.nodes.items() if node.op in VARIABLES]
    for name in set(pending) - needed - draft.fed:
        del draft.nodes[name]
    sources: list[str] = []
    while pending:
        for node in readers[pending.pop()]:
            if node.name not in needed and draft.nodes.pop(node.name, None) is not None:
                pending.append(node.name)
                sources += map(edges.node_name, node.input)
    for node in draft.nodes.values():
        edges.retarget_colocation(node, lambda name: name if name in draft.nodes else None)
    draft.sweep(sources)


def _read_by_value(draft: Draft, name: str, readers: dict[str, list[Any]]) -> None:
    """Make the readers of a reference variable take a plain tensor."""
    pending = [name]
    while pending:
        source = pending.pop()
        for node in readers[source]:
            if source not in map(edges.node_name, edges.data_inputs(node)[:1]):
                continue
            if node.op.startswith("Ref"):
                node.op = node.op.removeprefix("Ref")
                pending.append(node.name)
            elif node.op == "IsVariableInitialized":
                become_constant(node, np.array(True))
            elif changes_state(node.op):
                raise Node(node, draft.original.origin).failure(WRITTEN, WRITTEN_HINT)
