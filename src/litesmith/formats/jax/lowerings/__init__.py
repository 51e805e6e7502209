"""What each operation of StableHLO means. Importing this package fills the table."""

from litesmith.formats.jax.lowerings import (  # noqa: F401
    arithmetic,
    bits,
    comparisons,
    complex_numbers,
    control,
    conversions,
    gathering,
    linear_algebra,
    products,
    reductions,
    scattering,
    shapes,
    sorting,
    taps,
    windows,
)
from litesmith.formats.jax.lowerings.registry import LOWERINGS

__all__ = ["LOWERINGS"]
