"""The layers of torch.nn."""

from litesmith.formats.pytorch.lowerings.layers import (  # noqa: F401
    activations,
    attention,
    convolutions,
    dropout,
    embeddings,
    images,
    linear,
    losses,
    norms,
    padding,
    pooling,
    quantization,
    recurrent,
    torchvision,
    transformers,
    upsampling,
)
