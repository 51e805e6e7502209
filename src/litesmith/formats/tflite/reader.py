"""A .tflite file to a model with one graph for each subgraph that can be called from outside."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from litesmith.diagnostics.errors import Refusal, require, unknown_name
from litesmith.diagnostics.notices import warn
from litesmith.formats.interface import DEFAULT_SIGNATURE, check_shape_names, input_shape
from litesmith.formats.tflite.attachments import read_attachments
from litesmith.formats.tflite.metadata import ENTRY_NAME
from litesmith.formats.tflite.reading import cutting
from litesmith.formats.tflite.reading.callees import read_callees
from litesmith.formats.tflite.reading.cutting import SubgraphCut
from litesmith.formats.tflite.reading.file import File, called_subgraphs, text_of
from litesmith.formats.tflite.reading.importer import SubgraphImporter, subgraph_name
from litesmith.ir import Model, Shape
from litesmith.ir.outline import MAIN
from litesmith.kernels.generated import schema
from litesmith.options import Options
from litesmith.program.source_file import PLAN_NAME, SourceFile

UNSIGNED = "main"  # stands for the first subgraph if no signature does


def read(path: Path, options: Options) -> Model:
    return read_file(File(path), options)


def read_file(file: File, options: Options) -> Model:
    path = file.path
    entries = _entries(file, options)
    is_cut = bool(options.inputs or options.outputs)
    is_changed = is_cut or options.shapes or options.signatures or options.metadata
    if file.positional_metadata and is_changed:
        hint = "change the model from which it was made"
        raise Refusal(
            f"{path} cannot be changed: its {file.positional_metadata} would be wrong", hint
        )
    chosen = {number: cutting.whole(file, number) for number in entries.values()}
    if is_cut:
        chosen = {n: cutting.cut(p, options.inputs, options.outputs) for n, p in chosen.items()}
    every = range(len(file.model.subgraphs))
    kept = _with_called(file, chosen, every if not (is_cut or options.signatures) else ())
    called = {n for part in kept.values() for o in part.operators for n in called_subgraphs(o)}
    if (is_cut or options.shapes) and not called.isdisjoint(chosen):
        raise Refusal("the model calls the subgraph that would change", "keep it as it is")
    numbers = {old: new for new, old in enumerate(kept)}
    keys = {number: key for key, number in entries.items()}
    shapes = _given_shapes(options, chosen)
    model = Model(is_quantized=_is_quantized(file))
    calibrates = options.recipe.is_calibrated and options.calibration is not None
    may_translate = not (options.verbatim or file.positional_metadata)

    def read_subgraph(number: int, translates: bool) -> SubgraphImporter:
        name = MAIN if number in keys else subgraph_name(file, number)
        importer = SubgraphImporter(
            file, kept[number], numbers, name, translates, options.requantizes, calibrates
        )
        importer.read(shapes.get(number, {}))
        return importer

    mains = {n: read_subgraph(n, may_translate) for n in kept if n in keys and n not in called}
    callees = {}
    if called and may_translate and _optimizes_callees(options):
        callees = read_callees(file, kept, numbers, mains.values())
    interfaces = {}
    for number, part in kept.items():
        importer = mains.get(number) or callees.get(number) or read_subgraph(number, False)
        interfaces[importer.graph] = part.interface()
        key = keys.get(number, next(iter(entries)))
        model.outlines.setdefault(key, []).extend(importer.outline)
        if number in keys:
            model.graphs[key] = importer.graph
            model.problems[key] = importer.problems
        elif number in callees:
            model.callees[importer.graph] = key
    metadata = [(entry.name, file.data_of(entry)) for entry in file.model.metadata]
    if (is_cut or next(iter(kept)) != 0) and ENTRY_NAME in dict(metadata):
        warn("dropped TFLITE_METADATA, since it describes the former inputs and outputs")
        metadata = [entry for entry in metadata if entry[0] != ENTRY_NAME]
    if file.positional_metadata:
        warn(f"copied the model unchanged, since its {file.positional_metadata} fits no other")
    elif PLAN_NAME in dict(metadata):
        metadata = [entry for entry in metadata if entry[0] != PLAN_NAME]
        if not options.target.is_embedded:
            warn("dropped the memory plan, which fits only the source; --target micro plans anew")
    model.source_file = SourceFile(
        interfaces,
        [text_of(each.signatureKey) for each in file.model.signatureDefs],
        file.model.description,
        metadata,
        read_attachments(path),
        bool(options.shapes),
        path if file.positional_metadata else None,
    )
    return model


def _optimizes_callees(options: Options) -> bool:
    """Quantizing, and fitting a model to a device, must see a loop together with its body."""
    target = options.target
    return not (options.quantizes or target.is_accelerator or target.is_embedded)


def _entries(file: File, options: Options) -> dict[str, int]:
    """The subgraphs to offer, each under the first key that names it."""
    known = {text_of(each.signatureKey): each.subgraphIndex for each in file.model.signatureDefs}
    if 0 not in known.values():
        first_key = f"{UNSIGNED}_" if UNSIGNED in known else UNSIGNED
        known = {first_key: 0, **known}
    keys = list(known)
    if options.signatures and (len(keys) > 1 or options.signatures != [DEFAULT_SIGNATURE]):
        keys = list(options.signatures)
        for key in set(keys).difference(known):
            raise unknown_name("signature", key, known)
    if options.inputs or options.outputs:
        keys = [DEFAULT_SIGNATURE] if DEFAULT_SIGNATURE in keys and not options.signatures else keys
        hint = "choose it with --signature"
        require(len(keys) == 1, "--inputs and --outputs cut one signature", hint)
    first_keys = {known[key]: key for key in reversed(keys)}
    return {key: known[key] for key in keys if first_keys[known[key]] == key}


def _with_called(
    file: File, chosen: dict[int, SubgraphCut], others: Iterable[int]
) -> dict[int, SubgraphCut]:
    """The chosen subgraphs, the `others`, and all that they call.

    They keep the file's order, except that the first chosen one leads.
    """
    found = dict(chosen)
    pending = [*others]
    pending += [n for part in chosen.values() for o in part.operators for n in called_subgraphs(o)]
    while pending:
        if (number := pending.pop()) not in found:
            found[number] = cutting.whole(file, number)._replace(signatures=())
            pending += [n for each in found[number].operators for n in called_subgraphs(each)]
    return {number: found[number] for number in sorted(found, key=lambda n: (n != min(chosen), n))}


def _given_shapes(options: Options, chosen: dict[int, SubgraphCut]) -> dict[int, dict[int, Shape]]:
    """The shapes of --shape, by subgraph and tensor. Here even a fixed size may change."""
    aliases = {n: part.aliases([index for index, _ in part.inputs]) for n, part in chosen.items()}
    check_shape_names(options, [name for names in aliases.values() for name in names])
    shapes: dict[int, dict[int, Shape]] = {}
    for number, names in aliases.items():
        for name, index in names.items():
            record = chosen[number].subgraph.tensors[index]
            rank = [None] * len(record.shape) if record.shape or record.hasRank else None
            if input_shape(options, name, None) is not None:
                shape = input_shape(options, name, rank)
                assert shape is not None
                shapes.setdefault(number, {})[index] = shape
    return shapes


def _is_quantized(file: File) -> bool:
    integers = [getattr(schema.TensorType, name) for name in ("INT4", "INT8", "UINT8", "INT16")]
    return any(
        tensor.type in integers and (found.scale is not None or found.details)
        for subgraph in file.model.subgraphs
        for tensor in subgraph.tensors
        if (found := tensor.quantization)
    )
