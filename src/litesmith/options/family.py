"""How one family of language models differs from Llama. Plugins make these too."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Family:
    # The settings of config.json that it has beyond the common ones, each with its default.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Its names for the parts of the decoder, where they are not Llama's.
    tensors: Mapping[str, str] = field(default_factory=dict)
    biases: tuple[str, ...] = ()  # the parts that have one whatever the settings
    norm_offset: float = 0.0  # what is added to each norm's stored gain
    normalizes_heads: bool = False
    normalizes_results: bool = False
    scales_embedding: bool = False  # by the root of its width
    # Whether a layer has the sliding window, by its index and the settings, if they list no types.
    is_sliding: Callable[[int, Mapping[str, Any]], bool] = lambda *_: True
