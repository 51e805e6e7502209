"""The user's data, in any of its forms, as samples for a model's signatures."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import Refusal, require, unknown_name
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.wording import counted
from litesmith.ir import Model
from litesmith.ir.types import is_float
from litesmith.samples import files
from litesmith.samples.checks import checked
from litesmith.samples.fitting import fitted
from litesmith.samples.storing import Samples, store
from litesmith.samples.types import Data, Sample


def read(data: Data, model: Model, scratch: Path) -> Samples:
    """`data` is a file, a folder, one entry, an iterable of entries, or a function that gives one.

    An entry is an array, a list or dict of arrays, or a pair of a signature's key and such a dict.
    The data is read once, and the samples are kept in `scratch`, which must outlive the result.
    """
    samples = store(checked(_all_samples(data, model)), scratch)
    hint = "give at least one"
    if isinstance(data, Iterator):
        hint += "; a generator can be read only once, so give the function that makes it"
    require(samples, "the data holds no samples", hint)
    return samples


def read_for_running(path: Path, model: Model, limit: int | None) -> list[Sample]:
    """Any values will do, even zeros, since nothing is concluded from them."""
    samples = list(islice(_all_samples(path, model), limit))
    require(samples, "the data holds no samples", "give at least one")
    return samples


def given_as_floats(path: Path, names: list[str]) -> set[str]:
    """The inputs among these for which the data has floats, judged by its first file."""
    with files.opened(files.files_at(path)[0]) as entry:
        return {name for name, x in _by_name(entry, names).items() if is_float(x.dtype)}


def _all_samples(data: Data, model: Model) -> Iterator[Sample]:
    if isinstance(data, str | os.PathLike):
        for file in files.files_at(Path(data)):
            with files.opened(file) as entry:
                try:
                    yield from _samples(entry, model)
                except Refusal as refusal:
                    raise Refusal(f"{file}: {refusal.message}", refusal.hint) from None
    else:
        for entry in _entries(data):
            yield from _samples(entry, model)


def _entries(data: Any) -> Iterable[Any]:
    data = data() if callable(data) else data
    if isinstance(data, Mapping) or hasattr(data, "__array__"):
        return [data]
    hint = "give an .npz file, a dict of arrays, or an iterable of samples"
    require(isinstance(data, Iterable), f"a {type(data).__name__} holds no samples", hint)
    entries: Iterable[Any] = data
    return entries


def _samples(entry: Any, model: Model) -> Iterator[Sample]:
    if isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], str):
        key, entry = entry
        if key not in model.graphs:
            raise unknown_name("signature", key, model.graphs)
        keys = [key]
    else:
        keys = _signatures_for(entry, model)
    for key in keys:
        graph = model.graphs[key]
        arrays = _by_name(entry, graph.input_names)
        if key in model.unordered and len(arrays) > 1 and not isinstance(entry, Mapping):
            warn(
                f"the samples come by position, and the source gives '{key}' no order of inputs, "
                f"so they were taken as {', '.join(arrays)}; give dicts to be sure"
            )
        yield from (Sample(key, feed) for feed in fitted(arrays, graph))


def _signatures_for(entry: Any, model: Model) -> list[str]:
    """Return the signatures whose inputs the entry names, or else one with as many inputs."""
    if isinstance(entry, Mapping):
        given = set(map(_without_index, entry))
        named = [
            k
            for k, g in model.graphs.items()
            if given.issuperset(map(_without_index, g.input_names))
        ]
        if any(model.graphs[key].inputs for key in named):
            return named
    count = len(entry) if isinstance(entry, Mapping | list | tuple) else 1
    return [min(model.graphs, key=lambda key: len(model.graphs[key].inputs) != count)]


def _by_name(entry: Any, names: list[str]) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        listed = entry if isinstance(entry, list | tuple) else [entry]
        message = f"a sample has {counted(len(listed), 'array')}"
        hint = f"give each sample, or .npz file, one array for each of: {', '.join(names)}"
        require(len(listed) == len(names), f"{message}, but the model takes {len(names)}", hint)
        return dict(zip(names, listed, strict=True))
    require(
        entry or not names, "the data holds no arrays", f"give one each for: {', '.join(names)}"
    )
    if len(entry) == len(names) == 1:
        return dict(zip(names, entry.values(), strict=True))
    arrays = {_without_index(name): array for name, array in entry.items()}
    for name in names:
        if _without_index(name) not in arrays:
            hint = unknown_name("array", name, arrays).hint.replace("the model", "the data")
            raise Refusal(f"the data has no array for the input '{name}'", hint)
    return {name: arrays[_without_index(name)] for name in names}


def _without_index(name: object) -> str:
    return str(name).removesuffix(":0")
