"""How far two sets of answers are apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from litesmith.ir import Array
from litesmith.samples import Feed

SMALLEST_SCALE = 1e-3  # an answer that is all but zero would make any rounding look large


class Difference(NamedTuple):
    name: str
    error: float
    description: str  # goes after "it", as in "is off by 0.3 of its largest value"
    # Over all runs, the errors' root mean square as a share of the answers' own.
    noise: float = np.inf
    is_count: bool = False  # for integers, `noise` is the share of the elements that differ

    @property
    def figure(self) -> float:
        """The one number that a summary gives."""
        return self.noise if self.is_count else self.error


def differences(
    actual: Sequence[Feed], expected: Sequence[Feed], pooled: bool = False
) -> list[Difference]:
    """Return the worst difference for each name that both have, in the order of `actual`.

    An error is a share of the largest value in its own run, or if `pooled`, in any run. Only
    then is the noise measured too.
    """
    scales: dict[str, float] = defaultdict(lambda: SMALLEST_SCALE)
    if pooled:
        for run in expected:
            for name, array in run.items():
                if array.dtype.kind in "fcV":
                    scales[name] = max(scales[name], _largest(array))
    worst: dict[str, Difference] = {}
    totals: dict[str, _Totals] = defaultdict(_Totals)
    for ours, theirs in zip(actual, expected, strict=True):
        for name in filter(theirs.__contains__, ours):
            found = Difference(name, *_distance(ours[name], theirs[name], scales[name]))
            worst[name] = max(worst.get(name, found), found, key=lambda each: each.error)
            if pooled:
                totals[name].add(ours[name], theirs[name], found.error)
    if pooled:
        return [_with_noise(each, totals[name]) for name, each in worst.items()]
    return list(worst.values())


@dataclass
class _Totals:
    """Sums over the runs of one output, so that no run has to be kept."""

    has_other_shapes: bool = False
    elements: int = 0  # this count and the next are of integers only
    unequal: int = 0
    gap_squares: float = 0.0
    squares: float = 0.0

    def add(self, actual: Array, expected: Array, error: float) -> None:
        if actual.shape != expected.shape:
            self.has_other_shapes = True
        elif expected.dtype.kind not in "fcV":
            self.elements += expected.size
            self.unequal += _count_unequal(actual, expected)
        elif error < np.inf:
            finite = np.isfinite(expected)
            wanted = expected[finite].astype(complex if expected.dtype.kind == "c" else float)
            self.gap_squares += float(np.linalg.norm(actual[finite] - wanted)) ** 2
            self.squares += float(np.linalg.norm(wanted)) ** 2


def _with_noise(worst: Difference, totals: _Totals) -> Difference:
    if not worst.error or totals.has_other_shapes:
        return worst
    if totals.elements:
        return worst._replace(noise=totals.unequal / totals.elements, is_count=True)
    if worst.error == np.inf:
        return worst
    noise = (totals.gap_squares / totals.squares) ** 0.5 if totals.squares else np.inf
    description = f"{worst.description} and by {noise:.2g} in root mean square"
    return worst._replace(noise=noise, description=description)


def _count_unequal(actual: Array, expected: Array) -> int:
    return int(np.sum(actual.astype(object) != expected.astype(object)))


def _largest(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _distance(actual: Array, expected: Array, least_scale: float) -> tuple[float, str]:
    if actual.shape != expected.shape:
        return np.inf, f"has the shape {list(actual.shape)}, not {list(expected.shape)}"
    if expected.dtype.kind not in "fcV":
        count = _count_unequal(actual, expected)
        return np.inf if count else 0.0, f"differs in {count:,} of {expected.size:,} elements"
    wide = complex if expected.dtype.kind == "c" else float
    actual = actual.astype(wide)
    expected = expected.astype(wide)
    finite = np.isfinite(expected)
    if (np.isfinite(actual) != finite).any() or not np.array_equal(
        actual[~finite], expected[~finite], equal_nan=True
    ):
        return np.inf, "is infinite or NaN in other places"
    scale = max(_largest(expected), least_scale)
    error = float(np.abs(actual[finite] - expected[finite]).max(initial=0) / scale)
    return error, f"is off by {error:.2g} of its largest value"
