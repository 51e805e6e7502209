"""A Keras file to a model with one signature."""

from __future__ import annotations

from pathlib import Path

from litesmith.formats.keras.importer import KerasImporter
from litesmith.ir import Model
from litesmith.options import Options


def read(path: Path, options: Options) -> Model:
    return KerasImporter(path, options).read()
