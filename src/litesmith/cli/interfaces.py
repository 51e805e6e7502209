"""A signature's inputs or outputs as lines, of which a language model's caches take only one."""

from __future__ import annotations

import re
from collections.abc import Mapping

_CACHE = re.compile(r"(kv_cache_[kv]|[kv]_cache)_\d+")
MAX_TYPES = 4  # that the line for the caches names


def tensor_lines(types: Mapping[str, object]) -> list[str]:
    caches = {name: str(type) for name, type in types.items() if _CACHE.fullmatch(name)}
    lines = [f"{name}: {type}" for name, type in types.items() if name not in caches]
    if caches:
        names = " and ".join(sorted({re.sub(r"\d+$", "N", name) for name in caches}))
        distinct = list(dict.fromkeys(caches.values()))
        listed = ", ".join(distinct[:MAX_TYPES]) + (" and others" if distinct[MAX_TYPES:] else "")
        lines.append(f"{names}, {len(caches):,} in all: {listed}")
    return lines
