"""A .pt2 archive to a model with one signature."""

from __future__ import annotations

from pathlib import Path

from litesmith.formats.pytorch.importer import TorchImporter
from litesmith.ir import Model
from litesmith.options import Options


def read(path: Path, options: Options) -> Model:
    return TorchImporter(path, options).read()
