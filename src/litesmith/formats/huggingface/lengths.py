"""The lengths of a language model's cache and of its chunks."""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import count
from typing import NamedTuple

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.notices import warn
from litesmith.nn.decoder import Architecture
from litesmith.options import Options

DEFAULT_CONTEXT = 4096
DEFAULT_CHUNKS = (16, 128)  # a padded chunk must fit in the cache, so one of them is short


class Lengths(NamedTuple):
    context: int  # the most tokens that a text may have
    cache: int
    chunks: list[int]


def lengths_of(options: Options, shape: Architecture, trained: int, limit: int | None) -> Lengths:
    """`trained` is the longest text in training. Beyond `limit`, the decoder would be wrong."""
    context = options.context or min(DEFAULT_CONTEXT, trained, limit or trained)
    if limit and context > limit:
        message = f"beyond {limit:,} tokens this model changes its rotary frequencies"
        raise Refusal(f"{message}, which a cache cannot follow", f"give --context {limit} or less")
    if context > trained:
        warn(f"the model was trained on {trained:,} tokens, and may answer badly beyond them")
    chunks = sorted(options.prefill or {min(chunk, context) for chunk in DEFAULT_CHUNKS})
    message = f"a chunk of {chunks[-1]:,} tokens does not fit in a context of {context:,}"
    require(chunks[-1] <= context, message, "lower --prefill, or raise --context")
    if not options.is_for_litert_lm:
        return Lengths(context, context, chunks)
    for chunk in filter(_is_resized, options.prefill):
        warn(f"LiteRT-LM cannot run a chunk of {chunk} tokens, a prime, so it has {chunk - 1}")
    chunks = sorted({chunk - 1 if _is_resized(chunk) else chunk for chunk in chunks})
    if not options.has_resizable_cache:
        return Lengths(context, context + 1 if _is_resized(context) else context, chunks)
    return Lengths(context, _prime_above(context, _other_sizes(shape, chunks)), chunks)


def _is_resized(length: int) -> bool:
    """LiteRT-LM takes a prime length above 10 for one that it may change as it loads the model."""
    return length > 10 and all(length % divisor for divisor in range(2, math.isqrt(length) + 1))


def _other_sizes(shape: Architecture, chunks: list[int]) -> list[int]:
    return [shape.vocabulary, shape.width, shape.inner_width, shape.heads, shape.head_size, *chunks]


def _prime_above(context: int, sizes: Collection[int]) -> int:
    """LiteRT-LM shrinks a prime length to the context in use, along with every multiple of it."""
    return next(
        length
        for length in count(context + 1)
        if _is_resized(length) and all(size % length for size in sizes)
    )
