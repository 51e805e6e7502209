"""Takes the model out of a .litertlm file, and describes the rest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.output_file import naming_errors
from litesmith.filesystem.scratch import scratch_folder
from litesmith.formats.files import DAMAGED_HINT, read_part
from litesmith.formats.litertlm import settings
from litesmith.formats.litertlm.container import Kind, Section, read_sections
from litesmith.options import Options

CHUNK = 1 << 24  # bytes that are copied at a time


@contextmanager
def exported(path: Path, options: Options) -> Iterator[tuple[Path, Options]]:
    with scratch_folder() as scratch:
        model = scratch / "model.tflite"
        with Stage("read"):
            sections = read_sections(path)
            description = _description(path, sections)
            section = _language_model(path, sections)
            with naming_errors(model), model.open("wb") as file:
                for start in range(section.start, section.end, CHUNK):
                    file.write(read_part(path, start, min(CHUNK, section.end - start)).data)
        yield model, replace(options, container=description)


def description_of(path: Path) -> dict[str, Any]:
    return _description(path, read_sections(path))


def _language_model(path: Path, sections: list[Section]) -> Section:
    """Other converters add models for images and sound, or for the embedding."""
    models = [each for each in sections if each.kind == Kind.MODEL]
    require(models, f"{path} holds no .tflite model", DAMAGED_HINT)
    main = (each for each in models if "decode" in each.items.get("model_type", "").lower())
    return next(main, models[0])


def _description(path: Path, sections: list[Section]) -> dict[str, Any]:
    names = {kind.value: kind.name.lower().replace("_", " ") for kind in Kind}
    listed = [
        {"kind": names.get(x.kind, f"kind {x.kind}"), "size": x.end - x.start, "items": x.items}
        for x in sections
    ]
    for section in sections:
        if section.kind == Kind.SETTINGS:
            data = read_part(path, section.start, section.end - section.start).tobytes()
            try:
                return {"sections": listed, **settings.decode(data)}
            except DecodeError:
                raise Refusal(f"{path} has damaged settings", DAMAGED_HINT) from None
    return {"sections": listed}
