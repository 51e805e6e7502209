"""What the quantizing passes are told about the samples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from litesmith.ir import Array, Constant, Value

if TYPE_CHECKING:
    from litesmith.quantize.statistics import Statistics


@dataclass
class Calibration:
    statistics: Mapping[Value, Statistics] = field(default_factory=dict)
    # For the result of a dense layer that gets four bits, the sum of x^T x over its inputs.
    grams: Mapping[Value, Array] = field(default_factory=dict)
    # Values that become further outputs under these names, so that their errors can be measured.
    probes: Mapping[Value, str] = field(default_factory=dict)
    # Rounding to four bits is slow, and a search compiles the same weights many times.
    four_bit_weights: dict[Constant, Constant | None] = field(default_factory=dict)
