"""Which operators of a subgraph lie between the inputs and outputs that the user chose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import require, unknown_name
from litesmith.formats.tflite.reading.file import File, called_subgraphs, text_of
from litesmith.kernels.generated import schema
from litesmith.program.source_file import SignatureDef, SubgraphInterface


class SubgraphCut(NamedTuple):
    """A subgraph, or the part of one that is kept.

    `inputs` and `outputs` pair tensor indices with names. Different tensors have different names.
    """

    subgraph: Any
    operators: Sequence[Any]
    inputs: Sequence[tuple[int, str]]
    outputs: Sequence[tuple[int, str]]
    signatures: Sequence[SignatureDef]

    def interface(self) -> SubgraphInterface:
        tensors = self.subgraph.tensors
        inputs = [tensors[index] for index, _ in self.inputs]
        outputs = [tensors[index] for index, _ in self.outputs]
        return SubgraphInterface(text_of(self.subgraph.name), inputs, outputs, self.signatures)

    def aliases(self, among: Sequence[int]) -> dict[str, int]:
        """The indices of these tensors by their own names, and by their names in a signature."""
        names = {text_of(self.subgraph.tensors[index].name): index for index in among}
        shown = set(among)
        return names | {name: i for i, name in (*self.outputs, *self.inputs) if i in shown}


def whole(file: File, number: int) -> SubgraphCut:
    subgraph = file.model.subgraphs[number]
    given: dict[int, str] = {}
    signatures = []
    for each in file.signatures.get(number, ()):
        given = {e.tensorIndex: text_of(e.name) for e in each.outputs + each.inputs} | given
        inputs = _positions(each.inputs, subgraph.inputs)
        outputs = _positions(each.outputs, subgraph.outputs)
        signatures.append(SignatureDef(text_of(each.signatureKey), inputs, outputs))
    named_inputs = _named(subgraph, subgraph.inputs, given)
    named_outputs = _named(subgraph, subgraph.outputs, given)
    return SubgraphCut(subgraph, subgraph.operators, named_inputs, named_outputs, signatures)


def as_callee(file: File, number: int) -> SubgraphCut:
    """A whole subgraph, in which an output shares its name only with the input that it is."""
    graph = file.model.subgraphs[number]
    named = _named(graph, graph.inputs + graph.outputs, {})
    count = len(graph.inputs)
    return SubgraphCut(graph, graph.operators, named[:count], named[count:], ())


def _positions(entries: Sequence[Any], tensors: Sequence[int]) -> list[tuple[str, int]]:
    """Each signature entry's name, with the first position of its tensor among `tensors`."""
    positions = {index: position for position, index in reversed(list(enumerate(tensors)))}
    return [(text_of(entry.name), positions[entry.tensorIndex]) for entry in entries]


def cut(part: SubgraphCut, inputs: Sequence[str], outputs: Sequence[str]) -> SubgraphCut:
    aliases = part.aliases(range(len(part.subgraph.tensors)))
    fed = [(find(aliases, name, "tensor"), name) for name in inputs]
    require(len(dict(fed)) == len(fed), "--inputs names one tensor twice", "give it once")
    wanted = [(find(aliases, name, "tensor"), name) for name in outputs] or part.outputs
    operators, needed = _needed(part, {index for index, _ in fed}, [index for index, _ in wanted])
    made = {index for operator in operators for index in operator.outputs}
    hint = "name every result of that operator that is used, or none"
    require(made.isdisjoint(dict(fed)), "--inputs cuts an operator that is still needed", hint)
    fed += [(index, name) for index, name in part.inputs if index in needed - dict(fed).keys()]
    fed_names = [(name, position) for position, (_, name) in enumerate(fed)]
    wanted_names = [(name, position) for position, (_, name) in enumerate(wanted)]
    signatures = [SignatureDef(each.key, fed_names, wanted_names) for each in part.signatures[:1]]
    return SubgraphCut(part.subgraph, operators, fed, wanted, signatures)


def find(aliases: dict[str, int], name: str, what: str) -> int:
    for candidate in (name, name.removesuffix(":0"), f"{name}:0"):
        if candidate in aliases:
            return aliases[candidate]
    raise unknown_name(what, name, aliases)


def _needed(part: SubgraphCut, fed: set[int], wanted: list[int]) -> tuple[list[Any], set[int]]:
    """The operators and tensors that the wanted tensors need.

    An operator without results changes the state. It stays if any other that stays may read state.
    """

    def walk(with_state: bool) -> tuple[list[Any], set[int]]:
        needed = set(wanted)
        kept = []
        for operator in reversed(part.operators):
            is_read = any(index in needed and index not in fed for index in operator.outputs)
            if is_read or (with_state and not operator.outputs):
                kept.append(operator)
                needed.update(operator.inputs)
        return kept[::-1], needed

    operators, needed = walk(False)
    types = {part.subgraph.tensors[index].type for index in needed if index >= 0}
    sees_state = schema.TensorType.RESOURCE in types or any(map(called_subgraphs, operators))
    return walk(True) if sees_state else (operators, needed)


def _named(subgraph: Any, indices: list[int], given: dict[int, str]) -> list[tuple[int, str]]:
    """Each index with its given name or else its tensor's, made unique by a suffix."""
    owners: dict[str, int] = {}
    names = {}
    for index in indices:
        name = given.get(index) or text_of(subgraph.tensors[index].name)
        while not name or owners.setdefault(name, index) != index:
            name += f"#{index}"
        names[index] = name
    return [(index, names[index]) for index in indices]
