"""Runs a .tflite file on LiteRT's GPU accelerator."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.gpu_options import GpuOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options

from litesmith.runtimes import LOG, AcceleratorRun, ticking
from litesmith.runtimes.litert import Runner
from litesmith.samples import Feed, kept_like


class AcceleratedModel:
    """Calls a signature, or the graph of a file that has none. Variables last between calls."""

    def __init__(self, path: str, key: str, in_float16: bool, dequantizes: bool) -> None:
        self._path = path
        self._options = Options(
            hardware_accelerators=HardwareAccelerator.GPU | HardwareAccelerator.CPU,
            gpu_options=GpuOptions(enforce_f32=not in_float16),
        )
        # Only the interpreter tells the scales of quantized inputs and outputs.
        self._on_cpu = Runner(path, without_xnnpack=True, dequantizes=dequantizes)
        self._inputs, self._outputs = self._on_cpu.interface(key)
        self._model = self._compiled()
        signatures = self._model.get_signature_list()
        self._key = key if key in signatures else next(iter(signatures))
        self.is_whole = True

    def _compiled(self) -> CompiledModel:
        return CompiledModel.from_file(self._path, options=self._options)

    def __call__(self, feed: Feed) -> Feed:
        model = self._model
        key = self._key
        if feed.keys() != self._inputs.keys():  # without a signature, they go by position
            feed = dict(zip(self._inputs, feed.values(), strict=True))
        for name, details in model.get_input_tensor_details(key).items():
            if tuple(details["shape"]) != feed[name].shape:
                model.resize_input_tensor_by_name(key, name, feed[name].shape)
        inputs = {name: model.create_input_buffer_by_name(key, name) for name in feed}
        outputs = {name: model.create_output_buffer_by_name(key, name) for name in self._outputs}
        for name, array in feed.items():
            inputs[name].write(self._on_cpu.as_input(array, self._inputs[name]))
        model.run_by_name(key, inputs, outputs)
        self.is_whole &= model.is_fully_accelerated()
        results = {}
        for name, details in self._outputs.items():
            shape = outputs[name].get_tensor_details()["shape"]
            array = outputs[name].read(math.prod(shape), details["dtype"]).reshape(shape)
            results[name] = self._on_cpu.as_answer(array, details)
        if self._on_cpu.has_sequence_states:  # a compiled model has no call that resets them
            self._model = self._compiled()
        return results


def answers(
    path: str, key: str, feeds: Sequence[Feed], in_float16: bool, dequantizes: bool
) -> AcceleratorRun:
    with explaining_errors():
        model = AcceleratedModel(path, key, in_float16, dequantizes)
        results = kept_like(feeds, map(model, ticking(feeds)))
    return AcceleratorRun(results, model.is_whole, _logged(r"Selected adapter: (.*?)(?:,| \()"))


@contextmanager
def explaining_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # its text has only lines of LiteRT's source
        status = _logged(r"^(?:E\d|ERROR).*?: ([A-Z_]{8,}: .*)")
        raise RuntimeError(status or _logged(r"^ERROR: (?:\[.*?\] )?(\w.*)") or error) from None


def _logged(pattern: str) -> str:
    """The group of the first match in what LiteRT has logged, or ""."""
    found = re.search(pattern, Path(LOG).read_text(errors="replace"), re.MULTILINE)
    return found[1] if found else ""
