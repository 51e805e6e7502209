"""The layers of torch.nn."""

from litesmith.formats.pytorch.lowerings.layers import (  # noqa: F401
    activations,
    attention,
    convolutions,
    dropout,
    embeddings,
    linear,
    norms,
    padding,
    pooling,
)
