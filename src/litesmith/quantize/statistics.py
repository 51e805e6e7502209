"""What calibration learns of one tensor. Its memory does not grow with the number of samples."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from litesmith.ir import Array
from litesmith.ir.types import FLOAT32
from litesmith.quantize.ranges import Range

# A number's bin is its sign, its exponent and four more bits, so no range is needed beforehand.
_DROPPED_BITS = 19
_BINS = 1 << (32 - _DROPPED_BITS)
MAX_COUNTED = 1 << 16  # elements of one array that go into the histogram
MAX_CHANNELS = 1 << 16
BATCH_ELEMENTS = 1 << 13  # smaller arrays, such as those of one step of a loop, are pooled
MAX_EXAMPLES = 16
MASKED = -1e3  # a score this far down stands for "never"
# Other inputs reach further than the samples, so no range shrinks by more than a quarter.
_CLIPPING_SHARES = np.linspace(1, 0.75, 9)


class Statistics:
    """Call `add` for each array, and `finish` before reading anything.

    The channels are the indices of the last axis, if that has a fixed size. Non-finite elements
    count as zeros.
    """

    def __init__(
        self, channels: int, keeps_gram: bool = False, keeps_examples: bool = False
    ) -> None:
        self.channels = channels if 0 < channels <= MAX_CHANNELS else 1
        self.rows = 0
        self.is_finite = True
        self.lows = np.zeros(self.channels, FLOAT32)
        self.highs = np.zeros(self.channels, FLOAT32)
        self._sums = np.zeros(self.channels)
        self._squares = np.zeros(self.channels)
        self._histogram = np.zeros(_BINS, FLOAT32)
        self.gram = np.zeros((self.channels,) * 2, FLOAT32) if keeps_gram else None
        self.examples: list[Array] | None = [] if keeps_examples else None
        self._pending: list[Array] = []
        self._pending_elements = 0

    def add(self, array: Array) -> None:
        if self.examples is not None and len(self.examples) < MAX_EXAMPLES:
            self.examples.append(array)
        if array.size:
            self._pending.append(array.reshape(-1, self.channels))
            self._pending_elements += array.size
        # Each update of a Gram matrix costs its whole size, however few the rows.
        enough = BATCH_ELEMENTS if self.gram is None else self.gram.size // 8
        if self._pending_elements >= enough:
            self.finish()

    def finish(self) -> None:
        if not self._pending:
            return
        rows = self._pending[0] if len(self._pending) == 1 else np.concatenate(self._pending)
        self._pending = []
        self._pending_elements = 0
        lows = rows.min(0)
        highs = rows.max(0)
        if not (np.isfinite(lows).all() and np.isfinite(highs).all()):
            self.is_finite = False
            rows = np.nan_to_num(rows, posinf=0, neginf=0)
            lows = rows.min(0)
            highs = rows.max(0)
        self.rows += len(rows)
        np.minimum(self.lows, lows, out=self.lows)
        np.maximum(self.highs, highs, out=self.highs)
        with np.errstate(over="ignore", invalid="ignore"):  # a mask may hold the lowest float
            self._sums += np.ones(len(rows), FLOAT32) @ rows
            self._squares += np.einsum("rc,rc->c", rows, rows)
            if self.gram is not None:
                self.gram += rows.T @ rows
        stride = -(-rows.size // MAX_COUNTED)
        while np.gcd(stride, self.channels) > 1:  # so that every channel is counted
            stride += 1
        bins = np.ravel(rows)[::stride].view(np.uint32) >> _DROPPED_BITS
        self._histogram += np.bincount(bins, minlength=_BINS) * stride

    @cached_property
    def range(self) -> Range:
        """It includes zero."""
        return Range(float(self.lows.min()), float(self.highs.max()))

    @property
    def magnitudes(self) -> Array:
        return np.maximum(-self.lows, self.highs)

    @property
    def means(self) -> Array:
        return self._sums / max(self.rows, 1)

    @property
    def mean_squares(self) -> Array:
        return self._squares / max(self.rows, 1)

    @cached_property
    def typical_magnitude(self) -> float:
        """The magnitude that a quarter of the nonzero elements exceed. Outliers do not move it."""
        numbers, counts = self._nonzero_bins()
        if not len(numbers):
            return 0.0
        order = np.argsort(np.abs(numbers))
        below = np.cumsum(counts[order])
        return float(abs(numbers[order[np.searchsorted(below, 0.75 * below[-1])]]))

    @cached_property
    def unmasked_range(self) -> Range:
        numbers, _ = self._nonzero_bins()
        return Range(float(numbers[numbers > MASKED].min(initial=0)), self.range.high)

    @cached_property
    def least_error_range(self) -> Range:
        """The range at which 256 levels give the least squared error of rounding and clipping."""
        numbers, counts = self._nonzero_bins()
        low, high = self.range
        if not len(numbers):
            return self.range
        numbers = np.clip(numbers, low, high)
        lows = low * _CLIPPING_SHARES
        highs = high * _CLIPPING_SHARES
        below = np.square(np.maximum(lows[:, None] - numbers, 0)) @ counts
        above = np.square(np.maximum(numbers - highs[:, None], 0)) @ counts
        rounding = np.square((highs - lows[:, None]) / 255) / 12 * counts.sum()
        errors = below[:, None] + above + rounding
        best_low, best_high = np.unravel_index(errors.argmin(), errors.shape)
        return Range(float(lows[best_low]), float(highs[best_high]))

    def _nonzero_bins(self) -> tuple[Array, Array]:
        """Return the middle of each occupied bin but those of zero, and its count."""
        bins = np.flatnonzero(self._histogram).astype(np.uint32)
        bins = bins[bins % (_BINS // 2) != 0]
        middles = ((bins << _DROPPED_BITS) | (1 << (_DROPPED_BITS - 1))).view(FLOAT32)
        return middles.astype(float), self._histogram[bins].astype(float)
