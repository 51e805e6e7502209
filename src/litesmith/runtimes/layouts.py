"""With --channels-last, a file's images are in another layout than its source's."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.options import Options
from litesmith.samples import Feed


def transposed(arrays: Feed, options: Options, order: Sequence[int]) -> Feed:
    return {
        name: x.transpose(order).copy() if options.channels_last and x.ndim == 4 else x
        for name, x in arrays.items()
    }
