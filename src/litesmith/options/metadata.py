"""What --labels, --normalize and --metadata ask for, with their files read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ANY_OUTPUT = ""  # stands for the output that a list of labels fits


class Normalization(NamedTuple):
    """The model takes (x - mean) / std. Both have one number, or one for each channel."""

    mean: Sequence[float]
    std: Sequence[float]


class MetadataRequest(NamedTuple):
    labels: Mapping[str, Sequence[str]]  # by the output's name
    normalization: Normalization | None
    document: dict[str, Any]  # of --metadata, or empty
    files: Mapping[str, bytes]  # those that the document names, as far as they lie beside it
    paths: Sequence[Path]  # of all that was read
