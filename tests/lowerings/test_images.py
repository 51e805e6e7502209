"""Resampling, cropping and colours."""

import numpy as np
from support.tensorflow_graphs import Fixed, cases, check, data, op

IMAGE = data(2, 7, 12, 3)
COLORS = np.concatenate([data(1, 5, 6, 3, low=0, high=1), data(1, 5, 6, 3).round() / 4])
KERNELS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic".split()
BOXES = np.float32([[0, 0, 1, 1], [0.9, 0.8, 0.1, 0.3], [-0.2, 0.4, 0.7, 1.3], [0.25] * 4])
# Rounding alone decides whether the last row of these is inside the image.
TO_THE_EDGE = np.concatenate([data(200, 2, low=0, high=1), np.ones((200, 2), "float32")], 1)


def pair(*numbers):
    return Fixed(np.float32(numbers))


WARPS = np.float32(
    [[0.9, 0.43, -7.2, -0.31, 1.13, 2.2, 0.01, -0.25], [3.1, 0, -9.13, 0.7, 2.3, -1.1, 0, 0]]
)

CASES = [
    *(
        op(
            "ImageProjectiveTransformV3",
            data(2, 4, 5, 2),
            Fixed(WARPS),
            output_shape=[6, 7],
            fill_value=1.5,
            interpolation=kind,
            fill_mode=mode,
            dynamic=(1, 2, 3),
            tolerance=2e-4,
        )
        for kind in ("NEAREST", "BILINEAR")
        for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    ),
    op(
        "ImageProjectiveTransformV2",
        data(2, 4, 5, 1, dtype="uint8", high=255),
        transforms=np.float32([[1, 0, 0.5, 0, 1, -0.5, 0, 0]]),
        output_shape=[4, 5],
        interpolation="NEAREST",
    ),
    *(
        op("ResizeBicubic", IMAGE, size=size, **mode)
        for size in ([17, 5], [1, 12])
        for mode in ({}, {"align_corners": True}, {"half_pixel_centers": True})
    ),
    *(
        op("ResizeArea", IMAGE, size=size, align_corners=align)
        for size in ([17, 5], [1, 6])
        for align in (False, True)
    ),
    *(
        op(name, data(1, 6, 5, 2, dtype="uint8", high=9), Fixed([4, 9]), align_corners=True)
        for name in ("ResizeBicubic", "ResizeArea")
    ),
    *(
        op(
            "ScaleAndTranslate",
            IMAGE,
            size=[16, 5],
            scale=[2.0, 5 / 12],
            translation=[1.5, 0.0],
            kernel_type=kernel,
        )
        for kernel in KERNELS
    ),
    *(
        op("ScaleAndTranslate", IMAGE, Fixed([4, 9]), pair(0.5, 0.7), pair(-1, 2), **options)
        for options in ({"antialias": False}, {"kernel_type": "box"}, {"kernel_type": "gaussian"})
    ),
    *(
        op("CropAndResize", IMAGE, BOXES, [1, 0, 1, 0], crop_size=size, method=method, **rest)
        for method in ("bilinear", "nearest")
        for size, rest in [([5, 3], {"extrapolation_value": -7.0}), ([1, 4], {})]
    ),
    op("CropAndResize", data(2, 5, 4, 1, dtype="uint8"), BOXES, [1, 0, 1, 0], Fixed([3, 1])),
    op("CropAndResize", data(1, 14, 20, 1), TO_THE_EDGE, [0] * 200, crop_size=[7, 4]),
    op("CropAndResize", IMAGE, BOXES[:0], [], crop_size=[2, 3]),
    *(op(name, x) for name in ("RGBToHSV", "HSVToRGB") for x in (COLORS, COLORS[0, 0, 0])),
    *(op("AdjustHue", COLORS, turn, label=str(turn)) for turn in (0.3, -0.9)),
    *(op("AdjustSaturation", COLORS, scale=factor) for factor in (0.0, 0.4, 3.0)),
    *(op("AdjustContrastv2", x, 1.7) for x in (IMAGE, IMAGE[0], IMAGE[None])),
]


@cases(CASES)
def test_matches_tensorflow(case, tmp_path):
    check(case, tmp_path)
