"""Leaves out of a program what no runtime reads, for targets whose flash is scarce."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

from litesmith.program.records import Operator, Program, Subgraph, Tensor

# Converters write these about themselves. Any other entry may be one that an application reads.
_UNREAD_METADATA = (b"min_runtime_version", b"CONVERSION_METADATA", b"keep_stablehlo_constant")


def stripped(program: Program, keeps_names: bool) -> Program:
    """The names of signatures, and of their inputs and outputs, always stay."""
    metadata = [entry for entry in program.file.metadata if entry[0] not in _UNREAD_METADATA]
    file = replace(program.file, description=None, metadata=metadata, states_min_version=False)
    subgraphs = [
        each._replace(tensors=list(map(_without_ranges, each.tensors)))
        for each in program.subgraphs
    ]
    if not keeps_names:
        variables: dict[Any, str] = {}
        subgraphs = [_without_names(each, variables) for each in subgraphs]
    return program._replace(subgraphs=subgraphs, file=file)


def _without_ranges(tensor: Tensor) -> Tensor:
    """A source may give the range that a scale was made from, with or without that scale."""
    if not (tensor.record and tensor.record.quantization):
        return tensor
    record = copy(tensor.record)
    quantization = copy(record.quantization)
    quantization.min = quantization.max = None
    has_scale = quantization.scale is not None and len(quantization.scale)
    record.quantization = quantization if has_scale or quantization.details else None
    return tensor._replace(record=record)


def _without_names(subgraph: Subgraph, variables: dict[Any, str]) -> Subgraph:
    named = set() if subgraph.key is None else {*subgraph.inputs, *subgraph.outputs}
    tensors = [x if index in named else _nameless(x) for index, x in enumerate(subgraph.tensors)]
    operators = [_with_numbered_variable(each, variables) for each in subgraph.operators]
    return subgraph._replace(name="", tensors=tensors, operators=operators)


def _nameless(tensor: Tensor) -> Tensor:
    record = copy(tensor.record)
    if record:
        record.name = None
    return tensor._replace(name="", record=record)


def _with_numbered_variable(operator: Operator, variables: dict[Any, str]) -> Operator:
    """The runtime finds a variable by its name, for which a number does as well."""
    call = operator.call
    if call.name != "VAR_HANDLE" or not call.options.get("sharedName"):
        return operator
    number = variables.setdefault(call.options["sharedName"], str(len(variables)))
    return operator._replace(call=call._replace(options={**call.options, "sharedName": number}))
