"""Finds what a model's initializers put into its lookup tables."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.graph.node_graph import NodeGraph
from litesmith.formats.tensorflow.graph.nodes import Node, Output
from litesmith.ir import Array, Constant, DType, constant
from litesmith.ir.types import STRING
from litesmith.ops.operands import array_of

TABLES = ("HashTable", "HashTableV2")
_INITIALIZERS = ("InitializeTable", "LookupTableImport")
_WHOLE_LINE = -2
_LINE_NUMBER = -1
_PASS_THROUGH = ("Identity", "IdentityN", "PlaceholderWithDefault", "ReadVariableOp", "Cast")


class Tables:
    def __init__(self, graph: NodeGraph, assets: Path | None, asset_names: dict[str, str]) -> None:
        """`asset_names` gives the file that each of some placeholders stands for."""
        self._graph = graph
        self._assets = assets
        self._asset_names = asset_names
        self._numbers: dict[object, int] = {}
        self._contents: list[tuple[Constant, Constant]] = []

    def number_of(self, table: Node) -> int:
        key = _table_key(table)
        if key not in self._numbers:
            require(key in self._initializers, "nothing in the model fills this table")
            initializer = self._initializers[key]
            dtypes = (table.dtype("key_dtype"), table.dtype("value_dtype"))
            if "TextFile" in initializer.op:
                keys, values = self._from_file(initializer, dtypes)
            else:
                keys, values = (
                    _constant(x).astype(t)
                    for x, t in zip(initializer.inputs[1:], dtypes, strict=True)
                )
            require(
                len(keys) == len(values) and keys.dtype.kind in "iO", "its keys are not supported"
            )
            distinct, indices = np.unique(keys, return_index=True)
            self._numbers[key] = len(self._contents)
            self._contents.append((constant(distinct), constant(values[indices])))
        return self._numbers[key]

    def contents(self, number: int) -> tuple[Constant, Constant]:
        """Return a table's sorted, distinct keys and their values."""
        require(0 <= number < len(self._contents), "its operand is no table")
        return self._contents[number]

    @cached_property
    def _initializers(self) -> dict[object, Node]:
        nodes = self._graph.sorted_from(self._graph.nodes.values())
        initializers = [node for node in nodes if node.op.startswith(_INITIALIZERS) and node.inputs]
        pairs = ((_producer(node.inputs[0]), node) for node in initializers)
        return {_table_key(table): node for table, node in pairs if table.op in TABLES}

    def _from_file(self, initializer: Node, dtypes: tuple[DType, DType]) -> list[Array]:
        source = _producer(initializer.inputs[1])
        name = self._file_name(source)
        # Only the name counts, and only among the model's own assets.
        file = self._assets and self._assets / PurePosixPath(name.replace("\\", "/")).name
        if not file or not file.is_file() or file.is_symlink():
            raise Refusal(
                f"its file '{name}' is not among the model's assets", "export a SavedModel"
            )
        lines = [
            line.replace(b"\r", b"") for line in file.read_bytes().removesuffix(b"\n").split(b"\n")
        ]
        lines = lines if initializer["vocab_size"] < 0 else lines[: initializer["vocab_size"]]

        def column(index: int, dtype: DType) -> Array:
            if index == _LINE_NUMBER:
                return np.arange(initializer["offset"], initializer["offset"] + len(lines)).astype(
                    dtype
                )
            delimiter = initializer["delimiter"].encode()
            texts = (
                lines if index == _WHOLE_LINE else [line.split(delimiter)[index] for line in lines]
            )
            return np.array(texts, STRING if dtype == STRING else None).astype(dtype)

        try:
            return list(map(column, (initializer["key_index"], initializer["value_index"]), dtypes))
        except (IndexError, ValueError):
            raise Refusal(f"the lines of '{name}' do not have the table's columns") from None

    def _file_name(self, source: Node) -> str:
        if source.op == "VarHandleOp":  # TensorFlow 2 keeps an asset's path in a variable
            for node in self._graph.nodes.values():
                if node.op == "AssignVariableOp" and node.inputs[:1] == [(source, 0)]:
                    source = _producer(node.inputs[-1])
        if name := self._asset_names.get(source.name):
            return name
        return str(_constant((source, 0)).item().decode(errors="replace"))


def _table_key(table: Node) -> object:
    return (table["container"], table["shared_name"]) if table["shared_name"] else table


def _producer(output: Output) -> Node:
    """Return the node that computes a tensor, behind those that only pass it on."""
    node, index = output
    while node.op in _PASS_THROUGH and index < len(node.inputs):
        node, index = node.inputs[index]
    return node


def _constant(output: Output) -> Array:
    node = _producer(output)
    require(node.op == "Const", "the table is filled with something that is computed")
    return array_of(node.tensor("value"), "a table's contents").ravel()
