"""Turns a live module or exported program into a temporary .pt2 file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from litesmith.diagnostics.errors import Refusal, UsageError
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.scratch import scratch_folder
from litesmith.options import Options

MAX_REASON = 500  # characters
_HINT = (
    "call torch.export.export yourself for the whole message; "
    "a Hugging Face model may need use_cache=False"
)


@contextmanager
def exported(model: Any, options: Options) -> Iterator[tuple[Path, Options]]:
    is_program = isinstance(model, torch.export.ExportedProgram)
    if is_program and (options.example_inputs is not None or options.dynamic_shapes is not None):
        raise UsageError("the program is exported already: leave out its examples and shapes")
    if not is_program and options.example_inputs is None:
        raise UsageError("a PyTorch module needs example_inputs, such as (torch.zeros(1, 3, 8),)")
    with scratch_folder() as scratch:
        path = Path(scratch, "model.pt2")
        with Stage("torch.export"):
            try:
                torch.export.save(model if is_program else _export(model, options), path)
            except Exception as error:  # tracing runs the user's code, which may raise anything
                reason = " ".join(f"{type(error).__name__}: {error}".split())[:MAX_REASON]
                raise Refusal(f"torch.export failed with {reason}", _HINT) from error
        yield path, replace(options, example_inputs=None, dynamic_shapes=None)


def _export(module: Any, options: Options) -> Any:
    """A mapping gives the inputs by name, and a single tensor is the only one."""
    if module.training:
        warn("the module is in training mode: call model.eval() first")
    given = options.example_inputs
    positional: tuple[Any, ...] = ()
    named = {}
    if isinstance(given, Mapping):
        named = {name: _as_tensor(x) for name, x in given.items()}
    else:
        positional = tuple(map(_as_tensor, given if isinstance(given, tuple | list) else [given]))
    return torch.export.export(module, positional, named, dynamic_shapes=options.dynamic_shapes)


def _as_tensor(x: Any) -> Any:
    return torch.tensor(x) if isinstance(x, np.ndarray) else x
