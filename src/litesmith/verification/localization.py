"""Finds where wrong answers begin: at a rewrite, at a node of the source, or in the file."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.locations import UNKNOWN, Location
from litesmith.diagnostics.problems import Problem
from litesmith.ir import Model
from litesmith.ir.outline import SourceNode
from litesmith.rewrite import Journal
from litesmith.runtimes import RunFailure
from litesmith.samples import Feed, kept_like
from litesmith.verification.comparison import Difference, differences
from litesmith.verification.harness import Harness
from litesmith.verification.rewrites import JUMPS, REPORT, explain

PERTURBATIONS = 4  # tries at changing the last bits of the inputs


class FaultLocator:
    """Converts the source again with all, some or none of the rewrites, and compares each."""

    def __init__(
        self, harness: Harness, expected: Sequence[Feed], tolerance: float, file_hint: str
    ) -> None:
        """`file_hint` is the next step if only the given file is wrong."""
        self._harness = harness
        self._expected = expected
        self._tolerance = tolerance
        self._file_hint = file_hint

    def cause(self, converted: Path, symptom: str, outline: Sequence[SourceNode]) -> Problem:
        harness = self._harness
        journal = Journal()
        try:
            if self._is_right(fresh := harness.compiled(journal=journal)):
                return self._in_the_file(converted, fresh, symptom, outline)
            if self._is_right(harness.compiled(journal=Journal(0))):
                return self._in_a_rewrite(journal, symptom)
            if harness.framework and not harness.fallback_reason:
                return self._in_a_node(symptom)
        except (ConversionError, RunFailure) as failure:
            symptom += f"; the search for the cause stopped: {failure.errors[0]}"
        return Problem(symptom, REPORT)

    def _is_right(self, path: Path) -> bool:
        try:
            return not self._first_difference(self._harness.answers_of(path), self._expected)
        except RunFailure:
            return False

    def _first_difference(
        self, actual: Sequence[Feed], expected: Sequence[Feed]
    ) -> Difference | None:
        return next((d for d in differences(actual, expected) if d.error > self._tolerance), None)

    def _in_a_rewrite(self, journal: Journal, symptom: str) -> Problem:
        """Bisect on the number of rewrites."""
        right = 0
        wrong = len(journal.rewrites)
        while wrong - right > 1:
            middle = (right + wrong) // 2
            if self._is_right(self._harness.compiled(journal=Journal(middle))):
                right = middle
            else:
                wrong = middle
        try:
            return explain(self._harness, journal, wrong, symptom, self._tolerance)
        except RunFailure:  # the rewrite keeps the model from running
            rule, location = journal.rewrites[wrong - 1]
            message = f"{symptom}; that begins once the rule {rule} has been applied"
            return Problem(message, f"convert with --disable {rule}; please report it", location)

    def _in_a_node(self, symptom: str) -> Problem:
        """Compare the result of every source node with the framework's."""
        locations: dict[str, Location] = {}

        def show_every_node(model: Model) -> None:
            graph = model.graphs[self._harness.key]
            live = set(graph.operations())
            values = {}
            for node in model.outlines[self._harness.key]:
                for index, value in node.outputs.items():
                    name = f"{node.name}:{index}"
                    if value is not None and value.producer in live and name not in values:
                        values[name] = value
                        locations[name] = node.location
            for name, value in zip(graph.output_names, graph.outputs, strict=True):
                values.setdefault(name, value)
            graph.set_outputs(values, values.values(), graph.updates)

        actual = self._harness.answers_of(self._harness.compiled(False, edit=show_every_node))
        expected = self._harness.ask_framework(
            "intermediate_answers", self._harness.feeds, list(locations)
        )
        in_order = kept_like(actual, ({name: run[name] for name in locations} for run in actual))
        found = self._first_difference(in_order, expected)
        if found is None:
            return Problem(symptom, REPORT)
        message = (
            f"{symptom}; without any optimization, '{found.name}' is first: it {found.description}"
        )
        if self._is_discontinuous(found, expected):
            message += f", but it moves as far in {self._harness.framework} itself"
            message += " when only the last bits of the inputs change"
            hint = f"{JUMPS}: check such a step with other --data, or raise --tolerance"
            return Problem(message, hint, locations[found.name])
        return Problem(message, REPORT, locations[found.name])

    def _is_discontinuous(self, found: Difference, expected: Sequence[Feed]) -> bool:
        """Whether the rounding of the inputs alone accounts for a difference of this size."""
        rng = np.random.default_rng(0)
        given = self._harness.feeds
        feeds = kept_like(given, (_perturbed(x, rng) for _ in range(PERTURBATIONS) for x in given))
        perturbed = self._harness.ask_framework("intermediate_answers", feeds, [found.name])
        repeated = kept_like(expected, (run for _ in range(PERTURBATIONS) for run in expected))
        moved = differences(perturbed, repeated)
        return any(each.error >= found.error / 2 for each in moved)

    def _in_the_file(
        self, converted: Path, fresh: Path, symptom: str, outline: Sequence[SourceNode]
    ) -> Problem:
        with suppress(RunFailure):
            actual = self._harness.answers_of(converted, intermediates=True)
            expected = self._harness.answers_of(fresh, intermediates=True)
            if found := self._first_difference(actual, expected):
                location = next((n.location for n in outline if n.name == found.name), UNKNOWN)
                message = f"{symptom}; the tensor '{found.name}' is first: it {found.description}"
                return Problem(message, self._file_hint, location)
        return Problem(symptom, self._file_hint)


def _perturbed(feed: Feed, rng: np.random.Generator) -> Feed:
    """Move each float to one of its two neighbours."""
    perturbed = dict(feed)
    for name, x in feed.items():
        if x.dtype.kind == "f":
            directions = np.asarray(rng.choice([-np.inf, np.inf], x.shape), x.dtype)
            perturbed[name] = np.asarray(np.nextafter(x, directions))
    return perturbed
