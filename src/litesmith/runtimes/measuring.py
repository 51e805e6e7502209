"""Runs a quantized model beside its float form, and measures how far apart they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from litesmith.ir import Array
from litesmith.runtimes import tick
from litesmith.samples import Sample

Tensor = tuple[str, str]  # a signature, and the name of one of its outputs


class Deviation:
    """Sums over one tensor's answers. Elements that are not finite in float are left out."""

    def __init__(self) -> None:
        self.is_float = True
        self._largest_gap = 0.0
        self._largest = 0.0
        self._gap_squares = 0.0
        self._squares = 0.0
        self._cosines: list[float] = []
        self._compared = 0  # elements, or for floats rows along the last axis
        self._agreeing = 0

    def add(self, actual: Array, expected: Array) -> None:
        if actual.shape != expected.shape or expected.dtype.kind not in "fc":
            self.is_float = False
            self._compared += max(expected.size, 1)
            if actual.shape == expected.shape:
                self._agreeing += int(np.sum(actual == expected)) if expected.size else 1
            return
        if not expected.size:
            return
        if expected.ndim and expected.dtype.kind == "f":
            self._compared += expected.size // expected.shape[-1]
            self._agreeing += int(np.sum(actual.argmax(-1) == expected.argmax(-1)))
        is_finite = np.isfinite(expected)
        if not is_finite.all():
            actual = actual[is_finite]
            expected = expected[is_finite]
        gaps = np.nan_to_num(np.abs(actual - expected), nan=np.inf, posinf=np.inf)
        squares = _dot(expected, expected)
        self._largest_gap = max(self._largest_gap, float(gaps.max(initial=0)))
        self._largest = max(self._largest, float(np.abs(expected).max(initial=0)))
        self._gap_squares += _dot(gaps, gaps)
        self._squares += squares
        if lengths := np.sqrt(squares * _dot(actual, actual)):
            self._cosines.append(float(np.nan_to_num(_dot(actual, expected) / lengths)))

    @property
    def error(self) -> float:
        """The largest gap over the largest value; for integers, the share of them that differ."""
        if not self.is_float:
            return 1 - self.agreement
        return self._largest_gap / max(self._largest, 1e-30)

    @property
    def relative_rms(self) -> float:
        return float(np.sqrt(self._gap_squares / max(self._squares, 1e-60)))

    @property
    def cosine(self) -> float:
        """The mean over the samples."""
        return float(np.mean(self._cosines)) if self._cosines else float(not self._gap_squares)

    @property
    def agreement(self) -> float:
        """The share of rows whose largest element is the same one."""
        return self._agreeing / self._compared if self._compared else 1.0


def deviations(
    exact: str,
    quantized: str,
    names: Mapping[str, Sequence[str]],
    samples: Iterable[Sample],
    bounds: Mapping[str, tuple[float, float]],
) -> dict[Tensor, Deviation]:
    """`names` are each signature's outputs in the quantized file, in order.

    An output with `bounds` is compared only within them, since nothing reads more of it.
    """
    from litesmith.runtimes.litert import Runner

    found: dict[Tensor, Deviation] = defaultdict(Deviation)
    run_exact = Runner(exact, dequantizes=True)
    run_quantized = Runner(quantized, dequantizes=True)
    for key, feed in samples:
        expected = run_exact(key, feed)
        actual = run_quantized(key, feed)
        if not all(name in actual for name in names[key]):  # a file without signatures
            actual = dict(zip(names[key], actual.values(), strict=True))
        for name in names[key]:
            pair = [actual[name], expected[name]]
            if name in bounds:
                pair = [np.asarray(np.clip(each, *bounds[name])) for each in pair]
            found[key, name].add(*pair)
        tick()
    return dict(found)


def _dot(x: Array, y: Array) -> float:
    """In float32, unless that overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        product = float(np.vdot(x, y).real)
        if np.isfinite(product):
            return product
        return float(np.vdot(x.astype(complex), y.astype(complex)).real)
