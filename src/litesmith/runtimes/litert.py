"""Runs a .tflite file in LiteRT."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litesmith.diagnostics.errors import require
from litesmith.formats.tflite.reading.file import File, text_of
from litesmith.ir import Array
from litesmith.kernels.passthrough import declared_type
from litesmith.runtimes import SEQUENCE_OPERATORS, ticking
from litesmith.samples import Feed, kept_like

Details = Mapping[str, Any]


class Runner:
    """Calls a model by a signature's names, or by its tensors' if it has no such signature.

    Variables last from call to call. An operator that takes a whole sequence starts each from zero.
    """

    def __init__(
        self,
        path: str,
        without_xnnpack: bool = False,
        intermediates: bool = False,
        dequantizes: bool = False,
        threads: int | None = None,
    ) -> None:
        """With `intermediates`, a call also returns the tensors inside the graph.

        With `dequantizes`, quantized tensors are given and returned as real numbers.
        """
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self.interpreter = Interpreter(
            path,
            num_threads=threads,
            experimental_op_resolver_type=kernels
            if without_xnnpack or intermediates
            else OpResolverType.AUTO,
            experimental_preserve_all_tensors=intermediates,
        )
        file = File(Path(path))
        self._subgraphs = file.model.subgraphs
        self._numbers = {text_of(s.signatureKey): s.subgraphIndex for s in file.model.signatureDefs}
        self._sequence_states = [_sequence_states(file, graph) for graph in self._subgraphs]
        self._intermediate_details: dict[int, list[Details]] = {}
        self._intermediates = intermediates
        self._dequantizes = dequantizes

    def __call__(self, key: str, feed: Feed) -> Feed:
        key = key or next(iter(self._numbers), "")  # without one, the first signature
        subgraph = self._numbers.get(key, 0)
        answers = self._by_signature(key, feed) if key in self._numbers else self._by_tensors(feed)
        if self._intermediates:
            answers = self._intermediate_tensors(subgraph) | answers
        self._reset_sequences(subgraph)
        return answers

    def repeat(self, subgraph: int) -> None:
        """Run again on the inputs of the last call, without copying anything in or out."""
        self.interpreter._interpreter.Invoke(subgraph)

    def _by_signature(self, key: str, feed: Feed) -> Feed:
        signature = self.interpreter.get_signature_runner(key)
        inputs = signature.get_input_details()
        results = signature(**{name: self.as_input(x, inputs[name]) for name, x in feed.items()})
        outputs = signature.get_output_details()
        return {name: self.as_answer(x, outputs[name]) for name, x in results.items()}

    def _by_tensors(self, feed: Feed) -> Feed:
        interpreter = self.interpreter
        pairs = list(zip(interpreter.get_input_details(), feed.values(), strict=True))
        for details, array in pairs:
            interpreter.resize_tensor_input(details["index"], array.shape)
        interpreter.allocate_tensors()
        for details, array in pairs:
            interpreter.set_tensor(details["index"], self.as_input(array, details))
        interpreter.invoke()
        return {each["name"]: self._read(each) for each in interpreter.get_output_details()}

    def _reset_sequences(self, subgraph: int) -> None:
        """LiteRT's `reset_all_variables` would reach only the first subgraph."""
        for index, zero in self._sequence_states[subgraph].items():
            zeros = np.full_like(self.interpreter.get_tensor(index, subgraph), zero)
            self.interpreter._interpreter.SetTensor(index, zeros, subgraph)

    def _intermediate_tensors(self, subgraph: int) -> Feed:
        """Return the results of the operators, in the order in which they are made."""
        if subgraph not in self._intermediate_details:
            self._intermediate_details[subgraph] = self._results_in(subgraph)
        found = {}
        for each in self._intermediate_details[subgraph]:
            with suppress(ValueError):  # a loop's result that nothing reads has no memory
                found[each["name"]] = self._read(each, subgraph)
        return found

    def _results_in(self, subgraph: int) -> list[Details]:
        operators = self._subgraphs[subgraph].operators
        known = {each["index"]: each for each in self.interpreter.get_tensor_details(subgraph)}
        made = [known[index] for each in operators for index in each.outputs if index in known]
        return [
            each for each in made if each["shape"].all() and np.dtype(each["dtype"]).kind in "biuf"
        ]

    def _read(self, details: Details, subgraph: int = 0) -> Array:
        return self.as_answer(self.interpreter.get_tensor(details["index"], subgraph), details)

    def as_input(self, array: Array, details: Details) -> Array:
        """A file for a target without int64 takes int32 in its place."""
        scale, zero_point = details["quantization"]
        if array.dtype == np.int64 and details["dtype"] == np.int32:
            narrow = array.astype(np.int32)
            require(
                np.array_equal(narrow, array), f"the data for '{details['name']}' exceeds int32"
            )
            return narrow
        if not (self._dequantizes and scale and array.dtype.kind == "f"):
            return array
        limits = np.iinfo(details["dtype"])
        levels = np.clip(np.rint(array / scale) + zero_point, limits.min, limits.max)
        return np.asarray(levels, details["dtype"])

    def as_answer(self, array: Array, details: Details) -> Array:
        scale, zero_point = details["quantization"]
        if not (self._dequantizes and scale and array.dtype.kind in "iu"):
            return array
        return np.asarray((array.astype(np.float32) - zero_point) * scale, np.float32)

    def interface(self, key: str) -> tuple[dict[str, Details], dict[str, Details]]:
        """The inputs and the outputs, by name."""
        if key in self._numbers:
            signature = self.interpreter.get_signature_runner(key)
            return signature.get_input_details(), signature.get_output_details()
        inputs = {each["name"]: each for each in self.interpreter.get_input_details()}
        return inputs, {each["name"]: each for each in self.interpreter.get_output_details()}

    @property
    def has_sequence_states(self) -> bool:
        return any(self._sequence_states)


def _sequence_states(file: File, graph: Any) -> dict[int, int]:
    """The tensors in which fused recurrent layers leave their state, each with its zero."""
    layers = [each for each in graph.operators if SEQUENCE_OPERATORS in file.name_of(each)]
    states = {}
    for index in (index for layer in layers for index in layer.inputs if index >= 0):
        if graph.tensors[index].isVariable:
            quantization = declared_type(graph.tensors[index]).quantization
            states[index] = next(iter(quantization.zero_points), 0) if quantization else 0
    return states


def answers(path: str, key: str, feeds: Sequence[Feed], options: dict[str, bool]) -> Sequence[Feed]:
    runner = Runner(path, **options)
    return kept_like(feeds, (runner(key, feed) for feed in ticking(feeds)))
