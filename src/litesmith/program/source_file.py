"""What a .tflite source holds besides its graphs, kept so that it can be written again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.ir import Constant, Graph

PLAN_NAME = b"OfflineMemoryAllocation"  # of the metadata entry that places the activations


class SignatureDef(NamedTuple):
    """Each name comes with its position among the subgraph's inputs or outputs."""

    key: str
    inputs: Sequence[tuple[str, int]]
    outputs: Sequence[tuple[str, int]]


class SubgraphInterface(NamedTuple):
    """A subgraph as its callers see it. `inputs` and `outputs` are tensors' records, or None."""

    name: str
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    signatures: Sequence[SignatureDef]


@dataclass(eq=False, repr=False)
class SourceFile:
    """A model of any other format gets one too, when its program is built."""

    interfaces: dict[Graph, SubgraphInterface]  # of every subgraph, in order
    signature_order: list[str]
    description: bytes | None
    metadata: list[tuple[bytes | None, Constant]]
    attachments: list[tuple[Any, bytes]]  # the members of the appended zip archive
    is_reshaped: bool  # if so, the shapes in the tensors' records are out of date
    unchanged: Path | None = None  # the source's path, if the output can only be a copy of it
    states_min_version: bool = True  # whether the writer adds `min_runtime_version`
