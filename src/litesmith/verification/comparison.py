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


def differences(
    actual: Sequence[Feed], expected: Sequence[Feed], pooled: bool = False
) -> list[Difference]:
    """Return the worst difference for each name that both have, in the order of `actual`.

    An error is a share of the largest value in its own run, or if `pooled`, in any run.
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
    return list(worst.values())


def _largest(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _distance(actual: Array, expected: Array, least_scale: float) -> tuple[float, str]:
    if actual.shape != expected.shape:
        return np.inf, f"has the shape {list(actual.shape)}, not {list(expected.shape)}"
    if expected.dtype.kind not in "fcV":
        count = int(np.sum(actual.astype(object) != expected.astype(object)))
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
