"""Runs an ONNX model in ONNX Runtime."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from litesmith.diagnostics.errors import require
from litesmith.formats.named_importer import TO_CHANNELS_FIRST, TO_CHANNELS_LAST
from litesmith.formats.onnx.file import parse
from litesmith.formats.onnx.nodes import name_of_node
from litesmith.options import Options
from litesmith.runtimes.layouts import transposed
from litesmith.runtimes.onnx_weights import without_weights
from litesmith.samples import Feed, kept_like

_INTEGER_PRODUCTS = """DynamicQuantizeLSTM DynamicQuantizeMatMul MatMulInteger MatMulIntegerToFloat
QAttention QGemm QLinearConv QLinearMatMul""".split()


def answers(path: str, options: Options, feeds: Sequence[Feed]) -> tuple[str, Sequence[Feed]]:
    runs = _run(Path(path), options, feeds, options.outputs)
    channels_last = (transposed(run, options, TO_CHANNELS_LAST) for run in runs)
    return f"ONNX Runtime {onnxruntime.__version__}", kept_like(feeds, channels_last)


def intermediate_answers(
    path: str, options: Options, feeds: Sequence[Feed], names: Sequence[str]
) -> Sequence[Feed]:
    nodes = parse(Path(path)).graph.node
    wanted = set(names)
    keys = {
        tensor: f"{name_of_node(node)}:{i}"
        for node in nodes
        for i, tensor in enumerate(node.output)
    }
    runs = _run(
        Path(path), options, feeds, [tensor for tensor, key in keys.items() if key in wanted]
    )
    return kept_like(feeds, ({keys[tensor]: x for tensor, x in run.items()} for run in runs))


def exact_settings(operators: Collection[str]) -> Any:
    """Settings under which a model with these operators is computed as it is written."""
    settings = onnxruntime.SessionOptions()
    levels = onnxruntime.GraphOptimizationLevel
    settings.graph_optimization_level = levels.ORT_DISABLE_ALL
    if any(name in operators for name in _INTEGER_PRODUCTS):
        # Without VNNI instructions, its products of uint8 and int8 saturate at 16 bits. The
        # optimizer that avoids them runs only at this level.
        settings.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
        settings.add_session_config_entry("session.x64quantprecision", "1")
    return settings


def _run(
    path: Path, options: Options, feeds: Sequence[Feed], outputs: Sequence[str]
) -> Iterator[Feed]:
    require(not options.inputs, "it cannot start at other inputs")
    settings = exact_settings({node.op_type for node in parse(path).graph.node})
    settings.add_session_config_entry("session.disable_prepacking", "1")  # it copies the weights
    session = _session(*without_weights(path, outputs), settings)
    names = list(outputs) or [each.name for each in session.get_outputs()]
    for feed in feeds:
        run = session.run(names, transposed(feed, options, TO_CHANNELS_FIRST))
        yield dict(zip(names, map(np.asarray, run), strict=True))


def _session(model: bytes, folder: Path, settings: Any) -> Any:
    """Load a model whose weights lie in this folder."""
    settings.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(folder)
    )
    own_folder = Path.cwd()
    os.chdir(folder)  # ONNX Runtime 1.20 ignores that setting, and looks here
    try:
        return onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    finally:
        os.chdir(own_folder)
