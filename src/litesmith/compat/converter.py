"""TFLiteConverter, with the constructors of TensorFlow 1 and 2."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from litesmith.api import arguments
from litesmith.api.arguments import Names, PathLike
from litesmith.api.job import run_conversion
from litesmith.compat import tf1
from litesmith.compat.errors import ConverterError
from litesmith.compat.options import (
    INT16X8,
    OpsSet,
    Optimize,
    Settable,
    TargetSpec,
    name_of,
    names_of,
)
from litesmith.diagnostics.errors import ConversionError, UsageError
from litesmith.filesystem.scratch import scratch_folder
from litesmith.formats.interface import DEFAULT_SIGNATURE
from litesmith.formats.keras.saving import input_names
from litesmith.formats.registry import KERAS
from litesmith.options import Options
from litesmith.options.recipe import Recipe

Shapes = Mapping[str, Any] | None


class TFLiteConverter(Settable):
    optimizations: Any = ()
    representative_dataset: Any = None
    target_spec: Any = None
    inference_input_type: Any = None
    inference_output_type: Any = None
    allow_custom_ops = False
    target = "litert"  # Litesmith's own: as --target
    experimental_enable_resource_variables = True
    _experimental_variable_quantization = False
    _experimental_disable_per_channel = False
    _experimental_disable_per_channel_quantization_for_dense_layers = False
    # TensorFlow 1's
    inference_type: Any = None
    quantized_input_stats: Any = None
    default_ranges_stats: Any = None
    post_training_quantize = False
    # These steer TensorFlow's own passes, and mean nothing here.
    change_concat_input_ranges = drop_control_dependency = reorder_across_fake_quant = False
    exclude_conversion_metadata = legalize_custom_tensor_list_ops = unfold_batchmatmul = False

    def __init__(self, save: Callable[[Path], Any], options: Options) -> None:
        """Use a `from_` method. `save` gets a scratch folder, and gives what `convert` takes."""
        self._save = save
        self._options = options
        self.optimizations = []
        self.target_spec = TargetSpec()
        self.quantized_input_stats = {}

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: PathLike,
        signature_keys: Names = None,
        tags: Names = None,
        *,
        input_arrays: Names = None,
        input_shapes: Shapes = None,
        output_arrays: Names = None,
        tag_set: Names = None,
        signature_key: str | None = None,
    ) -> TFLiteConverter:
        keys = signature_keys or signature_key
        chosen = _options(keys, tags or tag_set, input_arrays, output_arrays, input_shapes)
        return cls(lambda _: saved_model_dir, chosen)

    @classmethod
    def from_keras_model(cls, model: Any) -> TFLiteConverter:
        if not KERAS.is_live(model):
            raise UsageError("from_keras_model takes a model; for a file, from_keras_model_file")
        return cls(lambda _: model, Options(inputs=input_names(model)))

    @classmethod
    def from_keras_model_file(
        cls,
        model_file: PathLike,
        input_arrays: Names = None,
        input_shapes: Shapes = None,
        output_arrays: Names = None,
        custom_objects: Any = None,
    ) -> TFLiteConverter:
        if custom_objects:
            raise UsageError("load a model with custom objects yourself, and use from_keras_model")
        chosen = _options(None, None, input_arrays, output_arrays, input_shapes)
        return cls(lambda _: model_file, chosen)

    @classmethod
    def from_concrete_functions(
        cls, funcs: Sequence[Any], trackable_obj: Any = None
    ) -> TFLiteConverter:
        import tensorflow as tf

        if not funcs or not all(hasattr(each, "structured_input_signature") for each in funcs):
            raise UsageError("give concrete functions: call get_concrete_function on each")
        keys = [DEFAULT_SIGNATURE] if len(funcs) == 1 else [each.graph.name for each in funcs]
        flat = [_flattened(each) for each in funcs]

        def save(folder: Path) -> Path:
            holder = tf.Module()
            holder.weights = [variable for each in funcs for variable in each.variables]
            holder.owner = trackable_obj if not KERAS.is_live(trackable_obj) else None
            options = tf.saved_model.SaveOptions(save_debug_info=True)
            tf.saved_model.save(holder, str(folder), dict(zip(keys, flat, strict=True)), options)
            return folder

        specs = tf.nest.flatten(flat[0].structured_input_signature)
        names = [spec.name for spec in specs if isinstance(spec, tf.TensorSpec)]
        is_ordered = len(funcs) == 1 and all(names) and len(set(names)) == len(names)
        return cls(save, Options(signatures=keys, inputs=names if is_ordered else ()))

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: PathLike,
        input_arrays: Names,
        output_arrays: Names,
        input_shapes: Shapes = None,
    ) -> TFLiteConverter:
        chosen = _options(None, None, input_arrays, output_arrays, input_shapes)
        return cls(lambda _: graph_def_file, chosen)

    @classmethod
    def from_session(
        cls, sess: Any, input_tensors: Iterable[Any], output_tensors: Iterable[Any]
    ) -> TFLiteConverter:
        import tensorflow as tf

        inputs = list(input_tensors)
        outputs = list(output_tensors)
        nodes = [tensor.op.name for tensor in (*outputs, *inputs)]
        freeze = tf.compat.v1.graph_util.convert_variables_to_constants
        content = freeze(sess, sess.graph.as_graph_def(), nodes).SerializeToString()

        def save(folder: Path) -> Path:
            (folder / "model.pb").write_bytes(content)
            return folder / "model.pb"

        given, wanted = ([x.name.removesuffix(":0") for x in each] for each in (inputs, outputs))
        shapes = {name: x.shape for name, x in zip(given, inputs, strict=True) if x.shape.rank}
        return cls(save, _options(None, None, given, wanted, shapes))

    def get_input_arrays(self) -> list[str]:
        return list(self._options.inputs)

    def convert(self) -> bytes:
        recipe = self._with_experimental_options(self._recipe())
        samples = self.representative_dataset
        samples = getattr(samples, "input_gen", samples) if recipe.mode.startswith("int") else None
        options = replace(
            self._options,
            allow_custom_ops=bool(self.allow_custom_ops),
            target_name=self.target,
            recipe=recipe,
            calibration=samples,
        )
        with scratch_folder() as scratch:
            source = self._save(Path(scratch))
            output = Path(scratch, "converted.tflite")
            try:
                result = run_conversion(source, output, options)
            except ConversionError as error:
                raise ConverterError(error) from None
            for warning in result.warnings:
                warnings.warn(warning, stacklevel=2)
            return output.read_bytes()

    def _with_experimental_options(self, recipe: Recipe) -> Recipe:
        has_variables = bool(self.experimental_enable_resource_variables)
        quantizes_variables = bool(self._experimental_variable_quantization)
        if not has_variables:
            warnings.warn(
                "experimental_enable_resource_variables = False freezes no variable that the model "
                "writes: it stays a float resource variable",
                stacklevel=3,
            )
        elif quantizes_variables and not (recipe.is_calibrated or recipe.default_range):
            warnings.warn(
                "_experimental_variable_quantization has no effect without integer activations: "
                "set optimizations and representative_dataset",
                stacklevel=3,
            )
        if recipe == Recipe():  # any other recipe asks for quantization
            return recipe
        return replace(
            recipe,
            per_tensor=bool(self._experimental_disable_per_channel),
            per_tensor_dense=bool(
                self._experimental_disable_per_channel_quantization_for_dense_layers
            ),
            quantizes_variables=has_variables and quantizes_variables,
        )

    def _recipe(self) -> Recipe:
        goals = names_of(self.optimizations)
        types = names_of(self.target_spec.supported_types)
        sets = names_of(self.target_spec.supported_ops)
        if unknown := (goals - set(Optimize.__members__)) | (sets - set(OpsSet.__members__)):
            raise UsageError(f"Litesmith has no {', '.join(sorted(unknown))}: leave it out")
        if "EXPERIMENTAL_SPARSITY" in goals:
            warnings.warn("EXPERIMENTAL_SPARSITY has no effect: weights stay dense", stacklevel=3)
        optimizes = bool(goals - {"EXPERIMENTAL_SPARSITY"} or self.post_training_quantize)
        weights = ("fp16" if "float16" in types else "dynamic") if optimizes else ""
        first, last = (
            name_of(given or self.inference_type or "float32")
            for given in (self.inference_input_type, self.inference_output_type)
        )
        if self.quantized_input_stats or self.default_ranges_stats:
            inner = name_of(self.inference_type or "float32")
            given = self.quantized_input_stats or {}
            recipe = tf1.recipe_for(inner, first, given, self.default_ranges_stats, weights)
            return replace(recipe, output_type=last)
        asks_for_integers = bool(sets & {"TFLITE_BUILTINS_INT8", INT16X8})
        is_calibrated = self.representative_dataset is not None and weights != "fp16"
        mode = weights
        if asks_for_integers or (optimizes and is_calibrated) or {first, last} != {"float32"}:
            mode = "int16x8" if INT16X8 in sets else "int8"
        is_strict = (asks_for_integers and "TFLITE_BUILTINS" not in sets) or types == {"int8"}
        return Recipe(mode, first, last, is_integer_only=is_strict and mode != weights)


def _flattened(function: Any) -> Any:
    """A signature takes and gives only tensors, not nests of them."""
    import tensorflow as tf

    def is_flat(nest: Any) -> bool:
        entries = nest.values() if isinstance(nest, Mapping) else tf.nest.flatten(nest)
        entries = nest if isinstance(nest, list | tuple) else entries
        return not any(map(tf.nest.is_nested, entries))

    signature = function.structured_input_signature
    outputs = function.structured_outputs
    if all(map(is_flat, (*signature, outputs))):
        return function
    leaves = tf.nest.flatten(signature)
    specs = [leaf for leaf in leaves if isinstance(leaf, tf.TensorSpec)]
    placeholders = function.inputs[: len(specs)]

    def call(*tensors: Any) -> Any:
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, tf.TensorSpec) else leaf for leaf in leaves]
        positional, named = tf.nest.pack_sequence_as(signature, filled)
        results = function(*positional, **named)
        return results if is_flat(outputs) else tf.nest.flatten(results)

    named = [tf.TensorSpec(x.shape, x.dtype, x.op.name) for x in placeholders]
    return tf.function(call, autograph=False).get_concrete_function(*named)


def _options(keys: Names, tags: Names, inputs: Names, outputs: Names, shapes: Shapes) -> Options:
    known = {name: list(shape) for name, shape in (shapes or {}).items() if shape is not None}
    return arguments.reading_options(keys, tags, inputs, outputs, known)
