"""Values on which a comparison would show nothing, and a calibration would be useless."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.notices import warn
from litesmith.ir import Array
from litesmith.ir.types import is_float
from litesmith.samples.types import Feed, Sample

_REAL_INPUTS = "give inputs like those that the model will see, and check their preprocessing"
_FINITE = "drop such samples, or put finite numbers there; in a mask, use a large one"


def check(samples: Sequence[Sample]) -> None:
    by_input: dict[tuple[str, str], list[Array]] = defaultdict(list)
    for key, feed in samples:
        for name, array in feed.items():
            if array.size:
                by_input[key, name].append(array)
    is_blank = bool(by_input) and all(is_zero(feed) for _, feed in samples)
    require(not is_blank, "the samples are all zero", _REAL_INPUTS)
    for (_, name), arrays in by_input.items():
        if not _has_fractions(arrays[0]):
            continue  # a mask or a segment number may well be zero throughout
        if all(np.isnan(array).all() for array in arrays):
            raise Refusal(f"the data for '{name}' is all NaN", _REAL_INPUTS)
        if not any(np.isfinite(array).any() for array in arrays):
            raise Refusal(f"the data for '{name}' holds infinities, and nothing finite", _FINITE)
        if found := next(filter(None, (non_finite({name: array}) for array in arrays)), ""):
            warn(found)
        if not any(array.any() for array in arrays):
            warn(f"the data for '{name}' is all zero, so it shows nothing about other values")


def is_zero(feed: Feed) -> bool:
    return not any(array.any() for array in feed.values())


def non_finite(feed: Feed) -> str:
    """Describe the first array that holds NaN or infinities. The text is empty if none does."""
    for name, array in feed.items():
        if _has_fractions(array) and not np.isfinite(array).all():
            kinds = {"NaN": np.isnan(array).any(), "infinities": np.isinf(array).any()}
            return f"the data for '{name}' holds {' and '.join(filter(kinds.get, kinds))}"
    return ""


def require_finite(samples: Sequence[Sample], consequence: str) -> None:
    for number, (_, feed) in enumerate(samples, 1):
        found = non_finite(feed)
        require(not found, f"{found} in sample {number:,}, {consequence}", _FINITE)


def _has_fractions(array: Array) -> bool:
    return is_float(array.dtype) or array.dtype.kind == "c"
