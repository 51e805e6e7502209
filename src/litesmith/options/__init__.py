"""Everything that a user can ask of a conversion, in one record that every stage reads."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from litesmith.diagnostics.errors import UsageError
from litesmith.options.recipe import Recipe
from litesmith.targets import TARGETS, target_named

if TYPE_CHECKING:
    from litesmith.options.family import Family
    from litesmith.options.metadata import MetadataRequest
    from litesmith.rewrite import Rule
    from litesmith.targets.target import Target

# A size is a number, a name for a dynamic size, or None for a nameless one.
GivenShape = Sequence[int | str | None]

RNN_FORMS = ("while", "unroll", "fused")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Options:
    """Stages change it only by `replace`."""

    # Which part of the source to read, and at which shapes.
    signatures: Sequence[str] = ()
    tags: Sequence[str] = ()
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    shapes: Mapping[str, GivenShape] = field(default_factory=dict)
    channels_last: bool = False  # for the images among an ONNX model's inputs and outputs
    # The names as a Keras model orders them, which its SavedModel no longer does.
    input_order: Sequence[str] = ()
    output_order: Sequence[str] = ()
    notes: Sequence[str] = ()  # what the summary says about how the source was opened
    # For one of several files, which share --shape and the variables that any of them writes.
    is_part: bool = False
    shared_state: Collection[str] = ()
    # What a live PyTorch module is exported with.
    example_inputs: Any = None
    dynamic_shapes: Any = None

    # A language model's lengths, in tokens.
    context: int | None = None
    prefill: Sequence[int] = ()
    is_for_litert_lm: bool = False
    has_resizable_cache: bool = False  # LiteRT-LM may shrink the cache
    container: Mapping[str, Any] = field(default_factory=dict)  # describes what held the source

    # Operators, rules and families of the user's own.
    allow_custom_ops: bool = False
    plugin_lowerings: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    plugin_rules: Sequence[Rule] = ()
    plugin_families: Mapping[str, Family] = field(default_factory=dict)

    # How to compile.
    target_name: str = "litert"
    rnn: str = "while"
    fast_math: bool = False
    disabled: Collection[str] = ()  # passes and rules
    verbatim: bool = False  # keep every operator of a .tflite source as it is
    allow_cpu_fallback: bool = False  # for what the target's accelerator cannot run

    # What the file may hold and need.
    keep_names: bool = False  # of inner tensors, on a target that leaves them out
    max_flash: int | None = None  # in bytes
    max_arena: int | None = None
    metadata: MetadataRequest | None = None

    # How to quantize. Samples come in any form that the package `samples` reads.
    recipe: Recipe = field(default_factory=Recipe)
    calibration: Any = None
    layer_modes: Sequence[tuple[str, str]] = ()  # patterns, each with its mode
    keep_float: Sequence[str] = ()
    max_error: float | None = None

    # What to check and to show.
    verifies: bool = False
    data: Any = None
    tolerance: float | None = None
    watched: Collection[str] = ()  # the rules of --why
    dump_folder: Path | None = None
    report: Path | None = None

    def __post_init__(self) -> None:
        _check_choice("--rnn form", self.rnn, RNN_FORMS)
        _check_choice("--target", self.target_name, TARGETS)

    @property
    def target(self) -> Target:
        return target_named(self.target_name)

    def without_target(self) -> Options:
        """The same for plain LiteRT on a CPU, where models are calibrated and compared."""
        return replace(self, target_name=Options.target_name, allow_cpu_fallback=False)

    @property
    def quantizes(self) -> bool:
        return self.recipe != Recipe()

    @property
    def narrow_weights(self) -> Collection[str]:
        """The types in which the source's weights may stay. Quantizing starts from float32."""
        return () if self.quantizes else self.target.narrow_weights

    @property
    def requantizes(self) -> bool:
        """Whether a .tflite source's float16 weights and quantized inputs are read as numbers."""
        return "float16" not in self.narrow_weights or self.target.is_accelerator

    def for_reading(self) -> Options:
        """Only the options that choose a part of the source. They can go to another process."""
        return Options(
            signatures=self.signatures,
            tags=self.tags,
            inputs=self.inputs,
            outputs=self.outputs,
            shapes=self.shapes,
            channels_last=self.channels_last,
            input_order=self.input_order,
            output_order=self.output_order,
            is_part=self.is_part,
            allow_custom_ops=self.allow_custom_ops,
        )


def _check_choice(what: str, choice: str, known: Collection[str]) -> None:
    if choice not in known:
        raise UsageError(f"there is no {what} '{choice}': choose {', '.join(known)}")
