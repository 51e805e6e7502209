"""The operators that torchvision adds for detectors."""

from __future__ import annotations

import numpy as np

from litesmith import nn, ops
from litesmith.formats.pytorch.lowerings.layers.arguments import fixed
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32, INT32
from litesmith.nn.layouts import CHANNELS_FIRST


@lowers("torchvision.nms")
def non_max_suppression(boxes: Value, scores: Value, max_overlap: float) -> Value:
    """A box whose corners are in the wrong order overlaps nothing, like one without area."""
    starts, stops = ops.split(boxes, 1, 2)
    chosen, _, _ = nn.non_max_suppression(
        ops.concat([starts, ops.maximum(starts, stops)], 1),
        scores,
        limit=ops.size_of(scores, 0),
        max_overlap=constant(max_overlap, FLOAT32),
        min_score=constant(-np.inf, FLOAT32),
    )
    return chosen


@lowers("torchvision.roi_align")
def roi_align(
    x: Value, regions: Value, scale: float, height: int, width: int, samples: int, is_aligned: bool
) -> Value:
    """A region is the index of its image, and then its box."""
    return nn.roi_align(
        x,
        ops.take(regions, 1, ops.Span(1)),
        ops.cast(ops.take(regions, 1, 0), INT32),
        output_size=(fixed(height, "the height"), fixed(width, "the width")),
        scale=scale,
        samples=max(samples, 0),
        half_pixel=is_aligned,
        layout=CHANNELS_FIRST,
    )


@lowers("torchvision.deform_conv2d")
def deformable_conv(
    x: Value,
    filters: Value,
    offsets: Value,
    mask: Value,
    bias: Value,
    stride_down: int,
    stride_across: int,
    padding_down: int,
    padding_across: int,
    dilation_down: int,
    dilation_across: int,
    groups: int,
    offset_groups: int,
    uses_mask: bool,
) -> Value:
    return nn.deformable_conv(
        x,
        filters,
        offsets,
        bias,
        mask if uses_mask else None,
        strides=(stride_down, stride_across),
        dilations=(dilation_down, dilation_across),
        padding=[(padding_down, padding_down), (padding_across, padding_across)],
        groups=groups,
        offset_groups=offset_groups,
    )
