"""What each operation of StableHLO means. Importing this package fills the table."""

from litesmith.formats.jax.lowerings import (  # noqa: F401
    arithmetic,
    control,
    gathering,
    products,
    reductions,
    shapes,
    windows,
)
from litesmith.formats.jax.lowerings.registry import LOWERINGS

__all__ = ["LOWERINGS"]
