"""The newest LiteRT, which is what the kernels' records describe."""

from litesmith.targets.target import Target

TARGET = Target("litert", "LiteRT")
