"""Times the layers that keep their state in a tensor, such as a fused LSTM or an SVDF.

LiteRT's profiler loads no file that has one, so each runs alone in the interpreter.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litesmith.ir import Array
from litesmith.runtimes import tick
from litesmith.runtimes.variants import Variant

if TYPE_CHECKING:
    from litesmith.runtimes.entry import Call

MIN_RUNS = 4
MAX_RUNS = 200
_FILE = Path("recurrent.tflite")  # in the worker's folder


def tensors_around(call: Call, inputs: dict[int, Array]) -> dict[int, Array]:
    """What these layers read and write in a run, by index, apart from weights and state."""
    variant = Variant(call.path, call.subgraph, inputs)
    layers = [variant.graph.operators[index] for index in variant.layers_with_state()]
    ends = {index for each in layers for index in (*variant.fed_operands(each), *each.outputs)}
    variant.graph.outputs = sorted(ends - inputs.keys())
    interpreter = _interpreter(variant, inputs, threads=1)
    interpreter.invoke()
    return {n: inputs[n] if n in inputs else interpreter.get_tensor(n) for n in ends}


def seconds_alone(
    call: Call, index: int, tensors: Mapping[int, Array], threads: int, budget: float
) -> float:
    """The usual time of one operator. `tensors` include its operands."""
    variant = Variant(call.path, call.subgraph, tensors)
    layer = variant.graph.operators[index]
    variant.graph.operators = [layer]
    variant.graph.inputs = variant.fed_operands(layer)
    variant.graph.outputs = layer.outputs
    interpreter = _interpreter(variant, tensors, threads)
    times: list[float] = []
    end = time.perf_counter() + budget
    while len(times) < MIN_RUNS or (len(times) < MAX_RUNS and time.perf_counter() < end):
        started = time.perf_counter()
        interpreter._interpreter.Invoke(0)
        times.append(time.perf_counter() - started)
        tick()
    return float(np.median(times))


def _interpreter(variant: Variant, tensors: Mapping[int, Array], threads: int) -> Interpreter:
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    path = str(variant.save(_FILE))
    interpreter = Interpreter(path, num_threads=threads, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for index in variant.graph.inputs:
        interpreter.set_tensor(index, tensors[index])
    return interpreter
