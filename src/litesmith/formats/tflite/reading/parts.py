"""Which operators of a subgraph lie between the inputs and outputs that the user chose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import require, unknown_name
from litesmith.formats.tflite.carried import Frame, Signature
from litesmith.formats.tflite.reading.file import File, called_subgraphs, text_of
from litesmith.formats.tflite.schema import schema


class Part(NamedTuple):
    """`inputs` and `outputs` give tensors with their names, which differ as the tensors do."""

    subgraph: Any
    operators: Sequence[Any]
    inputs: Sequence[tuple[int, str]]
    outputs: Sequence[tuple[int, str]]
    signatures: Sequence[Signature]

    def frame(self) -> Frame:
        tensors = self.subgraph.tensors
        ends = ([tensors[index] for index, _ in each] for each in (self.inputs, self.outputs))
        inputs, outputs = ends
        return Frame(text_of(self.subgraph.name), inputs, outputs, self.signatures)

    def aliases(self, among: Sequence[int]) -> dict[str, int]:
        """A tensor goes by its own name, and by its name in a signature."""
        names = {text_of(self.subgraph.tensors[index].name): index for index in among}
        shown = set(among)
        return names | {name: i for i, name in (*self.outputs, *self.inputs) if i in shown}


def whole(file: File, number: int) -> Part:
    subgraph = file.model.subgraphs[number]
    given: dict[int, str] = {}
    signatures = []
    for each in file.signatures.get(number, ()):
        given = {e.tensorIndex: text_of(e.name) for e in each.outputs + each.inputs} | given
        inputs = _places(each.inputs, subgraph.inputs)
        outputs = _places(each.outputs, subgraph.outputs)
        signatures.append(Signature(text_of(each.signatureKey), inputs, outputs))
    ends = (_named(subgraph, indices, given) for indices in (subgraph.inputs, subgraph.outputs))
    return Part(subgraph, subgraph.operators, next(ends), next(ends), signatures)


def _places(entries: Sequence[Any], ends: Sequence[int]) -> list[tuple[str, int]]:
    firsts = {index: place for place, index in reversed(list(enumerate(ends)))}
    return [(text_of(entry.name), firsts[entry.tensorIndex]) for entry in entries]


def cut(part: Part, inputs: Sequence[str], outputs: Sequence[str]) -> Part:
    aliases = part.aliases(range(len(part.subgraph.tensors)))
    fed = [(find(aliases, name, "tensor"), name) for name in inputs]
    require(len(dict(fed)) == len(fed), "--inputs names one tensor twice", "give it once")
    wanted = [(find(aliases, name, "tensor"), name) for name in outputs] or part.outputs
    operators, needed = _needed(part, {index for index, _ in fed}, [index for index, _ in wanted])
    made = {index for operator in operators for index in operator.outputs}
    hint = "name every result of that operator that is used, or none"
    require(made.isdisjoint(dict(fed)), "--inputs cuts an operator that is still needed", hint)
    fed += [(index, name) for index, name in part.inputs if index in needed - dict(fed).keys()]
    ends = [[(name, place) for place, (_, name) in enumerate(each)] for each in (fed, wanted)]
    signatures = [Signature(each.key, *ends) for each in part.signatures[:1]]
    return Part(part.subgraph, operators, fed, wanted, signatures)


def find(aliases: dict[str, int], name: str, what: str) -> int:
    for spelling in (name, name.removesuffix(":0"), f"{name}:0"):
        if spelling in aliases:
            return aliases[spelling]
    raise unknown_name(what, name, aliases)


def _needed(part: Part, fed: set[int], wanted: list[int]) -> tuple[list[Any], set[int]]:
    """Operators without results keep state. They stay if anything that stays may see it."""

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
    owners: dict[str, int] = {}
    names = {}
    for index in indices:
        name = given.get(index) or text_of(subgraph.tensors[index].name)
        while not name or owners.setdefault(name, index) != index:
            name += f"#{index}"
        names[index] = name
    return [(index, names[index]) for index in indices]
