"""The passes between reading a model and writing it, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from litesmith import ops, passes, targets
from litesmith.diagnostics.errors import Problem, UsageError, unknown_name
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.output_file import replacing
from litesmith.ir import Graph, Model
from litesmith.ir.text import model_text
from litesmith.ir.verifier import verify
from litesmith.passes.shared_weights import WeightGuard, share_weights
from litesmith.precision import integer_kernels, ranges, steps
from litesmith.precision.narrow_sources import store_narrowly
from litesmith.precision.recipe import Recipe
from litesmith.rewrite import Driver, Effect, Journal, NearMiss, Rule
from litesmith.targets.copies import add_copies
from litesmith.targets.kernels import check_kernels
from litesmith.targets.late_shapes import defer_shapes
from litesmith.targets.outputs import separate_outputs
from litesmith.targets.target import targeting


class Pass(NamedTuple):
    name: str
    summary: str
    rules: Sequence[Rule] = ()
    run: Callable[[Graph], Sequence[Problem] | None] | None = None
    is_optional: bool = False


PASSES = [
    Pass("narrow-integers", "compute in int32 what is proven to fit", passes.NARROWING_RULES),
    Pass("optimize", "simplify and fuse, to a fixed point", passes.RULES, is_optional=True),
    Pass("share-weights", "store weights once, however many layers read them"),
    Pass(
        "chunk-loops",
        "keep long loops from copying their results",
        passes.CHUNKING_RULES,
        is_optional=True,
    ),
    Pass("legalize", "rewrite what the target has no kernel for", targets.LEGALIZING_RULES),
    Pass("tidy", "clean up after legalizing", passes.TIDYING_RULES, is_optional=True),
    Pass("check-kernels", "refuse what still has no kernel", run=check_kernels),
    Pass("fuse", "use the options of LiteRT's kernels", targets.FUSING_RULES, is_optional=True),
    Pass(
        "integer-kernels",
        "run on integers where ranges are known",
        integer_kernels.rules,
        is_optional=True,
    ),
    Pass("shrink-weights", "store weights as --quantize says"),
    Pass("defer-shapes", "keep LiteRT from checking a region too early", run=defer_shapes),
    Pass("separate-outputs", "give each output a tensor of its own", run=separate_outputs),
    Pass("add-copies", "keep LiteRT from overwriting what it still needs", run=add_copies),
    Pass("verify", "check the IR's invariants", run=verify),
]
RNN_FORMS = ("while", "unroll", "fused")
OPTIONAL_PASSES = [each.name for each in PASSES if each.is_optional]
RULES = {rule.name: rule for each in PASSES for rule in each.rules}


@dataclass(frozen=True)
class Settings:
    fast_math: bool = False
    disabled: Collection[str] = ()
    watched: Collection[str] = ()
    dump_folder: Path | None = None
    rnn: str = "while"
    target: str = "litert"
    own_rules: Sequence[Rule] = ()
    recipe: Recipe = field(default_factory=Recipe)

    def __post_init__(self) -> None:
        _check_names(self.disabled, self.watched, self.rules)
        for flag, choice, known in (
            ("--rnn form", self.rnn, RNN_FORMS),
            ("--target", self.target, targets.TARGETS),
        ):
            if choice not in known:
                raise UsageError(f"there is no {flag} '{choice}': choose {', '.join(known)}")
        if self.recipe.changes_ends and "integer-kernels" in self.disabled:
            raise UsageError("--io-type is part of the integer-kernels pass, which is disabled")
        if self.rnn != "while" and "optimize" in self.disabled:
            raise UsageError(f"--rnn {self.rnn} is part of the optimize pass, which is disabled")

    @property
    def rules(self) -> dict[str, Rule]:
        return RULES | {rule.name: rule for rule in self.own_rules}

    def enables(self, rule: Rule) -> bool:
        is_allowed = self.fast_math or rule.effect is not Effect.APPROXIMATE
        is_meant = rule.only_for in ("", self.rnn, self.target)
        return is_allowed and is_meant and rule.name not in self.disabled


class Compilation:
    """One run of the passes, and its record. The journal follows the optional ones."""

    def __init__(self, settings: Settings | None = None, journal: Journal | None = None) -> None:
        self.settings = settings or Settings()
        self.target = targets.TARGETS[self.settings.target]
        self.journal = journal
        # With --quantize, the source's weights are read as float32 and narrowed anew.
        is_plain = self.settings.recipe == Recipe()
        self.narrow_weights = self.target.narrow_weights if is_plain else ()
        self.seconds: dict[str, float] = {}
        self.hits: dict[str, Counter[str]] = {}
        self.near_misses: list[NearMiss] = []

    def stage(self, name: str) -> Stage:
        return Stage(name, self.seconds)

    def run(self, model: Model, only: Collection[str] = ()) -> None:
        """Problems go to `model.problems`, and do not stop the search for more."""
        self._dump(model, 0, "read")
        if self.settings.recipe.input_statistics:
            with self.stage("integer-kernels"):
                for graph in model.graphs.values():
                    ranges.assume_input_ranges(graph, self.settings.recipe)
        for number, each in enumerate(PASSES, 1):
            if each.name in only if only else each.name not in self.settings.disabled:
                with targeting(self.target):
                    self._run_pass(each, model)
                self._dump(model, number, each.name)

    def _run_pass(self, each: Pass, model: Model) -> None:
        if each.name in ("share-weights", "shrink-weights"):
            with self.stage(each.name):
                self._store_weights(each, list(model.graphs.values()))
            return
        guard = None
        if each.name == "optimize":
            with self.stage(each.name):
                trial = self._driver(each, model.is_quantized, None, None)
                keeps_float16 = "float16" in self.narrow_weights
                guard = WeightGuard(model.graphs.values(), trial.run, keeps_float16)
        driver = self._driver(each, model.is_quantized, self.journal, guard)
        for key, graph in list(model.graphs.items()):
            with model.attempting(key), self.stage(each.name):
                found = self._apply(each, graph, driver)
                problems = model.problems.setdefault(key, [])
                problems += [replace(problem, stage=each.name) for problem in found]
        if each.rules:
            self.hits.setdefault(each.name, Counter()).update(driver.hits)
            self.near_misses += driver.near_misses

    def _store_weights(self, each: Pass, graphs: list[Graph]) -> None:
        recipe = self.settings.recipe
        if each.name == "share-weights":
            # Only a dense layer has a kernel for integer weights.
            share_weights(graphs, shares_transposes=recipe == Recipe() or recipe.mode == "fp16")
        else:
            steps.shrink_weights(graphs, recipe, self.settings.target)
            store_narrowly(graphs, self.narrow_weights)

    def _driver(
        self, each: Pass, keeps_bits: bool, journal: Journal | None, guard: WeightGuard | None
    ) -> Driver:
        settings = self.settings
        rules = [*settings.own_rules, *each.rules] if each.name == "optimize" else each.rules
        if keeps_bits and each.is_optional and not settings.fast_math:
            rules = [rule for rule in rules if rule.effect is Effect.EXACT]
        journal = journal if each.is_optional else None
        enabled = filter(settings.enables, rules)
        return Driver(enabled, each.name, settings.watched, journal, each.is_optional, guard)

    def _apply(self, each: Pass, graph: Graph, driver: Driver) -> list[Problem]:
        settings = self.settings
        if each.run:
            return [problem for part in graph.with_regions() for problem in each.run(part) or ()]
        driver.problems = []
        if each.name == "integer-kernels":
            steps.use_ranges(graph, settings.recipe, settings.target, lambda: driver.run(graph))
        else:
            driver.run(graph)
        if each.name == "optimize" and settings.rnn != "while":
            if any(isinstance(operation.op, ops.While) for operation in graph.operations()):
                rule = "unroll_loop" if settings.rnn == "unroll" else "fuse_lstm"
                warn(f"--rnn {settings.rnn} left a loop as it was; --why {rule} gives the reason")
        return driver.problems

    def _dump(self, model: Model, number: int, name: str) -> None:
        if folder := self.settings.dump_folder:
            with self.stage("dump-ir"):
                folder.mkdir(parents=True, exist_ok=True)
                with replacing(folder / f"{number}-{name}.ir") as file:
                    file.write(model_text(model).encode())


def _check_names(
    disabled: Collection[str], watched: Collection[str], rules: Collection[str]
) -> None:
    required = {each.name for each in PASSES if not each.is_optional}
    required |= {rule.name for each in PASSES if not each.is_optional for rule in each.rules}
    for name in required.intersection(disabled):
        raise UsageError(f"'{name}' cannot be disabled: LiteRT could not run the result")
    for names, what, known in (
        (disabled, "pass or rule", [*OPTIONAL_PASSES, *rules]),
        (watched, "rule", list(rules)),
    ):
        for name in set(names).difference(known):
            refusal = unknown_name(what, name, known)
            close = refusal.hint + " " if refusal.hint.endswith("?") else ""
            raise UsageError(f"{refusal.message}: {close}`litesmith passes` lists them")
