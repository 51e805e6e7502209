"""Where a conversion's time goes, beside the floor of importing and of copying the weights once."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import processes

_PROBE = """
import gc, json, os, sys, time
gc.disable()
os.environ["OPENBLAS_NUM_THREADS"] = "1"
marks = [time.perf_counter()]
import numpy, google_crc32c
import google.protobuf.descriptor_pb2, google.protobuf.message_factory
marks.append(time.perf_counter())
import litesmith.cli, litesmith.api.conversion, litesmith.formats.tensorflow.reader
marks.append(time.perf_counter())
_, model, output, report, copy = sys.argv
litesmith.convert(model, output, report=report)
marks.append(time.perf_counter())
with open(output, "rb") as source, open(copy, "wb") as target:
    while part := source.read(1 << 18):
        target.write(part)
print(json.dumps([marks[1] - marks[0], marks[2] - marks[1], time.perf_counter() - marks[3]]))
os.remove(output), os.remove(copy)
"""


def by_stage(folder: Path) -> Iterator[list[object]]:
    from benchmarks import tensorflow_models

    floor = ["Python and dependencies", "One copy of the weights"]
    yield ["Milliseconds", *floor, "Own imports", "Read", "Passes", "Write, less the copy"]
    for model in tensorflow_models.all_in(folder):
        samples = [_sample(model, folder) for _ in range(9)]
        yield [model.name, *(round(1000 * median(each)) for each in zip(*samples, strict=True))]


def _sample(model: Path, folder: Path) -> list[float]:
    output, report, copy = (folder / name for name in ("probe.tflite", "probe.json", "copy"))
    python = processes.run(sys.executable, "-c", "").seconds
    probe = processes.run(sys.executable, "-c", _PROBE, model, output, report, copy)
    dependencies, own, copying = json.loads(probe.printed.splitlines()[-1])
    stages = {each["name"]: each["seconds"] for each in json.loads(report.read_text())["passes"]}
    reading, writing = stages.pop("read"), stages.pop("write")
    return [python + dependencies, copying, own, reading, sum(stages.values()), writing - copying]
