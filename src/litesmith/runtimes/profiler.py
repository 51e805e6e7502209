"""LiteRT's own profiler, which its wheel offers only through the C interface of libLiteRt."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import ai_edge_litert

from litesmith.ir import Array

OPERATOR = 2  # the kinds of event: a kernel of LiteRT's
DELEGATED = 8  # and one of XNNPACK's, whose partition has no event of its own
_CPU = 1
_WRITE = 1
_TYPE_BYTES = 256  # more than a LiteRtRankedTensorType takes


class Event(NamedTuple):
    kind: int
    operator: int  # its index, if the kind is OPERATOR
    subgraph: int
    microseconds: int


class _EventData(ctypes.Structure):
    _fields_ = (
        ("tag", c_char_p),
        ("kind", c_int),
        ("start", c_uint64),
        ("microseconds", c_uint64),
        ("memory", c_size_t * 6),
        ("operator", c_uint64),
        ("subgraph", c_uint64),
        ("source", c_int),
    )


class ProfiledModel:
    """A file's first subgraph on the CPU. Nothing is freed, since the worker ends soon."""

    def __init__(self, path: Path, inputs: Sequence[Array], threads: int) -> None:
        """The subgraph has no outputs, and the file gives the sizes of its inputs."""
        self._library = _library()
        self._kept: list[Any] = []  # what LiteRT has pointers to
        self._environment = self._made("CreateEnvironment", 0, None)
        model = self._made("CreateModelFromFile", self._environment, os.fsencode(path))
        options = self._made("CreateOptions")
        self._call("SetOptionsHardwareAccelerators", options, _CPU)
        self._add_option(options, b"runtime_options_string", "enable_profiling = true")
        for group in (b"cpu_options", b"xnnpack"):  # releases differ in its name
            self._add_option(options, group, f"num_threads = {threads}")
        self._model = self._made("CreateCompiledModel", self._environment, model, options)
        self._profiler = self._made("CompiledModelGetProfiler", self._model)
        self._signature = self._made("GetModelSignature", model, c_size_t(0))
        buffers = [self._filled(self._input_buffer(n), x) for n, x in enumerate(inputs)]
        self._inputs = (c_void_p * len(buffers))(*buffers)

    def events(self) -> list[Event]:
        """Run the model once."""
        self._call("ResetProfiler", self._profiler)
        self._call("StartProfiler", self._profiler)
        ends = (c_size_t(len(self._inputs)), self._inputs, c_size_t(0), None)
        self._call("RunCompiledModel", self._model, c_size_t(0), *ends)
        self._call("StopProfiler", self._profiler)
        count = c_int()
        self._call("GetNumProfilerEvents", self._profiler, byref(count))
        events = (_EventData * count.value)()
        self._call("GetProfilerEvents", self._profiler, count, events)
        return [Event(x.kind, x.operator, x.subgraph, x.microseconds) for x in events]

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"LiteRt{name}")(*arguments):
            raise RuntimeError(f"LiteRt{name} failed with the status {status}")

    def _made(self, name: str, *arguments: Any) -> c_void_p:
        """Call a function whose last parameter receives a handle."""
        handle = c_void_p()
        self._call(name, *arguments, byref(handle))
        return handle

    def _add_option(self, options: c_void_p, group: bytes, setting: str) -> None:
        text = ctypes.create_string_buffer(f"{setting}\n".encode())
        destructor = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: None)
        self._kept += [text, destructor]
        added = self._made("CreateOpaqueOptions", group, text, destructor)
        self._call("AddOpaqueOptions", options, added)

    def _input_buffer(self, index: int) -> c_void_p:
        number = c_size_t(index)
        tensor = self._made("GetSignatureInputTensorByIndex", self._signature, number)
        type = ctypes.create_string_buffer(_TYPE_BYTES)
        self._call("GetRankedTensorType", tensor, type)
        function = "GetCompiledModelInputBufferRequirements"
        needs = self._made(function, self._model, c_size_t(0), number)
        return self._made(
            "CreateManagedTensorBufferFromRequirements", self._environment, type, needs
        )

    def _filled(self, buffer: c_void_p, array: Array) -> c_void_p:
        size = c_size_t()
        self._call("GetTensorBufferSize", buffer, byref(size))
        if size.value < array.nbytes:
            raise RuntimeError("LiteRT made too small a buffer for an input")
        address = c_void_p()
        self._call("LockTensorBuffer", buffer, byref(address), _WRITE)
        ctypes.memmove(address, array.tobytes(), array.nbytes)
        self._call("UnlockTensorBuffer", buffer)
        return buffer


def _library() -> ctypes.CDLL:
    folder = Path(ai_edge_litert.__file__).parent
    for name in ("libLiteRt.so", "libLiteRt.dylib", "libLiteRt.dll", "LiteRt.dll"):
        if (folder / name).exists():
            return ctypes.CDLL(str(folder / name))
    raise RuntimeError("this wheel of LiteRT has no libLiteRt")
