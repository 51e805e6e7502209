"""What a script sets on a converter. TensorFlow's own enums and dtypes go by their names."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

import numpy as np

INT16X8 = "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
_EXPERIMENTAL = ("experimental_", "_experimental_")
# TensorFlow's defaults for the experimental attributes that mean nothing here. Those of all others
# are False, None or empty.
_TRUE_BY_DEFAULT = (
    "experimental_lower_to_saved_model",
    "experimental_new_converter",
    "experimental_new_dynamic_range_quantizer",
    "experimental_new_quantizer",
    "_experimental_enable_composite_direct_lowering",
    "_experimental_fold_fp16_resource_casts",
    "_experimental_lower_tensor_list_ops",
)


class Optimize(Enum):
    DEFAULT = "DEFAULT"
    OPTIMIZE_FOR_SIZE = "OPTIMIZE_FOR_SIZE"
    OPTIMIZE_FOR_LATENCY = "OPTIMIZE_FOR_LATENCY"
    EXPERIMENTAL_SPARSITY = "EXPERIMENTAL_SPARSITY"


class OpsSet(Enum):
    TFLITE_BUILTINS = "TFLITE_BUILTINS"
    SELECT_TF_OPS = "SELECT_TF_OPS"
    TFLITE_BUILTINS_INT8 = "TFLITE_BUILTINS_INT8"
    EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 = INT16X8


class RepresentativeDataset:
    def __init__(self, input_gen: Callable[[], Iterable[Any]]) -> None:
        self.input_gen = input_gen


class Settable:
    """Python would take a misspelt attribute silently. Class attributes are the known ones."""

    def __setattr__(self, name: str, value: object) -> None:
        if not hasattr(type(self), name) and _asks_for_something(name, value):
            known = [each for each in dir(type(self)) if not _is_private(each)]
            # The experimental names all look alike, so only a near miss is a misspelling.
            cutoff = 0.9 if name.startswith(_EXPERIMENTAL) else 0.6
            matches = difflib.get_close_matches(name, known, 1, cutoff)
            close = "".join(f"; did you mean {x}?" for x in matches)
            warnings.warn(f"{type(self).__name__}.{name} has no effect{close}", stacklevel=2)
        super().__setattr__(name, value)


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.startswith(_EXPERIMENTAL)


def _asks_for_something(name: str, value: object) -> bool:
    """Return whether setting an attribute that we do not have departs from TensorFlow's default."""
    if name.startswith(_EXPERIMENTAL):
        return bool(value) != (name in _TRUE_BY_DEFAULT)
    return not _is_private(name)


class TargetSpec(Settable):
    supported_ops: Any = None
    supported_types: Any = None

    def __init__(
        self, supported_ops: Any = None, supported_types: Any = None, **others: Any
    ) -> None:
        self.supported_ops = {OpsSet.TFLITE_BUILTINS} if supported_ops is None else supported_ops
        self.supported_types = set() if supported_types is None else supported_types
        for name, value in others.items():
            setattr(self, name, value)


def name_of(choice: Any) -> str:
    return str(
        getattr(choice, "name", None) or (choice if isinstance(choice, str) else np.dtype(choice))
    )


def names_of(choices: Any) -> set[str]:
    is_one = isinstance(choices, str) or not isinstance(choices, Iterable)
    return {name_of(choice) for choice in ([choices] if is_one else choices) if choice is not None}
