"""From a model's configuration to its tree of layers, as yet without weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.releases import Release
from litesmith.formats.keras.storage.tfmot import PRUNING_WRAPPER, QUANTIZE_WRAPPERS

MAX_DEPTH = 48
_KERAS_PACKAGES = ("keras", "keras_core", "tf_keras", "tensorflow", "tensorflow_model_optimization")
_REGISTERED_BY_KERAS = "Custom>CustomScaleLayer"  # in Keras 2's InceptionResNetV2
_ENTRY_KEYS = ("name", "inbound_nodes", "build_config")

_WRAPPERS = {"TimeDistributed", "SpectralNormalization", PRUNING_WRAPPER, *QUANTIZE_WRAPPERS}
_CELLS = {"SimpleRNN": "SimpleRNNCell", "GRU": "GRUCell", "LSTM": "LSTMCell"}
_CELLS |= {f"ConvLSTM{rank}D": "ConvLSTMCell" for rank in (1, 2, 3)}
_LOOP_OPTIONS = {"return_sequences", "return_state", "go_backwards", "stateful", "unroll"}
_LOOP_OPTIONS |= {"time_major", "zero_output_for_mask", "use_cudnn", "num_constants", "name"}
_LOOP_OPTIONS |= {"input_dim", "input_length"}
_ATTENTION = ("MultiHeadAttention", "GroupQueryAttention", "GroupedQueryAttention")


class TreeBuilder:
    """A malformed configuration raises the error that Python gives for it."""

    def __init__(self, release: Release, names_an_operation: Callable[[str], bool]) -> None:
        self._names_an_operation = names_an_operation
        self._release = release
        self._shared: dict[int, Layer] = {}

    def layer(self, item: dict[str, Any], parent: Layer | None = None, depth: int = 0) -> Layer:
        """A layer that two models share gives two records, with one path and one set of weights."""
        if depth > MAX_DEPTH:
            raise ValueError(f"its layers are nested over {MAX_DEPTH} deep")
        entry = {key: item[key] for key in _ENTRY_KEYS if key in item}
        package, _, kind = item["class_name"].rpartition(">")  # as a registered class is named
        is_registered = package or item.get("registered_name")  # a script's class has no module
        is_marked = is_registered and item["class_name"] != _REGISTERED_BY_KERAS
        module = item.get("module") or ("" if is_marked else "keras")
        config = item["config"]
        config = {"layers": config} if isinstance(config, list) else {**config}
        is_custom = module.partition(".")[0] not in _KERAS_PACKAGES
        layer = Layer(kind, config, "", self._release, is_custom, entry)
        layer.module = item.get("module") or ""
        layer.is_operation = self._is_operation(layer)
        if parent:
            layer.path = _inside(parent, layer.name)
        if not is_custom:
            self._take_inner_layers(layer, depth + 1)
        if (identity := item.get("shared_object_id")) is not None:
            share(self._shared.setdefault(identity, layer), layer)
        return layer

    def _is_operation(self, layer: Layer) -> bool:
        """Some operations have a layer's name, and some layers lack the option trainable."""
        has_layer_options = "trainable" in layer.config or layer.kind == "InputLayer"
        if layer.version < 3 or layer.is_custom or has_layer_options:
            return False
        if layer.module:
            return "ops" in layer.module.split(".")
        return self._names_an_operation(layer.kind)

    def _take_inner_layers(self, layer: Layer, depth: int) -> None:
        config = layer.config
        if layer.is_model and "layers" not in config:
            layer.is_custom = True  # a subclass that has the name of its base
        elif layer.is_model or layer.kind in ("Pipeline", "StackedRNNCells"):
            items = config.pop("cells" if layer.kind == "StackedRNNCells" else "layers")
            layer.layers += [self.layer(item, layer, depth) for item in _with_names(items)]
        elif layer.kind in _WRAPPERS:
            layer.parts["layer"] = self.layer(config.pop("layer"), layer, depth)
        elif layer.kind == "RNN":
            layer.parts["cell"] = self.layer(config.pop("cell"), layer, depth)
        elif layer.kind == "Bidirectional":
            # It makes its own copies of the layer that it is given, so they share no weights.
            forward = {**config.pop("layer"), "shared_object_id": None}
            backward = config.pop("backward_layer", None) or _reversed(forward)
            layer.parts["forward_layer"] = self.layer(forward, layer, depth)
            if any(
                each.kind == layer.kind for each in layer.parts["forward_layer"].with_inner_layers()
            ):
                raise ValueError("one Bidirectional holds another")  # each would double the tree
            layer.parts["backward_layer"] = self.layer(backward, layer, depth)
        elif layer.kind in _CELLS:
            options = {key: item for key, item in config.items() if key not in _LOOP_OPTIONS}
            _add_part(layer, "cell", _CELLS[layer.kind], options)
        elif layer.kind in _ATTENTION:
            gate = ["gate"] if config.get("use_gate") else []
            for role in ("query", "key", *gate, "value", "output"):
                bias_axes = "any" if config.get("use_bias", True) else None
                _add_part(layer, f"{role}_dense", "EinsumDense", {"bias_axes": bias_axes})
        elif _is_layer_with_weights(config.get("activation")):
            layer.parts["activation"] = self.layer(config["activation"], layer, depth)


def _with_names(items: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A layer whose own `get_config` leaves out its name goes by its class and a counter."""
    counts: Counter[str] = Counter()
    for item in items:
        if "name" in item or "name" in item["config"] or isinstance(item["config"], list):
            yield item
            continue
        kind = item["class_name"].rpartition(">")[2]
        yield {**item, "name": f"{kind}_{counts[kind]}" if counts[kind] else kind}
        counts[kind] += 1


def _is_layer_with_weights(activation: object) -> bool:
    return isinstance(activation, dict) and activation.get("class_name") == "PReLU"


def _add_part(layer: Layer, name: str, kind: str, options: dict[str, Any]) -> None:
    """Add a layer that another makes for itself, and that the configuration does not list."""
    config = {**options, "trainable": layer.config.get("trainable", True)}
    layer.parts[name] = Layer(
        kind, config, _inside(layer, name), layer.release, entry={"name": name}
    )


def _reversed(item: dict[str, Any]) -> dict[str, Any]:
    config = item["config"]
    changes = {"name": f"backward_{config.get('name')}"}
    return {**item, "config": {**config, **changes, "go_backwards": not config.get("go_backwards")}}


def _inside(parent: Layer, name: str) -> str:
    return f"{parent.path}/{name}" if parent.path else name


def share(original: Layer, copy: Layer) -> None:
    """Make two records stand for one layer. Each keeps what its own model says about it."""
    for first, second in zip(original.with_inner_layers(), copy.with_inner_layers(), strict=True):
        second.path = first.path
        second.config = first.config
        second.weights = first.weights


def is_implicit(layer: Layer) -> bool:
    """Whether another layer made it for itself. Its name then does not tell it from others."""
    return "name" not in layer.config


def identity_of(layer: Layer) -> int:
    """Return a key that the records of one shared layer have in common."""
    return id(layer.weights)
