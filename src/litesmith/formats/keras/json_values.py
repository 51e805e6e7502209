"""The Python values that Keras stores in JSON as tagged objects."""

from __future__ import annotations

from typing import Any

import numpy as np


def decoded(item: dict[str, Any]) -> Any:
    """An `object_hook`. Tuples become lists, as most tuples in a configuration are anyway."""
    match item:
        case {"class_name": "__tuple__" | "TensorShape", "items": items}:
            return items
        case {"class_name": "__tuple__", "config": {"value": items}}:
            return items
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": data, "dtype": dtype}}:
            return np.asarray(data, object if dtype.startswith(("str", "bytes")) else dtype)
        case {"type": "ndarray", "value": data}:  # as the first releases of tf.keras wrote it
            return data
        case {"class_name": "__bytes__", "config": {"value": text}}:
            return text
        case {"class_name": "__slice__", "config": bounds}:
            return slice(bounds["start"], bounds["stop"], bounds["step"])
        case {"class_name": "__ellipsis__"}:
            return Ellipsis
    return item
