"""Pooling, padding, resizing and the other layers that move pixels."""

import pytest
import torch
import torch.nn.functional as F
from support.torch_programs import check, floats, tests_of

import litesmith

aten = torch.ops.aten


def by_rank(x):
    """A line without a batch, an image, and a volume."""
    return x[0, :, 0], x, torch.stack([x, -x, x * 2], 2)


def pools(x):
    line, image, volume = by_rank(x)
    pooled, indices = F.max_pool2d(image, 2, return_indices=True)
    cubes, cube_indices = F.max_pool3d(volume, 2, return_indices=True)
    return [
        *(F.max_pool1d(line, 3, 2, 1), *F.max_pool1d(line, 2, dilation=2, return_indices=True)),
        *(F.max_pool2d(image, (3, 2), 2, 1, ceil_mode=True), F.max_pool3d(volume, 2, 1)),
        *(F.avg_pool1d(line, 3, 2, 1), F.avg_pool2d(image, 3, 2, 1, count_include_pad=False)),
        *(F.avg_pool2d(image, 3, 2, (0, 1), True), F.avg_pool2d(image, 3, 2, ceil_mode=True)),
        F.avg_pool3d(volume, 2, padding=1, ceil_mode=True, divisor_override=3),
        aten.max_unpool2d(pooled, indices, image.shape[2:]),
        aten.max_unpool3d(cubes, cube_indices, volume.shape[2:], [2] * 3, [0] * 3),
    ]


def adaptive_pools(x):
    line, image, volume = by_rank(x)
    return [
        *(F.adaptive_avg_pool1d(line, 3), F.adaptive_avg_pool2d(image, 1)),
        *(F.adaptive_avg_pool2d(image, (3, None)), F.adaptive_avg_pool3d(volume, (2, 13, 4))),
        *(aten._adaptive_avg_pool2d(image, [2, 5]), aten._adaptive_avg_pool3d(volume, [1, 2, 2])),
        *F.adaptive_max_pool1d(line, 3, True),
        *F.adaptive_max_pool2d(image.round(), (4, 3), True),
        *F.adaptive_max_pool3d(volume, (1, 2, 4), True),
    ]


def pads(x):
    line, image, volume = by_rank(x)
    return [
        *(F.pad(image, (2, -1, -1, 3), mode) for mode in ("reflect", "replicate", "circular")),
        *(F.pad(image, (0, x.shape[2] % 4, 1, 0), value=2), F.pad(image > 0, (1, 0), value=1)),
        *(aten.constant_pad_nd(line, [-1, 2], 3), aten._pad_circular(image, [1, 2, 3, 0])),
        *(aten.reflection_pad1d(line, [1, 2]), aten.replication_pad1d(line, [1, 2])),
        *(aten.reflection_pad2d(image, [1, 2] * 2), aten.replication_pad2d(image, [1, 2] * 2)),
        *(aten.reflection_pad3d(volume, [1, 2] * 3), aten.replication_pad3d(volume, [1, 2] * 3)),
    ]


def resizes(x):
    line, image, volume = by_rank(x)
    results = []
    for y, linear in ((line[None], "linear"), (image, "bilinear"), (volume, "trilinear")):
        results += [
            F.interpolate(y, scale_factor=1.5, mode="nearest"),
            F.interpolate(y, 5, mode="nearest-exact"),
            F.interpolate(y, scale_factor=1.25, mode=linear),
        ]
    return [
        *results,
        F.interpolate(image, scale_factor=2),
        F.interpolate(image, x.shape[:1:-1], mode="bilinear", align_corners=True),
        F.interpolate(image, (11, 4), mode="bicubic"),
        F.interpolate(image, (3, 4), mode="bilinear", antialias=True, align_corners=True),
        F.interpolate(image, scale_factor=0.5, mode="bicubic", antialias=True),
        aten._upsample_lanczos2d_aa(image, [4, 11], False),
    ]


def samples(x, theta):
    _, image, volume = by_rank(x)
    grid = F.affine_grid(theta, [2, 4, 3, x.shape[3]], align_corners=False)
    cube = torch.cat([grid, grid[..., :1] * 0.5], -1)[:, None]
    columns = F.unfold(image, (2, 3), (2, 1), 1, 2)
    return [
        *(F.grid_sample(image, grid, align_corners=True), F.affine_grid(theta, [2, 1, 1, 3], True)),
        *(
            aten.grid_sampler_2d(image, grid, 2, 2, False),
            aten.grid_sampler_3d(volume, cube, 1, 1, True),
        ),
        *(columns, F.unfold(image[0], 2), F.fold(columns, x.shape[2:], (2, 3), (2, 1), 1, 2)),
        *(F.pixel_shuffle(image[0], 2), F.pixel_unshuffle(volume[..., :4, :6], 2)),
        *(F.channel_shuffle(image, 2), F.native_channel_shuffle(image, 2)),
    ]


IMAGE = floats(2, 4, 6, 8)
DYNAMIC = {"other": (floats(2, 4, 9, 11),)}
THETA = floats(2, 2, 3)
POOLS = """max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices
max_pool3d_with_indices avg_pool1d avg_pool2d avg_pool3d max_unpool2d max_unpool3d"""
ADAPTIVE = """adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d
_adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"""
RESIZES = """upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
_upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d
upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa
_upsample_lanczos2d_aa"""
CASES = {
    POOLS: (pools, IMAGE),
    "max_pool2d max_pool2d_with_indices avg_pool2d: dynamic": (
        lambda x: [
            *(F.max_pool2d(x, 3, 2, 1, ceil_mode=True), *F.max_pool2d(x, 2, return_indices=True)),
            *(F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 2, ceil_mode=True)),
            F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        ],
        *(floats(2, 4, 8, 10), DYNAMIC),
    ),
    ADAPTIVE: (adaptive_pools, IMAGE),
    f"{ADAPTIVE}: dynamic": (adaptive_pools, IMAGE, DYNAMIC),
    RESIZES: (resizes, IMAGE),
    f"{RESIZES}: dynamic": (resizes, IMAGE, DYNAMIC),
    """pad constant_pad_nd _pad_circular reflection_pad1d reflection_pad2d reflection_pad3d
    replication_pad1d replication_pad2d replication_pad3d""": (pads, IMAGE, DYNAMIC),
    """grid_sampler grid_sampler_2d grid_sampler_3d affine_grid_generator im2col col2im
    pixel_shuffle pixel_unshuffle channel_shuffle native_channel_shuffle""": (
        samples,
        *(IMAGE, THETA),
    ),
    "grid_sampler im2col pixel_shuffle: dynamic": (
        lambda x: [
            F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=False),
            *(F.unfold(x, 2, padding=1), F.pixel_shuffle(x, 2)),
        ],
        *(IMAGE, DYNAMIC),
    ),
}
test_lowerings = tests_of(CASES)


def test_a_scale_whose_rounding_integers_cannot_follow_is_refused_on_dynamic_sizes():
    with pytest.raises(litesmith.ConversionError, match="a size instead of a scale"):
        check(lambda x: F.interpolate(x, scale_factor=0.58), IMAGE, **DYNAMIC)
