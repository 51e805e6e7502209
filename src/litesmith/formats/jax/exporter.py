"""Turns a live JAX function, or what `jax.export` made of one, into a temporary file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.export

from litesmith.diagnostics.errors import Refusal, UsageError
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.scratch import scratch_folder
from litesmith.options import Options

MAX_REASON = 500  # characters


@contextmanager
def exported(model: Any, options: Options) -> Iterator[tuple[Path, Options]]:
    is_exported = isinstance(model, jax.export.Exported)
    if is_exported and (options.example_inputs is not None or options.dynamic_shapes is not None):
        raise UsageError("the function is exported already: leave out its examples and shapes")
    if not is_exported and options.example_inputs is None:
        raise UsageError("a JAX function needs example_inputs, such as (np.zeros((1, 8), 'f'),)")
    with scratch_folder() as scratch:
        path = Path(scratch, "model.mlirbc")
        with Stage("jax.export"):
            try:
                function = model if is_exported else _export(model, options)
                # Serializing the whole fails for outputs of a class that nobody has registered.
                has_variants = len(function.platforms) > 1
                content = function.serialize() if has_variants else function.mlir_module_serialized
            except Exception as error:  # tracing runs the user's code, which may raise anything
                reason = " ".join(f"{type(error).__name__}: {error}".split())[:MAX_REASON]
                hint = "call jax.export.export yourself for the whole message"
                raise Refusal(f"jax.export failed with {reason}", hint) from error
            path.write_bytes(content)
        yield path, replace(options, example_inputs=None, dynamic_shapes=None)


def _export(function: Any, options: Options) -> Any:
    """A mapping gives the arguments by name, and a single array is the only one."""
    examples = options.example_inputs
    if not isinstance(examples, Mapping):
        examples = tuple(examples) if isinstance(examples, tuple | list) else (examples,)
    shapes = options.dynamic_shapes
    if shapes is not None:
        shapes = tuple(shapes) if isinstance(shapes, list) else shapes
        examples = jax.export.symbolic_args_specs(examples, shapes)
    export = jax.export.export(jax.jit(function, keep_unused=True), platforms=["cpu"])
    return export(**examples) if isinstance(examples, Mapping) else export(*examples)
