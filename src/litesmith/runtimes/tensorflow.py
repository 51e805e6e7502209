"""Runs a SavedModel, a checkpoint or a GraphDef in TensorFlow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from litesmith.formats.content import Content
from litesmith.formats.protobuf_forms import is_text_proto
from litesmith.formats.tensorflow.storage.files import TENSOR_PATHS
from litesmith.formats.tensorflow.storage.schema import SavedModel
from litesmith.formats.tensorflow.storage.source import Source, open_source
from litesmith.formats.tensorflow.transforms import freezing, inlining, pruning
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.output import serialize
from litesmith.formats.wire import Deferred, TensorFile, with_large_tensors
from litesmith.options import Options
from litesmith.runtimes.tensorflow_weights import Weights
from litesmith.samples import Feed, kept_like


def answers(path: str, options: Options, feeds: Sequence[Feed]) -> tuple[str, Sequence[Feed]]:
    editor = GraphEditor(open_source(Path(path), options), options)
    inputs, outputs = editor.inputs, editor.outputs
    with tf.Graph().as_default(), _session() as session:
        if editor.source.checkpoint:
            _restore(session, open_source(Path(path), options))  # without the editor's shapes
        else:
            _import(session, editor)
        results = _run(session, inputs, outputs, feeds)
    return f"TensorFlow {tf.__version__}", results


def intermediate_answers(
    path: str, options: Options, feeds: Sequence[Feed], names: Sequence[str]
) -> Sequence[Feed]:
    """Fetch as many of the named tensors as possible. Calls are inlined, since they hide theirs."""
    editor = GraphEditor(open_source(Path(path), options), options)
    freezing.freeze(editor)
    inlining.inline(editor)
    pruning.prune(editor)
    parts = [(name, name.split("/")) for name in editor.nodes]
    by_ending = {"/".join(words[at:]): name for name, words in parts for at in range(len(words))}
    by_ending |= {name: name for name in editor.nodes}
    with tf.Graph().as_default() as graph, _session() as session:
        _import(session, editor)
        tensors = {}
        for name in names:
            node, _, index = name.rpartition(":")
            with suppress(KeyError):
                tensor = graph.get_tensor_by_name(f"{by_ending[node]}:{index}")
                if graph.is_fetchable(tensor):
                    tensors[name] = tensor.name
        return _run(session, editor.inputs, tensors, feeds)


def _session() -> Any:
    """A session that runs the graph as it is written. The optimizers would copy its constants."""
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)  # its nodes may name a GPU
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return tf.compat.v1.Session(config=config)


def _restore(session: Any, source: Source) -> None:
    """Load a SavedModel, or a checkpoint with its meta graph."""
    graph_def = source.graph_def
    weights = Weights(TensorFile(source.file))
    graph_def.node.extend(weights.take_from(graph_def.node, graph_def.library.function))
    weights.assign(session)
    if source.debug_file:
        tags = list(source.meta_graph.meta_info_def.tags)
        folder = _saved_model_folder(source, is_edited=bool(weights))
        tf.compat.v1.saved_model.load(session, tags, str(folder))
        return
    file = _write(source.meta_graph, source, Path("model.meta")) if weights else source.file
    if saver := tf.compat.v1.train.import_meta_graph(str(file), True):
        saver.restore(session, str(source.checkpoint))


def _saved_model_folder(source: Source, is_edited: bool) -> Path:
    """TensorFlow goes by the file's name. This process runs in a temporary folder."""
    assert source.debug_file
    folder = source.debug_file.parents[1]
    name = "saved_model.pbtxt" if is_text_proto(Content(source.file)) else "saved_model.pb"
    if source.file == folder / name and not is_edited:
        return folder
    links = Path("saved_model")
    links.mkdir()
    if is_edited:
        message = SavedModel(saved_model_schema_version=1, meta_graphs=[source.meta_graph])
        _write(message, source, links / name)
    else:
        (links / name).symlink_to(source.file)
    for part in ("variables", "assets"):
        (links / part).symlink_to(folder / part)
    return links


def _write(message: Any, source: Source, path: Path) -> Path:
    """Write a message, with the large constants that it still has in the source's file."""
    kind = message.DESCRIPTOR.name
    stored = TensorFile(source.file)
    with path.open("wb") as file:
        for piece in with_large_tensors(message.SerializeToString(), TENSOR_PATHS, kind, stored):
            file.write(piece.load().data if isinstance(piece, Deferred) else piece)
    return path


def _import(session: Any, editor: GraphEditor) -> None:
    weights = Weights(editor.file)
    for node in weights.take_from(editor.nodes.values(), editor.graph_def.library.function):
        editor.add(node)
    weights.assign(session)
    graph_def = tf.compat.v1.GraphDef.FromString(serialize(editor))
    tf.compat.v1.import_graph_def(graph_def, name="")


def _run(
    session: Any, inputs: Mapping[str, str], outputs: Mapping[str, str], feeds: Sequence[Feed]
) -> Sequence[Feed]:
    def tensor(name: str) -> str:
        return name if ":" in name else f"{name}:0"

    fetches = {key: tensor(name) for key, name in outputs.items()}
    runs = (session.run(fetches, {tensor(inputs[k]): x for k, x in feed.items()}) for feed in feeds)
    return kept_like(feeds, ({key: np.asarray(x) for key, x in run.items()} for run in runs))
