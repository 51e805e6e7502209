"""Saves a live Keras model: as a .keras file, or as a SavedModel."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.stages import Stage
from litesmith.formats.interface import DEFAULT_SIGNATURE
from litesmith.formats.keras import nests
from litesmith.formats.keras.layer import MODELS, is_framework_module
from litesmith.formats.keras.storage.errors import INSTALL

KERAS_ERRORS = (
    ArithmeticError,
    AttributeError,
    ImportError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _is_keras_3(model: Any) -> bool:
    return hasattr(model, "operations") or hasattr(model, "_build_shapes_dict")


def package_of(model: Any) -> str:
    return "keras" if _is_keras_3(model) or not find_spec("tf_keras") else "tf_keras"


def save_archive(model: Any, path: Path) -> str:
    """Write the .keras file. Return why it cannot stand for the model, or else nothing."""
    if not getattr(model, "inputs", None) or type(model).__name__ not in MODELS:
        return "it is a subclassed model, or has no inputs"
    for layer in model._flatten_layers():
        for option in "activation", "recurrent_activation":
            # A file holds only its name, which may be that of one of Keras's too.
            function = getattr(layer, option, None)
            if function and not is_framework_module(getattr(function, "__module__", "")):
                return f"the {option} of '{layer.name}' is own code"
        states = getattr(layer, "states", None) if getattr(layer, "stateful", False) else None
        if any(state is not None and state.numpy().any() for state in nests.leaves(states)):
            return f"'{layer.name}' has a state, which a Keras file does not hold"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they are about loading the file in Keras
            model.save(str(path))
    except KERAS_ERRORS as error:
        return f"Keras cannot save it: {summary_of(error)}"
    return ""


def save(model: Any, folder: Path) -> tuple[list[str], list[str]]:
    """Write the SavedModel, and return its inputs' and outputs' names in the model's own order.

    Tracing records the Python stacks, so that errors point into the user's own layers.
    """
    require(find_spec("tensorflow"), "this model needs TensorFlow to be exported", INSTALL)
    import tensorflow as tf

    is_keras_3 = _is_keras_3(model)
    keras = import_module(package_of(model))
    backend = keras.backend.backend()
    hint = "set KERAS_BACKEND=tensorflow, or export the model to ONNX"
    require(backend == "tensorflow", f"Keras runs on {backend}", hint)
    structure = _input_specs(model)
    specs = tf.nest.flatten(structure)
    output_names: dict[str, None] = {}

    def serve(*tensors: Any) -> Any:
        results = model(tf.nest.pack_sequence_as(structure, list(tensors)), training=False)
        names = None if is_keras_3 or isinstance(results, dict) else model.output_names
        if names:
            results = dict(zip(names, tf.nest.flatten(results), strict=True))
        # The results of a plain list are numbered, and so stay in order.
        keys = results if isinstance(results, Mapping) else getattr(results, "_fields", ())
        output_names.update(dict.fromkeys(keys))
        return results

    try:
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint(DEFAULT_SIGNATURE, serve, specs)
        with ExitStack() as cleanup:
            if keras.utils.is_interactive_logging_enabled():  # for this thread, unlike sys.stdout
                cleanup.callback(keras.utils.enable_interactive_logging)
            keras.utils.disable_interactive_logging()
            archive.write_out(str(folder), tf.saved_model.SaveOptions(save_debug_info=True))
    except KERAS_ERRORS as error:
        raise Refusal(
            f"Keras cannot trace the model: {summary_of(error)}", "--debug shows where"
        ) from error
    return _names_as_written(structure), list(output_names)


def input_names(model: Any) -> list[str]:
    with Stage("keras"):
        if getattr(model, "inputs", None):  # then TensorFlow is not needed
            return [x.name.partition(":")[0] for x in nests.leaves_as_written(_inputs_of(model))]
        return _names_as_written(_input_specs(model))


def _names_as_written(specs: Any) -> list[str]:
    """Return the names in a nest of specs in order. TensorFlow would sort a dict by its keys."""
    return [spec.name for spec in nests.leaves_as_written(specs)]


def _inputs_of(model: Any) -> Any:
    """Keras 3 and Keras 2 keep the nesting of the inputs only under these private names."""
    return getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", model.inputs[0]))


def _input_specs(model: Any) -> Any:
    """Return a named TensorSpec for each input, nested as the model takes them."""
    import tensorflow as tf

    if getattr(model, "inputs", None):
        structure = _inputs_of(model)
    elif saved := hasattr(model, "save_spec") and model.save_spec():
        arguments, _keywords = saved
        structure = arguments[0]
    else:  # a subclassed model of Keras 3 records the shapes that it was built with
        shapes = list((getattr(model, "_build_shapes_dict", None) or {}).values())
        is_one = len(shapes) == 1 and all(isinstance(size, int | None) for size in shapes[0])
        hint = "call it once on a sample, or wrap it in a keras.Model with Inputs"
        require(is_one, "the model's inputs are not known", hint)
        structure = tf.TensorSpec([None, *shapes[0][1:]], model.input_dtype)
    specs = [
        tf.TensorSpec(x.shape, x.dtype, (x.name or f"input_{number}").partition(":")[0])
        for number, x in enumerate(tf.nest.flatten(structure), 1)
    ]
    return tf.nest.pack_sequence_as(structure, specs)


def summary_of(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
