"""One signature of a source, the inputs to try it on, and the answers that count as right."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from litesmith.compile.compilation import Compilation
from litesmith.compile.passes import OPTIONAL_PASSES
from litesmith.compile.stages import compile_model
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.bundle import Source, options_for
from litesmith.formats.finding import find_model
from litesmith.formats.registry import format_of
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model
from litesmith.options import Options
from litesmith.options.recipe import Recipe
from litesmith.program import Program
from litesmith.rewrite import Journal
from litesmith.runtimes import RunFailure, run, run_litert
from litesmith.samples import Feed

UNOPTIMIZED = "the unoptimized conversion"


class Harness:
    """Runs the source, its conversions and the file under test on the same feeds."""

    def __init__(
        self,
        source: Source,
        options: Options,
        key: str,
        feeds: Sequence[Feed],
        scratch: Path,
    ) -> None:
        self._whole = source
        self._own_options = options
        if not isinstance(source, Path):
            self._own_options = options_for(key, source[key], options)
            source = source[key].path
        self.source = source.absolute()
        self.key = key
        self.feeds = feeds
        self._options = replace(options, dump_folder=None, recipe=Recipe())
        self._scratch = scratch
        self._format = format_of(find_model(source))
        self.framework = self._format.framework
        self.litert_settings: dict[str, bool] = {}  # the keyword arguments of its Runner
        self.fallback_reason = ""  # why the source itself is not the reference

    def reference(self) -> tuple[str, Sequence[Feed]]:
        """Return the name of the reference, and its answers."""
        options = self._own_options
        if self._format.runs_in_litert:
            if not (options.inputs or options.outputs or options.shapes):
                key = "" if options.is_part else self.key
                answers = run_litert(self.source, key, self.feeds, **self.litert_settings)
                return "the source file in LiteRT", answers
            reason = "the source file cannot be run in part or at other sizes"
        elif not self.framework:
            reason = f"Litesmith knows no framework that runs {self._format.name}"
        elif find_spec(self.framework):
            try:
                result: tuple[str, Sequence[Feed]] = self.ask_framework("answers", self.feeds)
                return result
            except RunFailure as failure:
                reason = f"{self.framework} could not run the source: {failure}"
        else:
            reason = f"{self.framework} is not installed"
        self.fallback_reason = reason
        return UNOPTIMIZED, self.answers_of(self.compiled(optimize=False))

    def ask_framework(self, function: str, feeds: Sequence[Feed], *rest: object) -> Any:
        has_key = "signatures" in self._format.takes and not self._own_options.is_part
        options = replace(self._own_options.for_reading(), signatures=[self.key] * has_key)
        return run(f"{self.framework}.{function}", str(self.source), options, feeds, *rest)

    def answers_of(self, path: Path, intermediates: bool = False) -> Sequence[Feed]:
        return run_litert(
            path, self.key, self.feeds, **self.litert_settings, intermediates=intermediates
        )

    def compiled(
        self,
        optimize: bool = True,
        journal: Journal | None = None,
        edit: Callable[[Model], None] | None = None,
    ) -> Path:
        """Convert the source again. The file lasts until the next call."""
        return self.compiled_program(optimize, journal, edit)[0]

    def compiled_program(
        self,
        optimize: bool = True,
        journal: Journal | None = None,
        edit: Callable[[Model], None] | None = None,
    ) -> tuple[Path, Program]:
        options = self._options
        if not optimize:
            options = replace(options.without_target(), disabled=OPTIONAL_PASSES, rnn="while")
        path = self._scratch / "trial.tflite"
        with collecting_warnings(), path.open("w+b") as file:
            compilation = Compilation(options, journal)
            program = compile_model(self._whole, compilation, edit)
            with compilation.stage("write"):
                write(program, file)
        return path, program
