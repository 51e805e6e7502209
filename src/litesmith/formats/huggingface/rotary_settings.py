"""Rotary frequencies from config.json, in the spellings of transformers 4 and 5.

Each scaling's keyword-only parameters are its settings, so one that it does not read is refused.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.huggingface.settings import OTHER_ROUTE
from litesmith.formats.lowering_table import parameters_of
from litesmith.ir import Array
from litesmith.nn.rotary import Rotary


class Unscaled(NamedTuple):
    frequencies: Array
    base: float
    positions: int  # max_position_embeddings


class Scaled(NamedTuple):
    frequencies: Array
    factor: float = 1.0
    limit: int | None = None  # for a longer text, transformers changes the frequencies


def rotary_of(
    settings: Mapping[str, Any], head_size: int, is_sliding: bool
) -> tuple[Rotary, int | None]:
    """A layer's rotation, and the longest text for which it holds, if there is such a limit."""
    given = _parameters(settings, is_sliding)
    old_name = given.pop("type", "default")
    kind = str(given.pop("rope_type", old_name))
    share = given.pop("partial_rotary_factor", settings.get("partial_rotary_factor", 1))
    message = "config.json has a partial_rotary_factor, which this family does not have"
    require(share == 1 or "partial_rotary_factor" in settings, message, OTHER_ROUTE)
    width = int(head_size * share)
    require(0 < width <= head_size and width % 2 == 0, f"{width} features cannot turn in pairs")
    base = float(given.pop("rope_theta"))
    frequencies = base ** -(np.arange(0, width, 2) / width)
    if "original_max_position_embeddings" in settings:  # Phi-3, whose old files have other names
        kind = "longrope" if kind in ("su", "yarn") else kind
        if kind == "longrope":
            given["original_max_position_embeddings"] = settings["original_max_position_embeddings"]
    require(kind in _SCALINGS, f"the rotary scaling '{kind}' is not supported", OTHER_ROUTE)
    unscaled = Unscaled(frequencies, base, settings["max_position_embeddings"])
    scaled = _SCALINGS[kind](unscaled, **_keywords(kind, given))
    return Rotary(tuple(scaled.frequencies.tolist()), scaled.factor), scaled.limit


def _parameters(settings: Mapping[str, Any], is_sliding: bool) -> dict[str, Any]:
    """Gemma 3's sliding layers have a base of their own, and transformers 4 never scales them."""
    is_local = is_sliding and "rope_local_base_freq" in settings
    base = settings["rope_local_base_freq" if is_local else "rope_theta"]
    given = settings["rope_parameters"] or {}
    if "full_attention" in given or "sliding_attention" in given:
        given = given.get("sliding_attention" if is_sliding else "full_attention") or {}
    elif is_local:
        given = {}
    older = {} if is_local else settings["rope_scaling"] or {}
    return {key: x for key, x in {"rope_theta": base, **given, **older}.items() if x is not None}


def _keywords(kind: str, given: Mapping[str, Any]) -> Mapping[str, Any]:
    required, optional, _ = parameters_of(_SCALINGS[kind])
    for key in given:
        if key not in required and key not in optional:
            raise Refusal(f"the rotary scaling '{kind}' has no setting '{key}'", OTHER_ROUTE)
    for key in required:
        require(key in given, f"the rotary scaling '{kind}' lacks its '{key}'", "mend config.json")
    return given


def _plain(plain: Unscaled) -> Scaled:
    return Scaled(plain.frequencies)


def _linear(plain: Unscaled, *, factor: float, original_max_position_embeddings: int = 0) -> Scaled:
    return Scaled(plain.frequencies / factor)


def _dynamic(
    plain: Unscaled, *, factor: float, original_max_position_embeddings: int = 0
) -> Scaled:
    """It scales nothing until the text is longer than the model was trained for."""
    return Scaled(plain.frequencies, limit=plain.positions)


def _llama3(
    plain: Unscaled,
    *,
    factor: float,
    low_freq_factor: float,
    high_freq_factor: float,
    original_max_position_embeddings: int = 0,
) -> Scaled:
    """Pairs that turn seldom in the original length are slowed, and those that turn often not."""
    turns = plain.frequencies * (original_max_position_embeddings or plain.positions) / math.tau
    spread = max(high_freq_factor - low_freq_factor, 1e-9)
    kept = np.clip((turns - low_freq_factor) / spread, 0, 1)
    return Scaled(plain.frequencies * (kept + (1 - kept) / factor))


def _yarn(
    plain: Unscaled,
    *,
    factor: float | None = None,
    original_max_position_embeddings: int = 0,
    attention_factor: float | None = None,
    beta_fast: float = 32,
    beta_slow: float = 1,
    mscale: float = 0,
    mscale_all_dim: float = 0,
    truncate: bool = True,
    finetuned: bool = False,
) -> Scaled:
    """Like Llama 3's, but blended by each pair's index. `finetuned` only describes the model."""
    original = original_max_position_embeddings or plain.positions
    factor = plain.positions / original if factor is None else factor
    count = len(plain.frequencies)

    def index_with(turns: float) -> float:
        return count * math.log(original / (turns * math.tau)) / math.log(plain.base)

    def growth(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    first = index_with(beta_fast or 32)
    last = index_with(beta_slow or 1)
    first = max(math.floor(first) if truncate else first, 0)
    last = min(math.ceil(last) if truncate else last, 2 * count - 1)
    slowed = np.clip((np.arange(count) - first) / ((last - first) or 1e-3), 0, 1)
    if attention_factor is None:
        has_weights = mscale and mscale_all_dim
        attention_factor = growth(mscale) / growth(mscale_all_dim) if has_weights else growth(1)
    return Scaled(plain.frequencies * (1 - slowed + slowed / factor), attention_factor)


def _long_rope(
    plain: Unscaled,
    *,
    short_factor: Sequence[float],
    long_factor: Sequence[float],
    original_max_position_embeddings: int = 0,
    factor: float | None = None,
    attention_factor: float | None = None,
) -> Scaled:
    """The long factors apply only beyond the original length, and then to the whole text."""
    original = original_max_position_embeddings or plain.positions
    factor = plain.positions / original if factor is None else factor
    require(len(short_factor) == len(plain.frequencies), "short_factor has the wrong length")
    if attention_factor is None:
        attention_factor = math.sqrt(1 + math.log(max(factor, 1)) / math.log(original))
    return Scaled(plain.frequencies / np.array(short_factor, float), attention_factor, original)


_SCALINGS: dict[str, Callable[..., Scaled]] = {
    "default": _plain,
    "linear": _linear,
    "dynamic": _dynamic,
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _long_rope,
}
