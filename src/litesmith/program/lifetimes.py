"""When each activation needs its memory, counted in steps as LiteRT Micro counts them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from litesmith.ir import Constant, Type
from litesmith.ir.types import RESOURCE
from litesmith.kernels.kernel import KeptState
from litesmith.kernels.passthrough import real_type
from litesmith.program.records import OMITTED, Operator, Program, Tensor

ALIGNMENT = 16
NEVER = 0  # the step of the subgraphs that nothing calls; the runtime still gives them memory
_CALLS = ("init", "cond", "body", "then", "else")  # in the order in which the runtime plans them

ScratchSizes: TypeAlias = Callable[[Operator], Sequence[int]]


class Lifetime(NamedTuple):
    """A block of memory that is needed from step `first` to step `last`, both included."""

    size: int
    first: int
    last: int
    tensor: int | None = None  # counted through all subgraphs; None for a kernel's scratch


class Timeline(NamedTuple):
    lifetimes: list[Lifetime]  # the tensors' in their order, and then the scratch buffers'
    operators: dict[int, Operator]  # by step
    is_exact: bool  # if not, a subgraph runs at several places, and only the first is counted

    def loads(self) -> list[int]:
        """The bytes that are in use at each step. No placement needs fewer than the most."""
        changes = [0] * (max((each.last for each in self.lifetimes), default=0) + 2)
        for each in self.lifetimes:
            changes[each.first] += each.size
            changes[each.last + 1] -= each.size
        return list(accumulate(changes))


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def byte_count(type: Type) -> int:
    """A size that a source leaves open is 1, as in its file."""
    return math.prod(x if isinstance(x, int) else 1 for x in type.shape) * type.dtype.itemsize


def is_state(tensor: Tensor) -> bool:
    """Whether a kernel keeps its state there, as an LSTM does."""
    return isinstance(tensor.value, KeptState) or bool(tensor.record and tensor.record.isVariable)


def activation_bytes(tensor: Tensor) -> int:
    """What the tensor takes of the memory that activations share."""
    type = real_type(tensor.value)
    if isinstance(tensor.value, Constant) or is_state(tensor) or type.dtype == RESOURCE:
        return 0
    return aligned(byte_count(type))


def called_subgraphs(operator: Operator) -> list[int]:
    options = operator.call.options
    return [options[key] for role in _CALLS if (key := f"{role}SubgraphIndex") in options]


def timeline_of(program: Program, scratch_sizes: ScratchSizes) -> Timeline:
    walk = _Walk(program, scratch_sizes)
    # A stack of generators, since a file may nest its subgraphs deeper than Python's calls.
    stack = [walk.subgraph(0)]
    visited = {0}
    is_exact = True
    while stack:
        callee = next(stack[-1], None)
        if callee is None:
            stack.pop()
        elif callee in visited:
            is_exact = False
        else:
            visited.add(callee)
            stack.append(walk.subgraph(callee))
    tensors = (tensor for subgraph in program.subgraphs for tensor in subgraph.tensors)
    lifetimes = [
        Lifetime(size, walk.first.get(number, NEVER), walk.last.get(number, NEVER), number)
        for number, tensor in enumerate(tensors)
        if (size := activation_bytes(tensor))
    ]
    return Timeline(lifetimes + walk.scratch, walk.operators, is_exact)


class _Walk:
    """Notes the first and the last step at which each tensor is used."""

    def __init__(self, program: Program, scratch_sizes: ScratchSizes) -> None:
        self._subgraphs = program.subgraphs
        self._starts = [0, *accumulate(len(each.tensors) for each in program.subgraphs)]
        self._scratch_sizes = scratch_sizes
        self._step = NEVER
        self.first: dict[int, int] = {}
        self.last: dict[int, int] = {}
        self.scratch: list[Lifetime] = []
        self.operators: dict[int, Operator] = {}

    def subgraph(self, index: int) -> Iterator[int]:
        """Yields each subgraph that this one calls, which must be walked before it goes on."""
        subgraph = self._subgraphs[index]
        self._step += 1
        self._use(index, subgraph.inputs)
        for operator in subgraph.operators:
            self._step += 1
            step = self._step
            self.operators[step] = operator
            self._use(index, operator.outputs)
            yield from called_subgraphs(operator)
            self._use(index, [*operator.inputs, *operator.outputs])
            sizes = self._scratch_sizes(operator)
            self.scratch += [Lifetime(aligned(size), step, self._step) for size in sizes if size]
        self._use(index, subgraph.outputs)

    def _use(self, subgraph: int, tensors: Sequence[int]) -> None:
        for index in tensors:
            if index != OMITTED:
                number = self._starts[subgraph] + index
                self.first.setdefault(number, self._step)
                self.last[number] = self._step
