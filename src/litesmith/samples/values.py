"""What the numbers of one sample are like."""

from __future__ import annotations

import numpy as np

from litesmith.ir import Array
from litesmith.ir.types import is_float
from litesmith.samples.types import Feed


def is_zero(feed: Feed) -> bool:
    return not any(array.any() for array in feed.values())


def non_finite(feed: Feed) -> str:
    """Describe the first array that holds NaN or infinities. The text is empty if none does."""
    for name, array in feed.items():
        if has_fractions(array) and not np.isfinite(array).all():
            kinds = {"NaN": np.isnan(array).any(), "infinities": np.isinf(array).any()}
            return f"the data for '{name}' holds {' and '.join(filter(kinds.get, kinds))}"
    return ""


def has_fractions(array: Array) -> bool:
    return is_float(array.dtype) or array.dtype.kind == "c"
