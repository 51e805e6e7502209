"""Tries a file that is right on the CPU on the GPU accelerator, in float32 and in float16."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import MismatchError
from litesmith.diagnostics.locations import UNKNOWN, Location
from litesmith.diagnostics.problems import Problem
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Builder, Graph, Model, Type
from litesmith.ir.outline import SourceNode
from litesmith.ir.types import FLOAT32
from litesmith.options import Options
from litesmith.program import build_program
from litesmith.runtimes import RunFailure, run_accelerator
from litesmith.samples import Feed, kept_like
from litesmith.verification.bounds import BROKEN_IN_FLOAT16, USUAL_IN_FLOAT16, Bound, integer_bound
from litesmith.verification.comparison import Difference, differences
from litesmith.verification.harness import Harness

LARGEST_FLOAT16 = float(np.finfo(np.float16).max)
NO_ACCELERATOR = (
    "it ran on the CPU only, since LiteRT's GPU accelerator does not start here ({}): install a "
    "Vulkan driver, such as conda-forge's mesa-lavapipe and libvulkan-loader, which need no GPU, "
    "and set VK_ICD_FILENAMES and LD_LIBRARY_PATH as the manual's page on verifying shows"
)
ON_THE_CPU = "run this model on the CPU, without --target gpu; please report it"
FIXED_SIZES = "fix the sizes with --shape"
IN_FLOAT32 = (
    "phones run the GPU in float16: give --data like the real inputs, and if it still fails, have "
    "your program ask for float32, and convert without --verify"
)
# The element types of the buffers that LiteRT's Python interface can fill and read.
BUFFER_TYPES = ("float32", "float16", "int64", "int32", "int8", "uint8", "bool")


class Accelerator(NamedTuple):
    name: str
    has_float16: bool  # if not, it computes in float32 whatever is asked


def find_accelerator(scratch: Path) -> Accelerator:
    """Has it square a number that overflows in float16. Raises RunFailure if there is none."""
    graph = Graph()
    with Builder(graph):
        graph.set_outputs(["y"], [ops.square(graph.add_input("x", Type(FLOAT32, (1,))))])
    path = scratch / "probe.tflite"
    with path.open("w+b") as file:
        write(build_program(Model({"probe": graph})), file)
    run = run_accelerator(path, "probe", [{"x": np.array([300], FLOAT32)}], in_float16=True)
    if not run.is_whole:
        raise RunFailure("it takes no operator")
    name = f"the GPU accelerator ({run.device})" if run.device else "the GPU accelerator"
    return Accelerator(name, has_float16=run.answers[0]["y"].item() != 300 * 300)


class AcceleratorCheck:
    """Gathers the errors of a file's signatures. It does nothing unless the target is a GPU."""

    def __init__(self, converted: Path, result: Model, options: Options, scratch: Path) -> None:
        self.name: str | None = None  # of the accelerator, once something has run there
        self.float32_errors: list[float] = []
        self.float16_errors: list[float] = []
        self._converted = converted
        self._integer_bound = integer_bound(result, options.tolerance)
        self._allows_cpu = options.allow_cpu_fallback
        self._caveats: list[str] = []
        self._accelerator = None
        if options.target.is_accelerator:
            try:
                self._accelerator = find_accelerator(scratch)
            except RunFailure as failure:
                self._caveats.append(NO_ACCELERATOR.format(failure))

    def run(
        self,
        harness: Harness,
        written: Graph,
        outline: Sequence[SourceNode],
        expected: Sequence[Feed],
        bound: Bound,
        pooled: bool,
    ) -> None:
        """Raises MismatchError if an answer is wrong. `bound` and `pooled` are as on the CPU."""
        if self._accelerator is None:
            return
        for x in (*written.inputs, *written.outputs):
            if x.dtype.name not in BUFFER_TYPES:
                reason = f"LiteRT's Python interface cannot pass {x.type} to or from the GPU"
                self._caveats.append(f"'{harness.key}' ran on the CPU only, since {reason}")
                return
        self.name = self._accelerator.name
        if self._integer_bound and not pooled and bound.largest < np.inf:
            # The source was quantized already, so the CPU had to match it exactly.
            bound = self._integer_bound
            pooled = True
            self._caveats.append(f"the GPU computes integer layers in float, so {bound} passed")
        expected = _dequantized(expected, harness, written)
        if answers := self._answers(harness, written, in_float16=False):
            found = differences(answers, expected, pooled)
            if beyond := _beyond(found, bound):
                symptom = f"the file is right on the CPU, but on {self.name} in float32"
                raise _mismatch(f"{symptom} {_worst(beyond)}", ON_THE_CPU)
            self.float32_errors.append(_largest(found, bound))
        if self._accelerator.has_float16:
            found = differences(self._answers(harness, written, in_float16=True), expected, True)
            self._judge_float16(_beyond(found, bound), harness, outline)
            self.float16_errors.append(_largest(found, bound))
        else:
            self._caveats.append("that GPU has no float16, in which phones run, to try the file in")

    def caveats(self) -> list[str]:
        precisions = {"float32": self.float32_errors, "float16": self.float16_errors}
        errors = [f"{max(found):.1e} in {name}" for name, found in precisions.items() if found]
        if not errors:
            return self._caveats
        return [f"on {self.name}, the error is {' and '.join(errors)}", *self._caveats]

    def _answers(self, harness: Harness, written: Graph, in_float16: bool) -> Sequence[Feed]:
        """There are none in float32 if the GPU has room for the model only in float16."""
        is_static = all(x.type.is_static for x in written.inputs)
        try:
            run = run_accelerator(
                self._converted,
                harness.key,
                harness.feeds,
                in_float16=in_float16,
                dequantizes=harness.litert_settings["dequantizes"],
            )
        except RunFailure as failure:
            hint = ON_THE_CPU if is_static else FIXED_SIZES
            if "RESOURCE_EXHAUSTED" in str(failure):
                hint = "try a GPU with more room, or make that tensor smaller"
                if not in_float16 and self._accelerator and self._accelerator.has_float16:
                    self._caveats.append(f"it is too large to try there in float32: {failure}")
                    return []
            where = f"{self.name} in {'float16' if in_float16 else 'float32'}"
            message = f"the file is right on the CPU, but fails on {where}: {failure}"
            raise _mismatch(message, hint) from None
        if not run.is_whole:
            if not self._allows_cpu:
                message = f"the file is right on the CPU, but {self.name} does not take all of it"
                hint = "accept that with --allow-cpu-fallback"
                raise _mismatch(message, hint if is_static else f"{FIXED_SIZES}, or {hint}")
            self._caveats.append("the accelerator left some or all operators to the CPU")
        return _dequantized(run.answers, harness, written)

    def _judge_float16(
        self, found: Sequence[Difference], harness: Harness, outline: Sequence[SourceNode]
    ) -> None:
        """Integers never fail, since rounding is enough to reorder near ties."""
        large = _beyond(found, USUAL_IN_FLOAT16)
        if broken := [x for x in large if not x.is_count and x.noise > BROKEN_IN_FLOAT16]:
            symptom = f"the file is right in float32, but in float16 on {self.name}"
            cause, location = _overflow(harness, self._converted, outline)
            message = f"{symptom} {_worst(broken)}{cause}"
            raise _mismatch(message, IN_FLOAT32, location)
        if large:
            self._caveats.append(
                f"FLOAT16 LOSES ACCURACY: {_worst(large)}; check the model on its task in float16, "
                "or have your program run the GPU in float32"
            )


