"""One conversion, from checked arguments to its files."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from litesmith.analysis.cost import operator_counts
from litesmith.api.collector import collector_paused
from litesmith.api.destinations import check_destinations
from litesmith.compile.compiler import compile_model
from litesmith.compile.pipeline import Compilation, Settings
from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.notices import collecting_warnings, warn
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.output_file import blaming, replacing
from litesmith.filesystem.scratch import scratch_folder
from litesmith.formats.keras import is_live, opened
from litesmith.formats.registry import TFLITE
from litesmith.formats.selection import Selection
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Graph, Model, Value
from litesmith.precision.recipe import Recipe

if TYPE_CHECKING:
    from litesmith.quantizing.search import QuantizationCost
    from litesmith.samples import Data
    from litesmith.verification.verdict import Verification

HEADER_SUFFIXES = (".h", ".hpp")
PAGE_SUFFIXES = (".html", ".htm")
_STATIC_CHECK = "the GPU check is static, by the delegate's published rules: try it on a device"


@dataclass(frozen=True)
class Signature:
    """Names and types, such as `{"image": "float32[?,224,224,3]"}`, in the file's order."""

    inputs: dict[str, str]
    outputs: dict[str, str]


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote."""

    path: Path
    signatures: dict[str, Signature]
    operators_before: int
    operators_after: int
    size: int
    seconds: float
    warnings: list[str]
    explanations: list[str]
    verification: Verification | None = None
    quantization: QuantizationCost | None = None


@dataclass
class Job:
    model: Any  # a path, or a live Keras model
    destination: Path
    selection: Selection = field(default_factory=Selection)
    settings: Settings = field(default_factory=Settings)
    calibration: Data | None = None
    keep_float: Sequence[str] = ()
    max_error: float | None = None
    verifies: bool = False
    data: Data | None = None
    tolerance: float | None = None
    report: Path | None = None
    options: dict[str, Any] = field(default_factory=dict)  # as the report shows them

    def run(self) -> Conversion:
        has_plugins = bool(self.selection.lowerings or self.settings.own_rules)
        has_samples = self.calibration is not None or self.data is not None
        runs_own_code = is_live(self.model) or has_samples or has_plugins
        with nullcontext() if runs_own_code else collector_paused():
            return self._convert()

    def _convert(self) -> Conversion:
        started = time.perf_counter()
        self._compilation = Compilation(self.settings)
        self._cost: QuantizationCost | None = None
        outputs = [(self.destination, None if self._is_header else TFLITE)]
        if self.report:
            outputs.append((self.report, None))
        check_destinations(outputs, None if is_live(self.model) else Path(self.model))
        with collecting_warnings() as self._warnings, ExitStack() as self._cleanup:
            try:
                source = opened(self.model, self.selection)
                self._source, self.selection = self._cleanup.enter_context(source)
                program = self._compile()
                if self.settings.target == "gpu":
                    warn(_STATIC_CHECK)
                # Only once it is verified and reported does a model reach the destination.
                with Stage("write", {}), replacing(self.destination) as draft:
                    count, verification = self._save(program, draft)
                    self._save_report(model=program)
            except ConversionError as error:
                self._save_report(errors=error.errors)
                raise
        return Conversion(
            self.destination,
            {key: _signature(graph) for key, graph in program.graphs.items()},
            sum(operator_counts(program.outlines[key]).total() for key in program.graphs),
            count,
            self.destination.stat().st_size,
            time.perf_counter() - started,
            self._warnings,
            [
                line
                for name in self.settings.watched
                for line in _explanation(self._compilation, name)
            ],
            verification,
            self._cost,
        )

    @property
    def _is_header(self) -> bool:
        return self.destination.suffix.lower() in HEADER_SUFFIXES

    def _scratch(self) -> Path:
        return self._cleanup.enter_context(scratch_folder())

    def _compile(self) -> Model:
        if self.settings.recipe == Recipe():
            return compile_model(self._source, self.selection, self._compilation)
        from litesmith.quantizing.search import Quantizer

        with Stage("quantize", {}):
            quantizer = Quantizer(
                self._source, self.selection, self._compilation, self.calibration, self._scratch()
            )
            program, self._cost = quantizer.run(self.keep_float, self.max_error)
            if self.data is None and self._cost:
                self.data = quantizer.some_samples(8)  # it is true to these only
        return program

    def _save(self, program: Model, draft: BinaryIO) -> tuple[int, Verification | None]:
        is_header = self._is_header
        with self._compilation.stage("write"):
            file = draft
            if is_header:
                file = self._cleanup.enter_context((self._scratch() / "model.tflite").open("w+b"))
            self._written = Path(file.name)
            with blaming(self._written if is_header else self.destination):
                count = write(program, file, not is_header and self.settings.target != "micro")
                file.flush()
            if is_header:
                from litesmith.formats.tflite.writing.header import write_header

                with blaming(self.destination):
                    write_header(program, file, self.destination.stem, draft)
        return count, self._verify() if self.verifies else None

    def _verify(self) -> Verification:
        from litesmith.verification.verdict import verify

        tolerance = self.max_error if self.tolerance is None else self.tolerance
        with self._compilation.stage("verify-answers"):
            return verify(
                self._source, self._written, self.selection, self.settings, self.data, tolerance
            )

    def _save_report(self, **outcome: Any) -> None:
        if not self.report:
            return
        import json

        from litesmith.report.conversion import conversion_report

        content = conversion_report(self.options, self._compilation, self._warnings, **outcome)
        if self._cost:
            layers = [layer._asdict() for layer in self._cost.layers]
            content["quantization"] = vars(self._cost) | {"layers": layers}
        with self._compilation.stage("report"), replacing(self.report) as file:
            if self.report.suffix.lower() in PAGE_SUFFIXES:
                from litesmith.report.page import page

                written = self._written if "model" in outcome else None
                file.write(page(content, written, **outcome).encode(errors="replace"))
            else:
                file.write(json.dumps(content, indent=2).encode() + b"\n")


def _explanation(compilation: Compilation, name: str) -> list[str]:
    if not compilation.settings.enables(compilation.settings.rules[name]):
        return [f"{name}: did not run; it is disabled, or needs --fast-math, --rnn or --target"]
    hits = sum(counts[name] for counts in compilation.hits.values())
    misses = dict.fromkeys(str(miss) for miss in compilation.near_misses if miss.rule == name)
    return [f"{name}: applied {hits}, near misses {len(misses)}", *(f"  {m}" for m in misses)]


def _signature(graph: Graph) -> Signature:
    def types(names: list[str], values: list[Value]) -> dict[str, str]:
        return {name: str(value.type) for name, value in zip(names, values, strict=True)}

    return Signature(
        types(graph.input_names, graph.inputs), types(graph.output_names, graph.outputs)
    )
