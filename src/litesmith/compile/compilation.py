"""One run of the passes, with its record of times, rewrites and near misses."""

from __future__ import annotations

from collections import Counter

from litesmith.compile import passes
from litesmith.compile.names import FORMER_NAMES, check_names
from litesmith.compile.rewriter import Rewriter, is_enabled
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.output_file import replacing
from litesmith.ir import Model
from litesmith.options import Options
from litesmith.rewrite import Journal, NearMiss


class Compilation:
    def __init__(self, options: Options, journal: Journal | None = None) -> None:
        """The journal follows the optional passes, and may stop them early."""
        check_names(options)
        self.options = options
        self.journal = journal
        self.seconds: dict[str, float] = {}
        self.rule_counts: dict[str, Counter[str]] = {}
        self.near_misses: list[NearMiss] = []
        self.advice: list[str] = []  # for the summary; unlike a warning, it tells of no fault

    def stage(self, name: str) -> Stage:
        return Stage(name, self.seconds)

    def run(self, model: Model, part: range = range(len(passes.PASSES))) -> None:
        """Problems go to `model.problems`, and do not stop the search for more."""
        if part.start == 0:
            self._dump(model, 0, "read")
        for index in part:
            each = passes.PASSES[index]
            if each.name not in self.options.disabled:
                self.seconds.setdefault(each.name, 0)
                if each.is_needed(model, self.options):
                    self._run_pass(each, model)
                self._dump(model, index + 1, each.name)

    def explanation(self, name: str) -> list[str]:
        """What --why prints for a rule."""
        name = FORMER_NAMES.get(name, name)
        rules = [rule for each in passes.PASSES for rule in each.rules(self.options)]
        if not any(rule.name == name and is_enabled(rule, self.options) for rule in rules):
            return [f"{name}: did not run; it is disabled, or needs --fast-math, --rnn or --target"]
        count = sum(counts[name] for counts in self.rule_counts.values())
        misses = dict.fromkeys(str(miss) for miss in self.near_misses if miss.rule == name)
        return [f"{name}: applied {count}, near misses {len(misses)}", *(f"  {m}" for m in misses)]

    def _run_pass(self, each: passes.Pass, model: Model) -> None:
        rules = each.rules(self.options)
        rewriter = Rewriter(each.name, rules, model, self.options, each.is_optional, self.journal)
        with self.stage(each.name):
            each.run(model, self.options, rewriter)
        self.rule_counts.setdefault(each.name, Counter()).update(rewriter.rule_counts)
        self.near_misses += rewriter.near_misses

    def _dump(self, model: Model, number: int, name: str) -> None:
        if folder := self.options.dump_folder:
            from litesmith.ir.text import model_text

            with self.stage("dump-ir"):
                folder.mkdir(parents=True, exist_ok=True)
                with replacing(folder / f"{number:02}-{name}.ir") as file:
                    file.write(model_text(model).encode())
