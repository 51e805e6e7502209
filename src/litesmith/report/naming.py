"""What a report calls the model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from litesmith.formats.finding import SAVED_MODEL_NAMES, SETTINGS
from litesmith.formats.opening import is_bundle
from litesmith.formats.registry import is_live


def model_name(model: Any) -> str:
    """`model` is as `convert` takes it."""
    if is_bundle(model):
        return ", ".join(f"{key}={model_name(each)}" for key, each in model.items())
    if is_live(model):
        names = (getattr(model, attribute, None) for attribute in ("name", "__name__"))
        return next((x for x in names if x and isinstance(x, str)), type(model).__name__)
    path = Path(os.path.normpath(Path(model).absolute()))  # so that "." has a name
    if path.name.lower() in (*SAVED_MODEL_NAMES, SETTINGS):
        path = path.parent
    is_version = path.name.isdecimal()  # as in the folders of TensorFlow Serving
    return f"{path.parent.name}/{path.name}" if is_version else path.name or "model"