def _dequantized(runs: Sequence[Feed], harness: Harness, written: Graph) -> Sequence[Feed]:
    """The outputs of a quantized source come as levels, in which a difference has no size."""
    if harness.litert_settings["dequantizes"]:
        return runs
    scales = dict(
        zip(written.output_names, (x.type.quantization for x in written.outputs), strict=True)
    )
    real = (
        {
            name: ops.Dequantize(scale).evaluate(x) if (scale := scales.get(name)) else x
            for name, x in run.items()
        }
        for run in runs
    )
    return kept_like(runs, real)


def _overflow(
    harness: Harness, converted: Path, outline: Sequence[SourceNode]
) -> tuple[str, Location]:
    """Words for the first tensor that float16 cannot hold, if there is one, and its node."""
    with suppress(RunFailure):
        runs = harness.answers_of(converted, intermediates=True)
        for feed, computed in zip(harness.feeds, runs, strict=True):
            for name, array in (feed | computed).items():
                if array.dtype.kind != "f":
                    continue
                largest = np.abs(array[np.isfinite(array)]).max(initial=0)
                if largest > LARGEST_FLOAT16:
                    words = f"; '{name}' reaches {largest:.3g}, and float16 ends at 65504"
                    return words, next((n.location for n in outline if n.name == name), UNKNOWN)
    return "", UNKNOWN


def _beyond(found: Sequence[Difference], bound: Bound) -> list[Difference]:
    return [each for each in found if not bound.admits(each)]


def _largest(found: Sequence[Difference], bound: Bound) -> float:
    """A model that draws random numbers has no bound, and no error."""
    return 0.0 if bound.largest == np.inf else max(each.figure for each in found)


def _worst(found: Sequence[Difference]) -> str:
    worst = max(found, key=lambda each: each.error)
    return f"the output '{worst.name}' {worst.description}"


def _mismatch(message: str, hint: str, location: Location = UNKNOWN) -> MismatchError:
    return MismatchError([Problem(message, hint, location, stage="verify")])
