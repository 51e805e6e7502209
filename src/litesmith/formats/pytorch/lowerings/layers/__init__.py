"""The layers of torch.nn."""

from litesmith.formats.pytorch.lowerings.layers import linear  # noqa: F401
