"""Resize and Upsample."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    FLOAT32,
)

_MAPPINGS = {
    "half_pixel": "half_pixel",
    "half_pixel_symmetric": "half_pixel_symmetric",
    "pytorch_half_pixel": "half_pixel_or_zero",
    "align_corners": "align_corners",
    "asymmetric": "asymmetric",
    "tf_half_pixel_for_nn": "pixel_centers",
    "tf_crop_and_resize": "region",
}
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


@lowers("Resize")
def resize(
    x: Value,
    region: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: ops.Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    require_choice("coordinate_transformation_mode", coordinate_transformation_mode, *_MAPPINGS)
    require_choice("nearest_mode", nearest_mode, *_ROUNDINGS)
    has_sizes = sizes is not None and sizes.type.size != 0
    if has_sizes:
        policies = ("stretch", "not_larger", "not_smaller")
        require_choice("keep_aspect_ratio_policy", keep_aspect_ratio_policy, *policies)
    elif scales is None or scales.type.size == 0:
        raise Refusal("it has neither scales nor sizes")
    mapping = _MAPPINGS[coordinate_transformation_mode]
    has_region = mapping == "region" and region is not None and region.type.size != 0
    return nn.resize(
        x,
        axes=axes or range(x.rank),
        sizes=ops.as_sizes(ops.saturate(sizes)) if sizes is not None and has_sizes else None,
        scales=scales,
        aspect_policy=keep_aspect_ratio_policy,
        mode=_mode_named(mode),
        mapping=mapping,
        rounding=nearest_mode,
        antialias=bool(antialias),
        cubic_coefficient=cubic_coeff_a,
        excludes_outside=bool(exclude_outside),
        region=region if has_region else None,
        extrapolation_value=extrapolation_value,
    )


@lowers("Upsample")
@lowers_before(11, "Resize")
def upsample(x: Value, scales: Value, *, mode: str = "nearest") -> Value:
    return nn.resize(
        x,
        axes=range(x.rank),
        scales=scales,
        mode=_mode_named(mode),
        mapping="asymmetric",
        rounding="floor_or_ceil_if_shrinking",
    )


@lowers_before(9, "Upsample")
def upsample_by_attribute(x: Value, *, scales: tuple[float, ...], mode: str = "nearest") -> Value:
    return upsample(x, constant(scales, FLOAT32), mode=mode)


def _mode_named(mode: str) -> str:
    require_choice("mode", mode, "nearest", "linear", "bilinear", "cubic")
    return mode.removeprefix("bi")
