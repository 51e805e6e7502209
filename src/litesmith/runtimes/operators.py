"""What LiteRT does with each operator of a signature: who runs it, on what, and for how long."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from litesmith.ir import Array
from litesmith.runtimes import litert, recurrent, tick
from litesmith.runtimes.litert import Details
from litesmith.runtimes.profiler import DELEGATED, OPERATOR, Event, ProfiledModel
from litesmith.runtimes.variants import Variant

if TYPE_CHECKING:
    from litesmith.runtimes.entry import Call

MIN_RUNS = 3
MAX_RUNS = 200
VARIANT = Path("variant.tflite")  # in the worker's folder


def delegation(call: Call) -> tuple[int, list[int]]:
    """The number of XNNPACK's partitions, and the operators that it leaves to LiteRT."""
    path = Variant(call.path, call.subgraph, {}).save(VARIANT) if call.subgraph else call.path
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    listed = interpreter._get_ops_details()  # all of the file's, and one for each partition
    partitions = [each for each in listed if each["op_name"] == "DELEGATE"]
    operators = [each for each in listed if each["op_name"] != "DELEGATE"]
    taken = _inside(partitions, operators)
    return len(partitions), [index for index in range(len(operators)) if index not in taken]


def _inside(partitions: Sequence[Details], operators: Sequence[Details]) -> set[int]:
    """Start at the partitions' results, and spread along the tensors that cross no border."""
    results = {tensor for each in partitions for tensor in each["outputs"]}
    border = results.union(*(each["inputs"] for each in partitions))
    made = {tensor: index for index, each in enumerate(operators) for tensor in each["outputs"]}
    users = defaultdict(list)
    for index, each in enumerate(operators):
        for tensor in (*each["inputs"], *each["outputs"]):
            if tensor in made and tensor not in border:
                users[tensor].append(index)
        if each["op_name"] == "ASSIGN_VARIABLE":  # it has no result, and goes with its variable
            users[each["inputs"][0]].append(index)
    pending = [made[tensor] for tensor in results if tensor in made]
    taken = set()
    while pending:
        if (index := pending.pop()) not in taken:
            taken.add(index)
            for tensor in (*operators[index]["inputs"], *operators[index]["outputs"]):
                pending += users.pop(tensor, [])
    return taken


def shapes(call: Call) -> dict[int, list[int]]:
    """Each tensor's shape in a run. XNNPACK would keep those inside a partition to itself."""
    runner = litert.Runner(call.path, without_xnnpack=True, dequantizes=True)
    runner(call.key, call.feeds[0])
    tensors = runner.interpreter.get_tensor_details(call.subgraph)
    return {each["index"]: each["shape"].tolist() for each in tensors}


def seconds(
    call: Call, indices: Mapping[str, int], threads: int, budget: float
) -> dict[int, float]:
    """Each operator's usual time, by its index. `indices` are the tensors of the inputs.

    XNNPACK reports its kernels without saying which operators they stand for, so the profiler
    runs a copy of the file in which a marker follows each operator.
    """
    inputs = _stored_inputs(call, indices)
    variant = Variant(call.path, call.subgraph, inputs)
    alone = {}
    if layers := variant.layers_with_state():
        tensors = recurrent.tensors_around(call, inputs)
        for index in layers:
            alone[index] = recurrent.seconds_alone(
                call, index, tensors, threads, budget / len(layers)
            )
        inputs |= tensors
    variant.leave_out_state(inputs)
    variant.fix_strings(inputs)
    markers = variant.separate_operators()
    callers = variant.callers()
    model = ProfiledModel(variant.save(VARIANT), [inputs[x] for x in variant.graph.inputs], threads)
    model.events()  # the first run also prepares the kernels
    runs: list[list[int]] = []
    end = time.perf_counter() + budget
    while len(runs) < MIN_RUNS or (len(runs) < MAX_RUNS and time.perf_counter() < end):
        runs.append(_between_markers(model.events(), markers, callers))
        tick()
    # Times are whole microseconds, so a median would be coarse. The slowest runs were disturbed.
    usual = np.sort(runs, axis=0)[: len(runs) * 3 // 4].mean(axis=0) / 1e6
    return dict(zip(markers.values(), usual.tolist(), strict=True)) | alone


def _stored_inputs(call: Call, indices: Mapping[str, int]) -> dict[int, Array]:
    """The first sample as the input tensors hold it."""
    runner = litert.Runner(call.path, without_xnnpack=True, dequantizes=True)
    details = {each["index"]: each for each in runner.interface(call.key)[0].values()}
    arrays = {indices[name]: array for name, array in call.feeds[0].items()}
    return {n: runner.as_input(x, details[n]) if n in details else x for n, x in arrays.items()}


def _between_markers(
    events: Sequence[Event], markers: Collection[int], callers: Collection[tuple[int, int]]
) -> list[int]:
    """The microseconds before each marker.

    A loop counts as the operators that it runs. Its own event is no good, since the profiler
    spends far longer on each entry to a subgraph than a small body takes.
    """
    times = []
    total = 0
    for event in events:
        if event.kind == OPERATOR and event.subgraph == 0 and event.operator in markers:
            times.append(total)
            total = 0
        elif event.kind == DELEGATED or (
            event.kind == OPERATOR and (event.subgraph, event.operator) not in callers
        ):
            total += event.microseconds
    if len(times) != len(markers):
        raise RuntimeError("one run has more steps than LiteRT's profiler can record")
    return times
