"""Which release of Keras saved a file. Layers compute as they did in that release."""

from __future__ import annotations

import re

from litesmith.diagnostics.errors import require

Release = tuple[int, int]  # such as (3, 10)

_NEWEST = {2: (2, 22), 3: (3, 16)}


def release_named(version: str) -> Release:
    """A version without a minor number stands for the newest release of its kind."""
    major, *others = map(int, re.findall(r"\d{1,4}", version))
    hint = "load it in Keras 2 and save it again"
    require(major != 1, f"the model is from Keras {version}", hint)
    if major == 0:  # the previews of Keras 3
        return 3, 0
    if version.endswith("-tf"):  # tf.keras kept an old number until it became Keras 2.4
        return 2, 4
    return (major, others[0]) if others else _NEWEST[min(major, 3)]


def overrides_training_flags(release: Release) -> bool:
    """Whether a model's flag wins over its layers' own. Those are True for any augmentation."""
    return (3, 0) <= release < (3, 16)
