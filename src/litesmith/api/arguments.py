"""Checks and tidies what a caller passes, from Python or from the command line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from litesmith.diagnostics.errors import UsageError
from litesmith.options import Options

if TYPE_CHECKING:
    from litesmith.options.metadata import MetadataRequest

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str] | None
Lengths: TypeAlias = int | str | Iterable[int] | None
ShapeLike: TypeAlias = str | Iterable[int | str | None]
Labels: TypeAlias = PathLike | Mapping[str, PathLike] | None
MeanAndStd: TypeAlias = str | Sequence[float | Sequence[float]] | None

MAX_SIZE = (1 << 31) - 1
MAX_RANK = 32
MAX_TOKENS = 1 << 20
MAX_CHUNKS = 16
_BYTE_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "kib": 1 << 10, "mib": 1 << 20}


def reading_options(
    signatures: Names,
    tags: Names,
    inputs: Names,
    outputs: Names,
    shapes: Mapping[str, ShapeLike] | None,
    plugins: Iterable[PathLike] = (),
) -> Options:
    """The options that every command takes. Any plugins are run."""
    options = Options(
        signatures=names([signatures] if isinstance(signatures, str) else signatures, "signatures"),
        tags=names(tags, "tags"),
        inputs=names(inputs, "inputs"),
        outputs=names(outputs, "outputs"),
        shapes={name.strip(): _shape(name, shape) for name, shape in (shapes or {}).items()},
    )
    if plugins in ((), []):
        return options
    from litesmith.plugins.loading import load_plugins

    extensions = load_plugins(plugins)
    return replace(
        options,
        plugin_lowerings=extensions.lowerings,
        plugin_rules=extensions.rules,
        plugin_families=extensions.families,
    )


def names(given: Names, what: str) -> list[str]:
    """A list of names, or one string of them with commas between."""
    listed = given.split(",") if isinstance(given, str) else list(given or ())
    tidy = [name.strip() for name in listed if name.strip()]
    if given and not tidy:
        raise UsageError(f"the list of {what} is empty")
    if len(set(tidy)) < len(tidy):
        twice = next(name for name in tidy if tidy.count(name) > 1)
        raise UsageError(f"'{twice}' is given twice among the {what}")
    return tidy


def share(given: float | None, what: str) -> float | None:
    if given is not None and not given >= 0:
        raise UsageError(f"the {what} is {given}: give a share that is not negative, such as 0.01")
    return given


def with_lengths(options: Options, context: int | str | None, prefill: Lengths) -> Options:
    """The options with a language model's --context and --prefill."""
    listed = prefill.split(",") if isinstance(prefill, str) else prefill
    chunks = listed if isinstance(listed, Iterable) else [] if listed is None else [listed]
    lengths = sorted({_token_count(chunk, "--prefill") for chunk in chunks})
    if len(lengths) > MAX_CHUNKS:
        raise UsageError(f"--prefill has {len(lengths)} lengths: give at most {MAX_CHUNKS}")
    total = None if context is None else _token_count(context, "--context")
    return replace(options, context=total, prefill=lengths)


def _token_count(given: object, flag: str) -> int:
    text = str(given).strip()
    if not (re.fullmatch(r"[0-9]{1,8}", text) and 0 < int(text) <= MAX_TOKENS):
        raise UsageError(f"{flag} has '{text}': give a number of tokens from 1 to {MAX_TOKENS:,}")
    return int(text)


def byte_count(given: int | str | None, flag: str) -> int | None:
    """A number of bytes, perhaps with a unit: 256000, 250kB or 64KiB."""
    if given is None:
        return None
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) *([a-z]*)", str(given).strip().lower())
    if not match or match[2] not in _BYTE_UNITS:
        raise UsageError(f"{flag} is '{given}': give bytes, such as 65536, 64KiB, 250kB or 1MB")
    return round(float(match[1]) * _BYTE_UNITS[match[2]])


def metadata_request(
    labels: Labels,
    normalize: MeanAndStd,
    metadata: PathLike | None,
    outputs: Iterable[PathLike | None],
) -> MetadataRequest | None:
    """Reads their files, none of which may be among the `outputs`."""
    if labels is None and normalize is None and metadata is None:
        return None
    from litesmith.formats.tflite.metadata.request import read_request

    request = read_request(labels, normalize, metadata)
    for output in map(Path, filter(None, outputs)):
        if output.exists() and any(map(output.samefile, request.paths)):
            raise UsageError(f"the output {output} would overwrite an input: choose another path")
    return request


def _shape(name: str, shape: ShapeLike) -> list[int | str | None]:
    if isinstance(shape, str):
        text = shape.strip().strip("[]()").strip().removesuffix(",")
        shape = text.split(",") if text else []
    sizes = [_size(name, size) for size in shape]
    if len(sizes) > MAX_RANK:
        raise UsageError(f"the shape of '{name}' has more than {MAX_RANK} axes")
    return sizes


def _size(name: str, size: object) -> int | str | None:
    text = str(size).strip()
    if text in ("?", "None", "-1"):
        return None
    if isinstance(size, str | Integral) and re.fullmatch(r"[0-9]{1,10}", text):
        if int(text) <= MAX_SIZE:
            return int(text)
    elif isinstance(size, str) and text.isidentifier():
        return text
    raise UsageError(
        f"'{text}' in the shape of '{name}' is no size: "
        f"give numbers up to {MAX_SIZE}, names or ?, with commas between"
    )


def check_fallback(options: Options) -> None:
    if options.allow_cpu_fallback and not options.target.is_accelerator:
        raise UsageError("--allow-cpu-fallback goes with --target gpu")
