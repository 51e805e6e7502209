"""Finds where wrong answers begin: at a rewrite, at a node of the source, or in the file."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from litesmith.diagnostics.errors import ConversionError, Problem
from litesmith.diagnostics.locations import UNKNOWN, Location
from litesmith.ir import Model
from litesmith.ir.outline import SourceNode
from litesmith.rewrite import Journal
from litesmith.runtimes import RunFailure
from litesmith.samples import Feed
from litesmith.verification.comparison import Difference, differences
from litesmith.verification.rewrites import JUMPS, REPORT, explain
from litesmith.verification.trial import Trial

NUDGES = 4  # tries at changing the last bits of the inputs


class Inquiry:
    def __init__(self, trial: Trial, expected: Sequence[Feed], tolerance: float) -> None:
        self._trial = trial
        self._expected = expected
        self._tolerance = tolerance

    def cause(self, converted: Path, symptom: str, outline: Sequence[SourceNode]) -> Problem:
        trial = self._trial
        journal = Journal()
        try:
            if self._is_right(fresh := trial.compiled(journal=journal)):
                return self._in_the_file(converted, fresh, symptom, outline)
            if self._is_right(trial.compiled(journal=Journal(0))):
                return self._in_a_rewrite(journal, symptom)
            if trial.framework and not trial.fallback_reason:
                return self._in_a_node(symptom)
        except (ConversionError, RunFailure) as failure:
            symptom += f"; the search for the cause stopped: {failure.errors[0]}"
        return Problem(symptom, REPORT)

    def _is_right(self, path: Path) -> bool:
        try:
            return not self._first(self._trial.answers_of(path), self._expected)
        except RunFailure:
            return False

    def _first(self, actual: Sequence[Feed], expected: Sequence[Feed]) -> Difference | None:
        return next((d for d in differences(actual, expected) if d.error > self._tolerance), None)

    def _in_a_rewrite(self, journal: Journal, symptom: str) -> Problem:
        right = 0
        wrong = len(journal.rewrites)
        while wrong - right > 1:
            middle = (right + wrong) // 2
            is_right = self._is_right(self._trial.compiled(journal=Journal(middle)))
            right, wrong = (middle, wrong) if is_right else (right, middle)
        try:
            return explain(self._trial, journal, wrong, symptom, self._tolerance)
        except RunFailure:  # the rewrite keeps the model from running
            rule, location = journal.rewrites[wrong - 1]
            message = f"{symptom}; that begins once the rule {rule} has been applied"
            return Problem(message, f"convert with --disable {rule}; please report it", location)

    def _in_a_node(self, symptom: str) -> Problem:
        places: dict[str, Location] = {}

        def show_every_node(model: Model) -> None:
            graph = model.graphs[self._trial.key]
            live = set(graph.operations())
            values = {}
            for node in model.outlines[self._trial.key]:
                for index, value in node.outputs.items():
                    name = f"{node.name}:{index}"
                    if value is not None and value.producer in live and name not in values:
                        values[name] = value
                        places[name] = node.location
            for name, value in zip(graph.output_names, graph.outputs, strict=True):
                values.setdefault(name, value)
            graph.set_outputs(values, values.values(), graph.updates)

        actual = self._trial.answers_of(self._trial.compiled(False, edit=show_every_node))
        expected = self._trial.ask_framework("inner_answers", self._trial.feeds, list(places))
        found = self._first([{name: run[name] for name in places} for run in actual], expected)
        if found is None:
            return Problem(symptom, REPORT)
        message = f"{symptom}; without any optimization, '{found.name}' is first: it {found.words}"
        if self._jumps(found, expected):
            message += f", but it moves as far in {self._trial.framework} itself"
            message += " when only the last bits of the inputs change"
            hint = f"{JUMPS}: check such a step with other --data, or raise --tolerance"
            return Problem(message, hint, places[found.name])
        return Problem(message, REPORT, places[found.name])

    def _jumps(self, found: Difference, expected: Sequence[Feed]) -> bool:
        """Whether the rounding of the inputs alone accounts for a difference of this size."""
        rng = np.random.default_rng(0)
        feeds = [_nudged(feed, rng) for _ in range(NUDGES) for feed in self._trial.feeds]
        nudged = self._trial.ask_framework("inner_answers", feeds, [found.name])
        moved = differences(nudged, [*expected] * NUDGES)
        return any(each.error >= found.error / 2 for each in moved)

    def _in_the_file(
        self, converted: Path, fresh: Path, symptom: str, outline: Sequence[SourceNode]
    ) -> Problem:
        hint = "a new float conversion is right: this file is quantized, or from another model"
        with suppress(RunFailure):
            runs = (self._trial.answers_of(path, inner=True) for path in (converted, fresh))
            if found := self._first(next(runs), next(runs)):
                location = next((n.location for n in outline if n.name == found.name), UNKNOWN)
                message = f"{symptom}; the tensor '{found.name}' is first: it {found.words}"
                return Problem(message, hint, location)
        return Problem(symptom, hint)


def _nudged(feed: Feed, rng: np.random.Generator) -> Feed:
    """Each float is moved to one of its two neighbours."""
    nudged = dict(feed)
    for name, x in feed.items():
        if x.dtype.kind == "f":
            directions = np.asarray(rng.choice([-np.inf, np.inf], x.shape), x.dtype)
            nudged[name] = np.asarray(np.nextafter(x, directions))
    return nudged
