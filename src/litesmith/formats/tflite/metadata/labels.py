"""Label files, and which output each belongs to."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from litesmith.diagnostics.errors import Refusal, require, unknown_name
from litesmith.diagnostics.wording import counted
from litesmith.formats.tflite.metadata.schema import Table
from litesmith.formats.tflite.metadata.tensors import CHANNELS_LAST_HINT, Described
from litesmith.ir.types import is_integer
from litesmith.options.metadata import ANY_OUTPUT

AXIS_LABELS = "TENSOR_AXIS_LABELS"  # one for each score
VALUE_LABELS = "TENSOR_VALUE_LABELS"  # the tensor's elements are indices into them
LABEL_TYPES = (AXIS_LABELS, VALUE_LABELS)
_COUNT_HINT = "give one line for each class, in the model's order; a background class counts too"


def label_lines(text: str) -> list[str]:
    """A blank line between labels stays, since a label's position is its class."""
    text = text.rstrip()
    return [line.strip() for line in re.split(r"\r\n?|\n", text)] if text else []


def label_bytes(labels: Sequence[str]) -> bytes:
    return "".join(f"{label}\n" for label in labels).encode()


def label_files(metadata: Table) -> list[Table]:
    """Those of one tensor. Readers take the first, and choose among the others by locale."""
    files = metadata.get("associated_files", ())
    return [file for file in files if file.get("type") in LABEL_TYPES]


def assign_labels(
    labels: Mapping[str, Sequence[str]], outputs: Sequence[Described]
) -> list[tuple[Table, Sequence[str]]]:
    """Give outputs a new label file each. Return those, still nameless, with their labels."""
    by_name = {output.name: output for output in outputs}
    for name in labels:
        if name != ANY_OUTPUT and name not in by_name:
            raise unknown_name("output", name, by_name)
    assigned = []
    for name, lines in labels.items():
        others = [output for output in outputs if output.name not in labels]
        output = by_name[name] if name != ANY_OUTPUT else _output_for(len(lines), others)
        file = {"type": _label_type(output, len(lines))}
        # Translations of the former labels would no longer match.
        former = output.metadata.get("associated_files", ())
        kept = [each for each in former if each.get("type") not in LABEL_TYPES]
        output.metadata["associated_files"] = [file, *kept]
        assigned.append((file, lines))
    return assigned


def check_label_count(tensor: Described, name: str, count: int) -> None:
    """For a file of --metadata, whose labels may lie along any axis."""
    shape = tensor.type.shape
    fits = count in shape or not shape or not isinstance(shape[-1], int)
    require(fits, f"{name} has {counted(count, 'label')}, but {tensor}", _COUNT_HINT)


def _output_for(count: int, outputs: Sequence[Described]) -> Described:
    require(outputs, "every output has its labels by name", "leave out the other --labels")
    fitting = [output for output in outputs if output.type.shape[-1:] == (count,)]
    labelled = [output for output in outputs if label_files(output.metadata)]
    for candidates in (labelled, fitting, outputs):
        if len(candidates) == 1:
            return candidates[0]
    if fitting:
        names = " and ".join(f"'{output.name}'" for output in fitting)
        hint = f"say which: --labels {fitting[0].name}=FILE"
        raise Refusal(f"the {counted(count, 'label')} fit the outputs {names}", hint)
    listed = ", ".join(map(str, outputs))
    hint = f"{_COUNT_HINT}. For an output of class numbers, name it: --labels OUTPUT=FILE"
    raise Refusal(f"no output has {count:,} scores, one for each label: {listed}", hint)


def _label_type(output: Described, count: int) -> str:
    type = output.type
    # A detector gives its class numbers as floats, so only its metadata can tell.
    if any(file["type"] == VALUE_LABELS for file in label_files(output.metadata)):
        return VALUE_LABELS
    if is_integer(type.dtype) and not type.quantization:
        is_score = type.dtype.itemsize == 1 and type.shape[-1:] == (count,)
        return AXIS_LABELS if is_score else VALUE_LABELS
    if type.shape and (type.shape[-1] == count or not isinstance(type.shape[-1], int)):
        return AXIS_LABELS
    is_channels_first = len(type.shape) == 4 and type.shape[1] == count
    hint = CHANNELS_LAST_HINT if is_channels_first else _COUNT_HINT
    raise Refusal(f"--labels gives {counted(count, 'label')}, but {output}", hint)
