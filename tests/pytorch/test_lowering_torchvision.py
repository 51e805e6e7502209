"""torchvision's operators. They are defined here from their definitions, in PyTorch's own terms."""

import math
from itertools import product

import torch
import torch.nn.functional as F
from support.torch_programs import floats, tests_of
from torch import Tensor


@torch.library.custom_op("torchvision::nms", mutates_args=())
def nms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    def area(start, stop):
        return (stop - start).clamp(min=0).prod()

    def overlap(a, b):
        shared = area(a[:2].maximum(b[:2]), a[2:].minimum(b[2:]))
        return shared / (area(a[:2], a[2:]) + area(b[:2], b[2:]) - shared)

    kept = []
    for index in scores.argsort(descending=True, stable=True).tolist():
        if not any(overlap(dets[index], dets[other]) > iou_threshold for other in kept):
            kept.append(index)
    return torch.tensor(kept)


@nms.register_fake
def _(dets, scores, iou_threshold):
    return dets.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def read(images, ys, xs, padding):
    """Interpolate between the pixels at whole coordinates."""
    height, width = images.shape[2:]
    grid = torch.stack([xs / (width - 1), ys / (height - 1)], -1) * 2 - 1
    return F.grid_sample(images, grid, padding_mode=padding, align_corners=True)


@torch.library.custom_op("torchvision::roi_align", mutates_args=())
def roi_align(
    x: Tensor, rois: Tensor, scale: float, height: int, width: int, samples: int, aligned: bool
) -> Tensor:
    def points(start, stop, bins):
        extent = stop - start if aligned else max(stop - start, 1)
        count = (samples if samples > 0 else math.ceil(extent / bins)) * bins
        return start + (torch.arange(count) + 0.5) * extent / count

    results = []
    for roi in rois:
        left, top, right, bottom = (roi[1:] * scale - 0.5 * aligned).tolist()
        ys, xs = torch.meshgrid(
            points(top, bottom, height), points(left, right, width), indexing="ij"
        )
        pixels = read(x[int(roi[0])][None], ys[None], xs[None], "border")
        results.append(F.adaptive_avg_pool2d(pixels, (height, width)))
    return torch.cat(results)


@roi_align.register_fake
def _(x, rois, scale, height, width, samples, aligned):
    return x.new_empty(rois.shape[0], x.shape[1], height, width)


@torch.library.custom_op("torchvision::deform_conv2d", mutates_args=())
def deform_conv2d(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> Tensor:
    y = bias[:, None, None]
    tops = torch.arange(offset.shape[2])[:, None] * stride_h - pad_h
    lefts = torch.arange(offset.shape[3]) * stride_w - pad_w
    for tap, (i, j) in enumerate(product(*map(range, weight.shape[2:]))):
        ys = tops + i * dilation_h + offset[:, 2 * tap]
        xs = lefts + j * dilation_w + offset[:, 2 * tap + 1]
        pixels = read(x, ys, xs, "zeros") * (mask[:, tap, None] if use_mask else 1)
        y = y + F.conv2d(pixels, weight[:, :, i, j, None, None], groups=groups)
    return y


@deform_conv2d.register_fake
def _(x, weight, offset, *_):
    return x.new_empty(x.shape[0], weight.shape[0], *offset.shape[2:])


def boxes(count):
    starts = floats(count, 2).sigmoid() * 4 + 1
    return torch.cat([starts, starts + floats(count, 2, seed=1).sigmoid() * 5 + 1], 1)


def regions(count):
    return torch.cat([torch.arange(count)[:, None] % 2, boxes(count)], 1)


CASES = {
    "torchvision.nms": (
        lambda dets, scores: nms(dets, scores, 0.3),
        *(boxes(12), floats(12).round()),
        {"other": (boxes(20), floats(20))},
    ),
    "torchvision.roi_align": (
        lambda x, rois: [
            roi_align(x, rois, 0.5, 2, 3, 2, False),
            roi_align(x, rois, 1, 2, 2, -1, True),
        ],
        *(floats(2, 3, 12, 13), regions(4)),
        {"other": (floats(2, 3, 12, 13), regions(3))},
    ),
    "torchvision.deform_conv2d": (
        lambda *x: [deform_conv2d(*x, 2, 1, 1, 0, 1, 2, 2, 1, masks) for masks in (True, False)],
        *(
            floats(2, 4, 5, 6),
            floats(6, 2, 3, 2),
            floats(2, 12, 3, 4),
            floats(2, 6, 3, 4),
            floats(6),
        ),
    ),
}
test_lowerings = tests_of(CASES)
