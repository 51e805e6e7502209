"""LiteRT's GPU accelerator. What is said of it here is tested on its WebGPU back end."""

from litesmith.diagnostics.problems import ErrorCode
from litesmith.targets.gpu import (
    arithmetic,
    axes,
    faults,
    half_precision,
    indexing,
    integer_weights,
    layers,
    limits,
    max_pools,
    movement,
    operands,
    reductions,
    spare_channels,
)
from litesmith.targets.target import Target

TARGET = Target(
    "gpu",
    "the GPU delegate",
    rules=[
        *half_precision.rules,
        *arithmetic.rules,
        *reductions.rules,
        *movement.rules,
        *indexing.rules,
        *layers.rules,
    ],
    layer_rules=[*half_precision.layer_rules, *max_pools.rules],
    axis_rules=axes.rules,
    final_rules=[*integer_weights.rules, *spare_channels.rules, *operands.rules],
    max_rank=limits.MAX_RANK,
    unsupported_reason=limits.rejection,
    fault_reason=faults.fault,
    error_code=ErrorCode.ERROR_GPU_NOT_COMPATIBLE,
    is_accelerator=True,
    has_int64=False,
    has_approximate_sqrt=False,
    narrow_weights=("float16",),
    unfused=("TRANSPOSE_CONV",),
)
