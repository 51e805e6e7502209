"""The definitions of TensorFlow's operators, since models leave out defaults and output names.

The table is made by scripts/generate_tensorflow_op_defs.py.
"""

from __future__ import annotations

import json
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.formats.tensorflow.storage.schema import AttrValue

# Operators that take a variable or a table and leave it as it is.
_READERS = {
    *("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"),
    *("VarIsInitializedOp", "IsVariableInitialized", "DisableCopyOnRead"),
    *("LookupTableFind", "LookupTableFindV2", "LookupTableSize", "LookupTableSizeV2"),
    *("RefIdentity", "RefSwitch", "RefEnter"),
}


class Argument(NamedTuple):
    name: str
    type: int | str  # a DataType, or the attribute that holds one or a list of them
    count_attribute: str
    is_list: bool  # of tensors whose types its attribute lists


class OpDef(NamedTuple):
    inputs: list[Argument]
    outputs: list[Argument]
    fields: dict[str, str]  # which field of AttrValue each attribute uses; * marks a list
    defaults: dict[str, Any]
    is_stateful: bool
    input_count: int | None  # if no attribute decides it
    takes_state: bool  # has a reference or a resource among its inputs


@cache
def _table() -> str:
    return Path(__file__).with_name("op_defs.json").read_text("ascii")


@lru_cache(maxsize=2048)
def op_def_of(op: str) -> OpDef | None:
    # The table has one operator to a line, so a model pays only for those that it uses.
    table = _table()
    label = f'\n"{op}":'
    start = table.find(label)
    if start < 0 or not op.isidentifier():
        return None
    row, _ = json.JSONDecoder().raw_decode(table, start + len(label))
    # An attribute's entry is its field, and then its default in hexadecimal if it has one.
    inputs, outputs, attributes, is_stateful, takes_state = row
    lists = [name for name, entry in attributes.items() if entry[0] == "type*"]
    return OpDef(
        [Argument(name, type, count, type in lists) for name, type, count in inputs],
        [Argument(name, type, count, type in lists) for name, type, count in outputs],
        {name: entry[0] for name, entry in attributes.items()},
        {
            name: AttrValue.FromString(bytes.fromhex(entry[1]))
            for name, entry in attributes.items()
            if len(entry) > 1
        },
        bool(is_stateful),
        None if any(count or type in lists for _, type, count in inputs) else len(inputs),
        bool(takes_state),
    )


@lru_cache(maxsize=2048)
def first_output_of(op: str) -> str | None:
    """Return how a function's nodes refer to the first output, such as `z:0`."""
    op_def = op_def_of(op)
    return f"{op_def.outputs[0].name}:0" if op_def and op_def.outputs else None


@lru_cache(maxsize=2048)
def changes_state(op: str) -> bool:
    op_def = op_def_of(op)
    return (
        op_def is not None and op_def.takes_state and op not in _READERS and "TensorArray" not in op
    )
