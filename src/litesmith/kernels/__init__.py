"""What LiteRT has: one `Kernel` record for each builtin, in one module for each family."""

from litesmith.kernels.kernel import Call, FixedScale, Integers, Kernel
from litesmith.kernels.table import KERNELS, kernel_for, kernel_named, running_kernel, unwrapped

__all__ = [
    "KERNELS",
    "Call",
    "FixedScale",
    "Integers",
    "Kernel",
    "kernel_for",
    "kernel_named",
    "running_kernel",
    "unwrapped",
]
