"""Values on which a comparison would show nothing, and a calibration would be useless."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.ir import Array
from litesmith.samples.storing import Samples
from litesmith.samples.types import Sample
from litesmith.samples.values import has_fractions, non_finite

_REAL_INPUTS = "give inputs like those that the model will see, and check their preprocessing"
_FINITE = "drop such samples, or put finite numbers there; in a mask, use a large one"


@dataclass
class _Seen:
    """What the arrays for one input have held so far."""

    nonzero: bool = False
    fractions: bool = False
    other_than_nan: bool = False
    finite: bool = False
    first_non_finite: str = ""

    def add(self, name: str, array: Array) -> None:
        self.nonzero = self.nonzero or bool(array.any())
        if has_fractions(array):
            self.fractions = True
            self.other_than_nan = self.other_than_nan or not np.isnan(array).all()
            self.finite = self.finite or bool(np.isfinite(array).any())
            self.first_non_finite = self.first_non_finite or non_finite({name: array})


def checked(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Pass the samples on, and refuse or warn once the last has gone by."""
    inputs: dict[tuple[str, str], _Seen] = defaultdict(_Seen)
    for sample in samples:
        for name, array in sample.feed.items():
            if array.size:
                inputs[sample.signature, name].add(name, array)
        yield sample
    is_blank = bool(inputs) and not any(seen.nonzero for seen in inputs.values())
    require(not is_blank, "the samples are all zero", _REAL_INPUTS)
    for (_, name), seen in inputs.items():
        if not seen.fractions:
            continue  # a mask or a segment number may well be zero throughout
        require(seen.other_than_nan, f"the data for '{name}' is all NaN", _REAL_INPUTS)
        require(seen.finite, f"the data for '{name}' holds infinities, and nothing finite", _FINITE)
        if seen.first_non_finite:
            warn(seen.first_non_finite)
        if not seen.nonzero:
            warn(f"the data for '{name}' is all zero, so it shows nothing about other values")


def require_finite(samples: Iterable[Sample], consequence: str) -> None:
    if isinstance(samples, Samples):
        findings = [record.non_finite for record in samples.records]
    else:
        findings = [non_finite(sample.feed) for sample in samples]
    for number, found in enumerate(findings, 1):
        require(not found, f"{found} in sample {number:,}, {consequence}", _FINITE)
