"""Runs a .pt2 file's operators in PyTorch, one by one and in place as the program has them.

`torch.export.load` would unpickle the file's example inputs and evaluate its text as Python.
"""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.ao.quantization.fx._decomposed  # registers the quantizing operators

from litesmith.diagnostics.errors import require
from litesmith.formats.named_importer import TO_CHANNELS_FIRST, TO_CHANNELS_LAST
from litesmith.formats.pytorch.archive import Archive
from litesmith.formats.pytorch.boundary import Boundary
from litesmith.formats.pytorch.calls import (
    Name,
    Subprogram,
    decode,
    leaves,
    location_of,
    operator_of,
    substituted,
)
from litesmith.formats.pytorch.lowerings import lowering_for
from litesmith.formats.pytorch.signatures import signature_of
from litesmith.formats.pytorch.tensor_types import TensorMeta, reference_dtype_name
from litesmith.ir import Array
from litesmith.options import Options
from litesmith.samples import Feed, kept_like

_MEMORY_FORMATS = {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d"}
_LEFT_OUT = ("layout", "pin_memory")


def answers(path: str, options: Options, feeds: Sequence[Feed]) -> tuple[str, Sequence[Feed]]:
    program = _Program(Path(path), options)
    return f"PyTorch {torch.__version__}", kept_like(feeds, map(program.run, feeds))


def intermediate_answers(
    path: str, options: Options, feeds: Sequence[Feed], names: Sequence[str]
) -> Sequence[Feed]:
    program = _Program(Path(path), options, names)

    def run(feed: Feed) -> Feed:
        program.run(feed)
        return {name: program.seen[name] for name in names if name in program.seen}

    return kept_like(feeds, map(run, feeds))


class _Program:
    """Its buffers keep their values from one run to the next."""

    def __init__(self, path: Path, options: Options, watched: Sequence[str] = ()) -> None:
        require(not options.inputs, "it cannot start at other inputs")
        archive = Archive(path)
        self._options = options
        self._graph = archive.program["graph_module"]["graph"]
        self._boundary = Boundary(archive.program["graph_module"])
        self._stored = {
            name: _typed(archive.array(stored), self._graph["tensor_values"][name])
            for name, stored in self._boundary.stored.items()
        }
        self._watched = {*watched, *options.outputs}
        self.seen: dict[str, Array] = {}  # by tensor, and by node and position

    def run(self, feed: Feed) -> Feed:
        values = dict(self._stored)
        for name, array in feed.items():
            array = self._transposed(array, TO_CHANNELS_FIRST)
            fields = self._graph["tensor_values"].get(name)
            values[name] = _typed(array, fields) if fields else int(array)
        with torch.no_grad():
            results = self._evaluate(self._graph, values)
        outputs = {name: _array(results[i]) for i, name in self._boundary.outputs.items()}
        for position, name in self._boundary.mutations.items():
            values[name].copy_(results[position])
        found = self.seen | outputs
        names = self._options.outputs or outputs
        return {name: self._transposed(found[name], TO_CHANNELS_LAST) for name in names}

    def _transposed(self, x: Array, order: Sequence[int]) -> Array:
        return x.transpose(order).copy() if self._options.channels_last and x.ndim == 4 else x

    def _evaluate(self, graph: Mapping[str, Any], values: dict[str, Any]) -> list[Any]:
        for node in graph["nodes"]:
            name = operator_of(node["target"])
            given = [(each["name"], self._argument(each["arg"], values)) for each in node["inputs"]]
            results = _flat(_call(name, given))
            outputs = leaves([decode(each) for each in node["outputs"]])
            location = location_of(node.get("name") or "", name, node["metadata"])
            for position, (output, result) in enumerate(zip(outputs, results, strict=False)):
                if isinstance(output, Name):
                    values[output.text] = result
                    for key in self._watched & {output.text, f"{location.name}:{position}"}:
                        self.seen[key] = _array(result)
        results = substituted([decode(each) for each in graph["outputs"]], values.__getitem__)
        return list(leaves(results))

    def _argument(self, argument: Mapping[str, Any], values: Mapping[str, Any]) -> Any:
        if "as_scalar_type" in argument:
            return getattr(torch, reference_dtype_name(argument["as_scalar_type"]))
        if "as_device" in argument:
            return torch.device("cpu")
        if "as_memory_format" in argument:
            return getattr(
                torch, _MEMORY_FORMATS.get(argument["as_memory_format"], "preserve_format")
            )
        decoded = decode(argument)
        if isinstance(decoded, Subprogram):
            return partial(self._apply, decoded.graph)
        return substituted(decoded, values.__getitem__)

    def _apply(self, graph: Mapping[str, Any], *operands: Any) -> list[Any]:
        pairs = zip(map(decode, graph["inputs"]), operands, strict=True)
        return self._evaluate(graph, {name.text: x for name, x in pairs if isinstance(name, Name)})


def _call(name: str, given: list[tuple[str, Any]]) -> Any:
    """Only operators that convert are run, since PyTorch also has some that read or write files."""
    arguments = [each for _, each in given]
    namespace, _, rest = name.partition(".")
    if name in _CONTROL:
        return _CONTROL[name](*arguments)
    if "assert" in name or namespace == "profiler":
        return []
    require(lowering_for(name), f"it has no kernel for {name} that is known to be safe")
    if namespace in ("math", "operator", "torch"):
        return getattr(importlib.import_module(namespace), rest)(*arguments)
    if signature_of(name) is None:
        importlib.import_module(namespace)  # such as torchvision, which registers its operators
    function = operator.attrgetter(name if "." in rest else f"{name}.default")(torch.ops)
    return function(**{key: each for key, each in given if key not in _LEFT_OUT})


def _while_loop(test: Any, body: Any, state: list[Any], others: list[Any]) -> list[Any]:
    while test(*state, *others)[0]:
        state = body(*state, *others)
    return state


def _scan(body: Any, state: list[Any], sequences: list[Any], others: list[Any]) -> list[Any]:
    rows = []
    for elements in zip(*sequences, strict=True):
        results = body(*state, *elements, *others)
        rows.append(results[len(state) :])
        state = results[: len(state)]
    return [*state, *map(torch.stack, zip(*rows, strict=True))]


def _autocast(device: str, dtype: Any, is_on: bool, _: Any, body: Any, *operands: Any) -> Any:
    with torch.autocast("cpu", dtype, is_on and device == "cpu"):
        return body(*operands)


_CONTROL: dict[str, Callable[..., Any]] = {
    "higher_order.cond": lambda choice, then, otherwise, x: (then if choice else otherwise)(*x),
    "higher_order.while_loop": _while_loop,
    "higher_order.scan": _scan,
    "higher_order.map_impl": lambda body, sequences, others: _scan(body, [], sequences, others),
    "higher_order.wrap_with_set_grad_enabled": lambda _, body, *operands: body(*operands),
    "higher_order.wrap_with_autocast": _autocast,
}


def _flat(results: Any) -> list[Any]:
    if isinstance(results, list | tuple):
        return [leaf for each in results for leaf in _flat(each)]
    return [results]


def _typed(array: Array, fields: dict[str, Any]) -> Any:
    """The array as a tensor of its declared type, laid out as the program expects its views."""
    meta = TensorMeta(fields)
    order = sorted(range(array.ndim), key=lambda axis: -meta.example_strides[axis])
    tensor = torch.from_numpy(array.transpose(order).copy()).permute(np.argsort(order).tolist())
    return tensor.to(getattr(torch, reference_dtype_name(fields["dtype"])))


def _array(result: Any) -> Array:
    tensor = torch.as_tensor(result)
    array: Array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    return array.copy()
