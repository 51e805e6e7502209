"""What each operation of StableHLO means. Importing this package fills the table."""

from litesmith.formats.jax.lowerings import (  # noqa: F401
    arithmetic,
    control,
    products,
    reductions,
    shapes,
)
from litesmith.formats.jax.lowerings.registry import LOWERINGS

__all__ = ["LOWERINGS"]
