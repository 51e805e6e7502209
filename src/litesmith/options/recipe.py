"""What the user asked of quantization."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from litesmith.diagnostics.errors import UsageError

MODES = ("fp16", "dynamic", "int8", "int16x8", "int4")
LAYER_MODES = ("float", *MODES)
CALIBRATED = ("int8", "int16x8")
IO_TYPES = ("float32", "int8", "uint8", "int16")


@dataclass(frozen=True, repr=False)
class Recipe:
    """The default one asks for nothing."""

    mode: str = ""
    input_type: str = "float32"
    output_type: str = "float32"
    is_integer_only: bool = False
    # As TensorFlow 1's converter has them: each input's mean and standard deviation, and the
    # range of every tensor that has no trained one.
    input_statistics: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    default_range: tuple[float, float] | None = None
    per_tensor: bool = False  # weights get one scale, not one for each channel
    per_tensor_dense: bool = False  # the same, for dense layers only
    quantizes_variables: bool = True
    layer_modes: Mapping[str, str] = field(default_factory=dict)  # by name; "float" is one too

    def __post_init__(self) -> None:
        if self.mode and self.mode not in MODES:
            raise UsageError(
                f"there is no --quantize mode '{self.mode}': choose {', '.join(MODES)}"
            )
        for name in (self.input_type, self.output_type):
            if name not in IO_TYPES:
                raise UsageError(f"there is no --io-type '{name}': choose {', '.join(IO_TYPES)}")
            modes = ("int16x8",) if name == "int16" else ("int8", "")
            if name != "float32" and self.mode not in modes:
                raise UsageError(f"--io-type {name} goes with --quantize {modes[0]}")

    @property
    def has_integer_io(self) -> bool:
        return (self.input_type, self.output_type) != ("float32", "float32")

    @property
    def wants_integers(self) -> bool:
        """Whether a float operator is better avoided, even at some cost in accuracy."""
        return self.has_integer_io or self.is_integer_only

    @property
    def modes(self) -> set[str]:
        return {self.mode, *self.layer_modes.values()}

    @property
    def is_calibrated(self) -> bool:
        return not self.modes.isdisjoint(CALIBRATED)
