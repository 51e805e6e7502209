"""What a user's path holds: a GraphDef, and perhaps signatures and a checkpoint."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import Refusal, require, unknown_name
from litesmith.formats.files import link_chain
from litesmith.formats.finding import find_model
from litesmith.formats.interface import DEFAULT_SIGNATURE, natural_order
from litesmith.formats.registry import format_of
from litesmith.formats.tensorflow.storage import files, schema
from litesmith.options import Options

DEBUG_FILE = Path("debug", "saved_model_debug_info.pb")


class Source(NamedTuple):
    file: Path
    graph_def: Any
    meta_graph: Any = None
    checkpoint: Path | None = None  # the prefix of its files
    debug_file: Path | None = None  # set for every SavedModel, whether or not the file exists

    def signature_keys(self, options: Options) -> list[str]:
        """Return the signatures to read. With none, inputs and outputs come from the graph."""
        if self.meta_graph is None:
            return []
        wanted = options.signatures
        has_signatures = bool(_signature_keys(self.meta_graph, ()))
        if not has_signatures and list(wanted) == [DEFAULT_SIGNATURE]:
            wanted = []  # the key that a model without signatures is given
        keys = _signature_keys(self.meta_graph, wanted)
        if self.debug_file and not (keys or options.outputs):
            hint = "save it with signatures=..., or name nodes with --outputs"
            raise Refusal("the SavedModel has no signature", hint)
        return keys


def open_source(path: Path, options: Options) -> Source:
    """Large constants stay in the file, and the graph has their ranges in place of their bytes."""
    file = find_model(path)
    format = format_of(file)
    hint = "use `litesmith convert` for other formats"
    require(format.tensorflow_message, f"{file} is {format.name}, no TensorFlow graph", hint)
    format.check_options(options)
    message = files.parse(file, format)
    if isinstance(message, schema.GraphDef):
        return Source(file, message)
    if not isinstance(message, schema.SavedModel):
        return Source(file, message.graph_def, message, _checkpoint_prefix(file))
    meta_graph = _choose_meta_graph(message, options.tags)
    folders = [each.parent for each in link_chain(file)]
    folder = next((each for each in folders if (each / "variables").is_dir()), file.parent)
    checkpoint = folder / "variables" / "variables"
    return Source(file, meta_graph.graph_def, meta_graph, checkpoint, folder / DEBUG_FILE)


def _checkpoint_prefix(meta_file: Path) -> Path:
    """Only .meta is taken off: the variables of "model.meta (1)" may not be those of "model"."""
    prefixes = [
        each.with_suffix("") if each.suffix.lower() == ".meta" else each
        for each in link_chain(meta_file)
    ]
    return next((each for each in prefixes if Path(f"{each}.index").exists()), prefixes[0])


def _choose_meta_graph(saved_model: Any, tags: Sequence[str]) -> Any:
    graphs = {frozenset(meta.meta_info_def.tags): meta for meta in saved_model.meta_graphs}
    if not tags and len(graphs) == 1:
        return saved_model.meta_graphs[0]
    wanted = frozenset(tags or ["serve"])
    if wanted not in graphs:
        choices = " or ".join(f"--tags {','.join(sorted(key))}" for key in graphs)
        raise Refusal(f"no meta graph has the tags {','.join(sorted(wanted))}", f"use {choices}")
    return graphs[wanted]


def _signature_keys(meta_graph: Any, wanted: Sequence[str]) -> list[str]:
    keys = [key for key in meta_graph.signature_def if not key.startswith("__saved_model_")]
    for key in wanted:
        if key not in keys:
            raise unknown_name("signature", key, keys)
    return list(wanted) or sorted(keys, key=lambda k: (k != DEFAULT_SIGNATURE, natural_order(k)))
