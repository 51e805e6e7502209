"""An exported JAX function or a StableHLO module to a model with one signature."""

from __future__ import annotations

from pathlib import Path

from litesmith.formats.jax.importer import JaxImporter
from litesmith.ir import Model
from litesmith.options import Options


def read(path: Path, options: Options) -> Model:
    return JaxImporter(path, options).read()
