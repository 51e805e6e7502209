"""Passes that change the names or the order of nodes."""

from __future__ import annotations

import itertools
import re
import string
from collections.abc import Iterator

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.tensorflow.graph.facts import facts_of
from litesmith.formats.tensorflow.graph.node_graph import split_tensor_name
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.signatures import PLACEHOLDERS
from litesmith.formats.tensorflow.storage.schema import NodeDef
from litesmith.formats.tensorflow.storage.tensors import dtype_number
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.draft import Draft
from litesmith.formats.tensorflow.transforms.node_defs import become

_NODE_NAME = re.compile(r"[A-Za-z0-9.][\w./>-]*", re.ASCII)


def sort_nodes(draft: Draft) -> None:
    """Put each top-level node after its inputs."""
    draft.nodes = {node.name: node.proto for node in draft.ordered()}


def compress_names(draft: Draft) -> None:
    """Give short names to the top-level nodes, except inputs, outputs and stateful ones."""
    kept = draft.protected() | {
        name for name, node in draft.nodes.items() if _goes_by_name(node.op)
    }
    short = (name for name in _short_names() if name not in kept)
    _rename(draft, {name: next(short) for name in draft.nodes if name not in kept})


def _goes_by_name(op: str) -> bool:
    """A placeholder is fed by its name, and a variable or a table is found by it."""
    facts = facts_of(op)
    return facts is None or facts.is_stateful or "Placeholder" in op


def _short_names() -> Iterator[str]:
    for length in itertools.count(1):
        for letters in itertools.product(string.ascii_letters + string.digits, repeat=length):
            yield "".join(letters)


def _rename(draft: Draft, names: dict[str, str]) -> None:
    draft.rename(names)
    for name, node in draft.nodes.items():
        node.name = names.get(name, name)
    draft.nodes = {node.name: node for node in draft.nodes.values()}


def name_signature(draft: Draft) -> None:
    """Add nodes named after a signature's inputs and outputs. The old names work too."""
    protected = draft.protected()
    for ends in (draft.inputs, draft.outputs):
        for key, tensor in ends.items():
            name, index = split_tensor_name(tensor)
            if (
                key in protected
                or key == name
                or name not in draft.nodes
                or not _NODE_NAME.fullmatch(key)
            ):
                continue
            node = draft.nodes[name]
            if (ends is draft.inputs and node.op not in PLACEHOLDERS) or not _is_signature_key(
                draft, key
            ):
                continue
            try:
                dtype = dtype_number(Node(node, draft.original.origin).output_dtype(index))
            except Refusal:
                continue
            if key in draft.nodes:
                if _goes_by_name(draft.nodes[key].op):
                    continue
                _rename(draft, {key: draft.free_name(key)})
            alias = NodeDef()
            if ends is draft.inputs:
                alias.CopyFrom(node)
                become(node, "Identity", [key], T=dtype)
                draft.nodes = {key: alias, **draft.nodes}
            else:
                become(alias, "Identity", [edges.canonical(tensor)], T=dtype)
                draft.nodes[key] = alias
            alias.name = ends[key] = key
            protected.add(key)


def _is_signature_key(draft: Draft, key: str) -> bool:
    declared = draft.source.meta_graph.signature_def.values() if draft.source.meta_graph else ()
    return any(key in signature.inputs or key in signature.outputs for signature in declared)
