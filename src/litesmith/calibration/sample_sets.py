"""Which samples calibrate a model, and on which its errors are measured."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from litesmith import samples
from litesmith.diagnostics.notices import warn
from litesmith.ir import Model
from litesmith.options import Options
from litesmith.options.recipe import Recipe
from litesmith.samples import Samples

MOST_TESTED = 200  # of each signature
HELD_OUT_SHARE = 8  # one sample in this many is not calibrated on,
FEWEST_TO_HOLD_OUT = 16  # if there are this many,
MOST_HELD_OUT = 64  # up to this many


class SampleSets:
    """It reads the samples at once, so that bad ones are named first."""

    def __init__(self, model: Model, options: Options, recipe: Recipe, scratch: Path) -> None:
        self._model = model
        self._recipe = recipe
        self.calibration: Samples | None = None
        self.data: Samples | None = None
        if options.calibration is not None:
            self.calibration = samples.read(options.calibration, model, scratch)
            self._check(self.calibration)
        if options.data is not None:
            self.data = samples.read(options.data, model, scratch)

    def _check(self, found: Samples) -> None:
        if self._recipe.is_calibrated:
            samples.require_finite(found, "which no range of integers can hold")
        for key in sorted(self._model.graphs.keys() - set(found.signatures)):
            warn(f"there are no samples for the signature '{key}', so it is not calibrated")

    def fitted(self) -> Samples:
        """Return the samples that ranges and weights are fitted to."""
        assert self.calibration is not None
        indices = set(range(len(self.calibration))).difference(self._held_out)
        return self.calibration.take(sorted(indices))

    @property
    def measured_on(self) -> str:
        if self.data is not None:
            return "data"
        return "held out" if self._held_out else "calibration"

    def tested(self, limit: int = MOST_TESTED) -> Samples:
        """Return the samples on which errors are reported."""
        found = self.calibration if self.data is None else self.data
        assert found is not None
        return samples.some(
            found.take(self._held_out) if self._held_out else found, limit, self._model
        )

    def some_of_calibration(self, limit: int = MOST_TESTED) -> Samples:
        assert self.calibration is not None
        return samples.some(self.calibration, limit, self._model)

    @cached_property
    def _held_out(self) -> Sequence[int]:
        """The indices of the samples that only measure. A stream cannot have gaps."""
        is_fitted = self._recipe.is_calibrated or "int4" in self._recipe.modes
        if self.calibration is None or self.data is not None:
            return []
        if not is_fitted or samples.keeps_state(self._model):
            return []
        by_signature: dict[str, list[int]] = {}
        for index, key in enumerate(self.calibration.signatures):
            by_signature.setdefault(key, []).append(index)
        if min(map(len, by_signature.values())) < FEWEST_TO_HOLD_OUT:
            return []
        chosen = []
        for indices in by_signature.values():
            stride = max(HELD_OUT_SHARE, len(indices) // MOST_HELD_OUT)
            chosen += indices[stride // 2 :: stride]
        return chosen
