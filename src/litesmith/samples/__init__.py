"""Inputs to run a model on: the user's own, or seeded ones."""

from litesmith.samples.checks import require_finite
from litesmith.samples.choosing import keeps_state, some
from litesmith.samples.feeds import kept_like, store_feeds
from litesmith.samples.reading import read
from litesmith.samples.seeding import seeded
from litesmith.samples.storing import Samples
from litesmith.samples.types import Data, Feed, Sample, input_types
from litesmith.samples.values import non_finite

__all__ = [
    "Data",
    "Feed",
    "Sample",
    "Samples",
    "input_types",
    "keeps_state",
    "kept_like",
    "non_finite",
    "read",
    "require_finite",
    "seeded",
    "some",
    "store_feeds",
]
