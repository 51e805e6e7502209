"""Gives a graph's large constants to TensorFlow as variables, which it holds only once.

It copies a constant with every form of the graph that it makes, and so many times over.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from litesmith.formats.tensorflow.storage.schema import NodeDef
from litesmith.formats.tensorflow.storage.tensors import read_static_shape
from litesmith.formats.wire import Deferred, TensorFile

BATCH_BYTES = 1 << 25  # assigned in one run, since a run takes long to prepare
_FLOATS = {each.as_datatype_enum for each in (tf.half, tf.bfloat16, tf.float32, tf.float64)}


class _Weight(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]
    content: Deferred


class Weights:
    """Takes the float constants that were left in the file. Equal ones become one variable."""

    def __init__(self, file: TensorFile) -> None:
        self._file = file
        self._by_name: dict[str, _Weight] = {}

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def take_from(self, nodes: Iterable[Any], functions: Iterable[Any]) -> list[Any]:
        """Edit a graph's nodes and its functions. Returns the nodes to add to the graph."""
        nodes = list(nodes)
        functions = list(functions)
        inner = [node for function in functions for node in function.node_def]
        if not any(map(_must_compile, (*nodes, *functions, *inner))):  # XLA looks up no variable
            for function in functions:
                added = self._take(function.node_def, ":resource:0", ":value:0")
                function.node_def.extend(added)
                function.signature.is_stateful |= bool(added)
        return self._take(nodes, "", "")

    def assign(self, session: Any) -> None:
        """Fill the variables. The graph's own nodes will find them by their shared names."""
        with tf.name_scope("litesmith_weights"):
            steps = [(each, *_assignment(name, each)) for name, each in self._by_name.items()]
        for batch in _batches(steps):
            feed = {x: _array(weight) for weight, x, _ in batch}
            session.run([assignment for _, _, assignment in batch], feed)

    def _take(self, nodes: Iterable[Any], handle_output: str, read_output: str) -> list[Any]:
        """Each constant becomes an Identity, whose result has the same name in a function."""
        added = []
        for node in filter(_is_weight, nodes):
            tensor = node.attr["value"].tensor
            # The control inputs put the constant into its loop or branch.
            handle = NodeDef(name=f"{node.name}/litesmith_handle", op="VarHandleOp")
            handle.input[:] = node.input
            handle.attr["shared_name"].s = self._add(tensor).encode()
            handle.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
            read = NodeDef(name=f"{node.name}/litesmith_read", op="ReadVariableOp")
            read.input[:] = [handle.name + handle_output]
            handle.attr["dtype"].type = read.attr["dtype"].type = node.attr["T"].type = tensor.dtype
            node.op = "Identity"
            node.input[:] = [read.name + read_output]
            for attribute in ("dtype", "value"):
                node.attr.pop(attribute, None)
            added += [handle, read]
        return added

    def _add(self, tensor: Any) -> str:
        content = self._file.bytes_at(tensor.file_range)
        shape = read_static_shape(tensor.tensor_shape)
        digest = hashlib.sha256(f"{tensor.dtype}{shape}".encode())
        digest.update(content.load().data)
        self._by_name[digest.hexdigest()] = _Weight(tf.as_dtype(tensor.dtype), shape, content)
        return digest.hexdigest()


def _is_weight(node: Any) -> bool:
    if node.op != "Const" or "value" not in node.attr:
        return False
    tensor = node.attr["value"].tensor
    return bool(tensor.file_range) and tensor.dtype in _FLOATS


def _must_compile(owner: Any) -> bool:
    return "_XlaMustCompile" in owner.attr and bool(owner.attr["_XlaMustCompile"].b)


def _assignment(name: str, weight: _Weight) -> tuple[Any, Any]:
    """A placeholder, and the operation that stores it in the variable."""
    x = tf.compat.v1.placeholder(weight.dtype, weight.shape)
    handle = tf.raw_ops.VarHandleOp(dtype=weight.dtype, shape=weight.shape, shared_name=name)
    return x, tf.raw_ops.AssignVariableOp(resource=handle, value=x)


def _array(weight: _Weight) -> Any:
    return np.frombuffer(weight.content.load(), weight.dtype.as_numpy_dtype).reshape(weight.shape)


def _batches(steps: Iterable[tuple[_Weight, Any, Any]]) -> Iterator[list[tuple[_Weight, Any, Any]]]:
    batch = []
    size = 0
    for step in steps:
        batch.append(step)
        size += step[0].content.size
        if size >= BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
