"""PyTorch's operators in terms of ours. Importing this fills the table."""

from litesmith.formats.pytorch.lowerings import (  # noqa: F401
    control,
    elements,
    layers,
    numbers,
    tensors,
)
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lower_call, lowering_for
from litesmith.formats.pytorch.lowerings.writing_back import write_back

__all__ = ["LOWERINGS", "lower_call", "lowering_for", "write_back"]
