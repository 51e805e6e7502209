"""A SavedModel, GraphDef or checkpoint to a model with one graph for each signature."""

from __future__ import annotations

from pathlib import Path

from litesmith.diagnostics.errors import require
from litesmith.formats.interface import DEFAULT_SIGNATURE, check_shape_names
from litesmith.formats.tensorflow.graph import boundaries
from litesmith.formats.tensorflow.graph.boundaries import Boundary
from litesmith.formats.tensorflow.graph.node_graph import NodeGraph
from litesmith.formats.tensorflow.graph.scopes import has_merges
from litesmith.formats.tensorflow.graph.variables import Variables
from litesmith.formats.tensorflow.importing.importer import TensorFlowImporter
from litesmith.formats.tensorflow.importing.state import State
from litesmith.formats.tensorflow.storage.source import Source, open_source
from litesmith.formats.wire import TensorFile
from litesmith.ir import Model
from litesmith.options import Options

DEBUG_NOTE = (
    "to see your own source lines here, pass options=tf.saved_model.SaveOptions("
    "save_debug_info=True) to tf.saved_model.save, or to Keras 3's ExportArchive.write_out"
)


def read(path: Path, options: Options) -> Model:
    source = open_source(path, options)
    nodes = NodeGraph(source.graph_def, source.debug_file, file=TensorFile(source.file))
    variables = Variables(nodes, source.meta_graph, source.checkpoint)
    model = Model(
        notes=[DEBUG_NOTE] if source.debug_file and not source.debug_file.is_file() else []
    )
    chosen = _choose_signatures(model, nodes, source, options)
    model.unordered = {key for key, each in chosen.items() if not each.is_ordered}
    check_shape_names(options, [name for each in chosen.values() for name in each.inputs])
    if has_merges(nodes.nodes.values()):
        from litesmith.formats.tensorflow.graph.recovery import recover_control_flow

        recover_control_flow(nodes)
    written: set[str] = set()
    # Only lowering shows which variables are state, and then their readers need lowering again.
    while (found := _lower(model, chosen, nodes, variables, options, written)) - written:
        written |= found
    return model


def _lower(
    model: Model,
    chosen: dict[str, Boundary],
    nodes: NodeGraph,
    variables: Variables,
    options: Options,
    written: set[str],
) -> set[str]:
    """Lower each signature into the model, and return the variables that they write."""
    found = set()
    for key, boundary in chosen.items():
        with model.attempting(key):
            state = State(variables, written)
            importer = TensorFlowImporter(nodes, state, options)
            model.graphs[key] = importer.read(boundary)
            model.outlines[key] = importer.outline()
            model.problems[key] = importer.problems()
            model.variables |= {name: x for name, x in state.initial.items() if name in written}
            if not (model.problems[key] and key in model.optional):
                found |= state.ever_written
    return found


def _choose_signatures(
    model: Model, nodes: NodeGraph, source: Source, options: Options
) -> dict[str, Boundary]:
    keys = source.signature_keys(options)
    if not keys:
        return {DEFAULT_SIGNATURE: boundaries.inferred_boundary(nodes, options)}
    if (options.inputs or options.outputs) and len(keys) > 1:
        is_clear = not options.signatures and keys[0] == DEFAULT_SIGNATURE
        require(is_clear, "--inputs and --outputs cut one signature", "choose it with --signature")
        keys = keys[:1]
    if not options.signatures:
        model.optional = set(keys) - {DEFAULT_SIGNATURE}
    chosen: dict[str, Boundary] = {}
    for key in keys:
        with model.attempting(key):
            declared = source.meta_graph.signature_def[key]
            boundary = boundaries.declared_boundary(nodes, declared, options)
            default = chosen.get(DEFAULT_SIGNATURE) if key in model.optional else None
            if not (default and boundaries.are_duplicates(nodes, default, boundary)):
                chosen[key] = boundary
    return chosen
