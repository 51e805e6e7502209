"""Applies the rules of one pass to a model's graphs, and records what they did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.stages import Stage
from litesmith.ir import Graph, Model
from litesmith.options import Options
from litesmith.rewrite import Driver, Effect, Journal, NearMiss, Rule
from litesmith.rewrite.driver import Veto


def is_enabled(rule: Rule, options: Options) -> bool:
    is_allowed = options.fast_math or rule.effect is not Effect.APPROXIMATE
    return is_allowed and rule.name not in options.disabled


class Rewriter:
    """The rules of an optional pass may be left out, so only they are guarded and journaled."""

    def __init__(
        self,
        name: str,
        rules: Sequence[Rule],
        model: Model,
        options: Options,
        is_optional: bool,
        journal: Journal | None,
    ) -> None:
        self._name = name
        self._model = model
        self._options = options
        self.guards_rounding = is_optional
        self._journal = journal if is_optional else None
        self._rules = [rule for rule in rules if is_enabled(rule, options)]
        # Only the optional rules may be left out. A callee gets the exact ones alone, since the
        # guard on rounding cannot see what reads its results.
        self._exact_rules = [r for r in self._rules if r.effect is Effect.EXACT or not is_optional]
        if model.is_quantized and not options.fast_math:
            self._rules = self._exact_rules
        self._context: dict[str, object] = {"target": options.target, "options": options}
        self.rule_counts: Counter[str] = Counter()
        self.near_misses: list[NearMiss] = []

    def give(self, **context: object) -> None:
        """Fill in further keyword-only parameters of the rules."""
        self._context |= context

    def for_each_graph(self, work: Callable[[Graph], Iterable[Problem] | None]) -> None:
        """Its problems are noted in the model. A failure drops only an optional signature."""
        callees = [(key, graph) for graph, key in self._model.callees.items()]
        for key, graph in [*self._model.graphs.items(), *callees]:
            with self._model.attempting(key), Stage(self._name):
                found = [replace(problem, stage=self._name) for problem in work(graph) or ()]
                self._model.problems.setdefault(key, []).extend(found)

    def to_fixed_point(self, graph: Graph, veto: Veto | None = None) -> list[Problem]:
        driver = self._driver(graph, self._journal, veto)
        driver.run(graph)
        return self._recorded(driver)

    def once(self, graph: Graph) -> list[Problem]:
        driver = self._driver(graph, self._journal, None)
        driver.run_once(graph)
        return self._recorded(driver)

    def on_trial(self, graph: Graph) -> None:
        """Like `to_fixed_point`, for a graph that is thrown away. Nothing is recorded."""
        self._driver(graph, None, None).run(graph)

    def _driver(self, graph: Graph, journal: Journal | None, veto: Veto | None) -> Driver:
        watched = self._options.watched
        chosen = self._exact_rules if graph in self._model.callees else self._rules
        rules = [rule.with_context(**self._context) for rule in chosen]
        return Driver(rules, self._name, watched, journal, self.guards_rounding, veto)

    def _recorded(self, driver: Driver) -> list[Problem]:
        self.rule_counts.update(driver.rule_counts)
        self.near_misses += driver.near_misses
        return driver.problems
