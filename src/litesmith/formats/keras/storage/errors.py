"""The refusals that are particular to Keras files."""

from __future__ import annotations

from importlib.util import find_spec

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.keras.layer import MISFIT_HINT


class NeedsKeras(Refusal):
    """The file is sound, but holds something that cannot be read without Keras."""


INSTALL = "pip install 'litesmith[keras]'"
LEAVE_OUT_HINT = "save a model that starts after this layer, and do its work before you call that"
LIVE_MODEL_HINT = f"load it yourself, and pass the live model to litesmith.convert ({INSTALL})"


def has_extra() -> bool:
    return bool(find_spec("keras") and find_spec("tensorflow"))


def ways_on(kind: str, needs_code: bool = False) -> str:
    """The next steps for a layer of this class that cannot be read directly."""
    by_keras = LIVE_MODEL_HINT if needs_code or has_extra() else f"let Keras export it: {INSTALL}"
    name = kind if needs_code else f"keras.{kind}"
    return f"{by_keras}; or write a --plugin with a lowering for '{name}'"


class WeightsMisfit(Refusal):
    """The stored weights are not those that the configuration calls for."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"the weights do not fit: {cause}", MISFIT_HINT)


def damaged(file: object, cause: object) -> Refusal:
    return Refusal(f"{file} is damaged: {str(cause)[:200]}", DAMAGED_HINT)
