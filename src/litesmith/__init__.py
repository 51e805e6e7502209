"""Litesmith compiles models to lean .tflite files, without TensorFlow."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from litesmith.diagnostics.errors import ConversionError, MismatchError, UsageError

if TYPE_CHECKING:
    from litesmith.api.conversion import Conversion, convert
    from litesmith.api.inspection import inspect
    from litesmith.api.transformation import Transformation, transform
    from litesmith.api.verification import Verification, verify

__version__ = "0.1.0"
__all__ = [
    "Conversion",
    "ConversionError",
    "MismatchError",
    "Transformation",
    "UsageError",
    "Verification",
    "convert",
    "inspect",
    "transform",
    "verify",
]
_MODULES = {
    **dict.fromkeys(("Conversion", "convert"), "conversion"),
    **dict.fromkeys(("Transformation", "transform"), "transformation"),
    **dict.fromkeys(("Verification", "verify"), "verification"),
    "inspect": "inspection",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `litesmith --help` need not wait for NumPy.
    if name not in _MODULES:
        raise AttributeError(f"module 'litesmith' has no attribute '{name}'")
    return getattr(import_module(f"litesmith.api.{_MODULES[name]}"), name)
