"""How far two sets of answers are apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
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
    for ours, theirs in zip(actual, expected, strict=True):
        for name in filter(theirs.__contains__, ours):
            found = Difference(name, *_distance(ours[name], theirs[name], scales[name]))
            worst[name] = max(worst.get(name, found), found, key=lambda each: each.error)
    if pooled:
        return [_with_noise(each, actual, expected) for each in worst.values()]
    return list(worst.values())


def _with_noise(worst: Difference, actual: Sequence[Feed], expected: Sequence[Feed]) -> Difference:
    pairs = [(x[worst.name], y[worst.name]) for x, y in zip(actual, expected, strict=True)]
    if not worst.error or any(x.shape != y.shape for x, y in pairs):
        return worst
    if pairs[0][1].dtype.kind not in "fcV":
        share = sum(_count_unequal(x, y) for x, y in pairs) / sum(y.size for _, y in pairs)
        return worst._replace(noise=share, is_count=True)
    if worst.error == np.inf:
        return worst
    gap_squares = 0.0
    squares = 0.0
    for ours, theirs in pairs:
        finite = np.isfinite(theirs)
        wanted = theirs[finite].astype(complex if theirs.dtype.kind == "c" else float)
        gap_squares += float(np.linalg.norm(ours[finite] - wanted)) ** 2
        squares += float(np.linalg.norm(wanted)) ** 2
    noise = (gap_squares / squares) ** 0.5 if squares else np.inf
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
