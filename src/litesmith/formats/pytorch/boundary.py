"""What a program's inputs and outputs are: weights, state, and the user's own with their names."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.pytorch.calls import decode, names_in

# Each kind of stored input, with the field that has its name in the archive.
_STORED = {
    "parameter": "parameter_name",
    "buffer": "buffer_name",
    "tensor_constant": "tensor_constant_name",
}
# In a program that was made functional, each kind of result that is an input's new value.
_MUTATIONS = {
    "buffer_mutation": "buffer_name",
    "parameter_mutation": "parameter_name",
    "user_input_mutation": "user_input_name",
}
_PLAIN_HINT = "export a model that takes and holds only tensors and numbers, for inference"


class Boundary:
    def __init__(self, module: Mapping[str, Any]) -> None:
        self.inputs: list[str] = []
        self.stored: dict[str, str] = {}  # by the graph's name for each, the archive's
        for spec in module["signature"]["input_specs"]:
            ((kind, fields),) = spec.items()
            if kind in _STORED:
                self.stored[fields["arg"]["name"]] = fields[_STORED[kind]]
            elif kind == "user_input":
                self.inputs += names_in(decode(fields["arg"]))
            elif kind not in ("constant_input", "token"):
                raise Refusal(f"the program has an input of the kind {kind}", _PLAIN_HINT)
        # Both are by position among the graph's results.
        self.outputs: dict[int, str] = {}
        self.mutations: dict[int, str] = {}
        graph_names = {stored: name for name, stored in self.stored.items()}
        names = _output_names(module)
        for position, spec in enumerate(module["signature"]["output_specs"]):
            ((kind, fields),) = spec.items()
            if kind in _MUTATIONS:
                target = fields[_MUTATIONS[kind]]
                self.mutations[position] = graph_names.get(target, target)
            elif kind == "user_output":
                name = next(names, f"output_{position}")
                if decode(fields["arg"]) is not None:
                    self.outputs[position] = name
            else:
                require(
                    kind == "token", f"the program has an output of the kind {kind}", _PLAIN_HINT
                )


def argument_names(module: Mapping[str, Any]) -> list[str]:
    """A name for each leaf of what `forward` takes, spelled as the user wrote it."""
    signature = next((each["signature"] for each in module["module_call_graph"]), None)
    if not signature or not signature.get("in_spec"):
        return []
    _, structure = json.loads(signature["in_spec"])
    positional, named = structure["children_spec"]
    named_tuples = module.get("treespec_namedtuple_fields") or {}
    pairs = zip(signature.get("forward_arg_names") or (), positional["children_spec"], strict=False)
    paths = [[name, *path] for name, each in pairs for path in _paths(each, named_tuples)]
    return ["_".join(path) for path in (*paths, *_paths(named, named_tuples))]


def _output_names(module: Mapping[str, Any]) -> Iterator[str]:
    """A name for each leaf of what `forward` returns, from the keys and positions on its path."""
    signature = next((each["signature"] for each in module["module_call_graph"]), None)
    if not signature or not signature["out_spec"]:
        return
    _, structure = json.loads(signature["out_spec"])
    named_tuples = module.get("treespec_namedtuple_fields") or {}
    taken = set()
    for path in _paths(structure, named_tuples):
        is_named = path and not path[0].isdigit()
        name = "_".join(path if is_named else ["output", *(path or ["0"])])
        while name in taken:
            name += "_"
        taken.add(name)
        yield name


def _paths(structure: Mapping[str, Any], named_tuples: Mapping[str, Any]) -> Iterator[list[str]]:
    if structure["type"] is None:
        yield []
        return
    children = structure["children_spec"]
    keys = _keys(structure["context"], named_tuples)
    if len(keys) != len(children):
        keys = [str(position) for position in range(len(children))]
    for key, child in zip(keys, children, strict=True):
        yield from ([key, *path] for path in _paths(child, named_tuples))


def _keys(context: Any, named_tuples: Mapping[str, Any]) -> list[str]:
    """Of a dictionary, a named tuple or a dataclass. Anything else has none."""
    if isinstance(context, dict):  # a defaultdict
        context = context.get("dict_context")
    elif context in named_tuples:
        context = named_tuples[context]["field_names"]
    elif isinstance(context, str) and context.startswith("["):
        context = json.loads(context)
    if not isinstance(context, list):
        return []
    # A dataclass lists the fields that are set, and then those that are None.
    keys = context[0] if context and isinstance(context[0], list) else context
    return [str(key) for key in keys]
