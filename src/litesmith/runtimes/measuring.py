"""Runs a float model on samples: for its tensors' ranges, or beside its quantized form."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from litesmith.runtimes import tick
from litesmith.runtimes.litert import Runner
from litesmith.samples import Sample

Tensor = tuple[str, str]  # a signature, and a tensor's name in its subgraph


def ranges(path: str, samples: Sequence[Sample]) -> dict[Tensor, tuple[float, float]]:
    """Inputs go by their names in the signature."""
    found: dict[Tensor, tuple[float, float]] = {}
    runner = Runner(path, intermediates=True)
    for key, feed in samples:
        for name, array in (feed | runner(key, feed)).items():
            if array.dtype == np.float32:
                finite = np.isfinite(array)
                low, high = found.get((key, name), (0.0, 0.0))
                found[key, name] = (
                    float(array.min(initial=low, where=finite)),
                    float(array.max(initial=high, where=finite)),
                )
        tick()
    return found


def output_errors(exact: str, quantized: str, samples: Sequence[Sample]) -> dict[Tensor, float]:
    """As a share of the largest value; for integers, the share of them that differ."""
    errors: dict[Tensor, list[tuple[float, float]]] = defaultdict(list)
    counted = set()
    runners = Runner(exact, dequantizes=True), Runner(quantized, dequantizes=True)
    for key, feed in samples:
        expected, actual = (runner(key, feed) for runner in runners)
        for (name, wanted), got in zip(expected.items(), actual.values(), strict=True):
            if got.shape != wanted.shape:
                errors[key, name].append((wanted.size or 1, wanted.size or 1))
                counted.add((key, name))
            elif wanted.dtype.kind not in "fc":
                errors[key, name].append((np.sum(got != wanted), wanted.size))
                counted.add((key, name))
            else:
                finite = np.isfinite(wanted)
                gaps = np.nan_to_num(np.abs(got[finite] - wanted[finite]), nan=np.inf)
                errors[key, name].append(
                    (gaps.max(initial=0), np.abs(wanted[finite]).max(initial=0))
                )
        tick()
    totals = {t: np.sum(p, 0) if t in counted else np.max(p, 0) for t, p in errors.items()}
    return {tensor: float(gap / max(scale, 1e-30)) for tensor, (gap, scale) in totals.items()}


def tensor_errors(exact: str, quantized: str, samples: Sequence[Sample]) -> dict[Tensor, float]:
    """The root of the squared error over that of the squared values, for each inner tensor."""
    sums: dict[Tensor, np.ndarray[tuple[int], np.dtype[np.float64]]] = {}
    runners = [Runner(path, intermediates=True, dequantizes=True) for path in (exact, quantized)]
    for key, feed in samples:
        expected, actual = (runner(key, feed) for runner in runners)
        for name, wanted in expected.items():
            got = actual.get(name)
            if got is not None and got.shape == wanted.shape and wanted.dtype.kind == "f":
                finite = np.isfinite(wanted) & np.isfinite(got)
                parts = (got[finite] - wanted[finite], wanted[finite])
                squares = np.array([np.square(part, dtype=float).sum() for part in parts])
                sums[key, name] = sums.get((key, name), 0) + squares
    return {tensor: float(np.sqrt(gap / max(size, 1e-60))) for tensor, (gap, size) in sums.items()}
