"""Litesmith beside TensorFlow's converter and onnx2tf. Each figure is the rival's over ours."""

import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from benchmarks import processes
from benchmarks.processes import Run

_TENSORFLOW = """
import pathlib, sys, time
import tensorflow as tf
started, (_, model, output, *results) = time.perf_counter(), sys.argv
if results:
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(model, ["x"], results)
else:
    converter = tf.lite.TFLiteConverter.from_saved_model(model, ["serving_default"])
pathlib.Path(output).write_bytes(converter.convert())
print("converted in", time.perf_counter() - started)
"""
TENSORFLOW_PYTHON = Path(".venv-tensorflow", "bin", "python").absolute()
ONNX2TF = Path(".venv-onnx2tf", "bin", "onnx2tf").absolute()
_KEEP_LAYOUT = "--keep_shape_absolutely_input_names", "x"
OF_THE_FILE = ["Operators", "Size", "Latency"]


def tensorflow(model: Path, output: Path, result: str = "Identity") -> Run:
    results = [result] if model.is_file() else []
    return processes.run(TENSORFLOW_PYTHON, "-c", _TENSORFLOW, model, output, *results)


def beside_tensorflow(folder: Path) -> Iterator[list[object]]:
    from benchmarks import tensorflow_models

    yield ["Model", "Time", "Time without importing TensorFlow", "Peak memory", *OF_THE_FILE]
    rows, ours, theirs = [], folder / "ours.tflite", folder / "theirs.tflite"
    for model in tensorflow_models.all_in(folder):
        own, rival = around(model, ours, lambda model=model: tensorflow(model, theirs))
        converting = float(re.findall(r"converted in (\S+)", rival.printed)[0])
        times = [rival.seconds / own.seconds, converting / own.seconds]
        rows.append([*times, rival.megabytes / own.megabytes, *compare_files(ours, theirs)])
        yield [model.name, *rows[-1]]
    yield ["Geometric mean", *map(geometric_mean, zip(*rows, strict=True))]


def beside_onnx2tf(folder: Path) -> Iterator[list[object]]:
    from benchmarks import onnx_models

    if not ONNX2TF.exists():
        yield ["onnx2tf is not installed. It needs Python 3.12: set ONNX2TF_PYTHON for make"]
        return
    yield ["Model", "Time", "Peak memory", *OF_THE_FILE]
    ours, copy = folder / "ours.tflite", folder / "copy.onnx"  # onnx2tf overwrites its input
    for model in onnx_models.all_in(folder):
        shutil.copyfile(model, copy)
        command = ONNX2TF, "-i", copy.name, "-o", "onnx2tf", *_KEEP_LAYOUT
        own, rival = around(model, ours, lambda c=command: processes.run(*c, cwd=folder))
        files = compare_files(ours, folder / "onnx2tf" / "copy_float32.tflite")
        yield [model.name, rival.seconds / own.seconds, rival.megabytes / own.megabytes, *files]


def around(model: Path, output: Path, run_rival) -> tuple[Run, Run]:
    """Our runs come before and after the rival's, so that a drifting machine slows both."""
    runs = [processes.litesmith(model, output) for _ in range(3)]
    rival = run_rival()
    runs += [processes.litesmith(model, output) for _ in range(3)]
    return processes.typical(runs), rival


def compare_files(ours: Path, theirs: Path) -> list[float]:
    """Also checks that both give the same answer."""
    calls = [_call(path) for path in (ours, theirs)]
    own, rival = (call() for call in calls)
    if np.abs(own - rival).max() > 1e-3 * np.abs(rival).max():
        raise SystemExit(f"{ours} and {theirs} give different answers")
    times = np.array([[_seconds(call) for call in calls] for _ in range(20)])
    return [
        _operator_count(theirs) / _operator_count(ours),
        theirs.stat().st_size / ours.stat().st_size,
        median(times[:, 1]) / median(times[:, 0]),
    ]


def _call(path: Path):
    interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
    interpreter.allocate_tensors()
    (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
    sample = np.random.default_rng(0).uniform(0, 9, x["shape"]).astype(x["dtype"])

    def call() -> np.ndarray:
        interpreter.set_tensor(x["index"], sample)
        interpreter.invoke()
        return interpreter.get_tensor(y["index"])

    return call


def _seconds(call) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _operator_count(path: Path) -> int:
    model = schema.Model.GetRootAs(path.read_bytes())
    return sum(model.Subgraphs(i).OperatorsLength() for i in range(model.SubgraphsLength()))
