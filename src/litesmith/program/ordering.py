"""Orders a subgraph's operators so that fewer activations are needed at once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from heapq import heappop, heappush

from litesmith.ir.types import RESOURCE
from litesmith.kernels.passthrough import real_type
from litesmith.program.lifetimes import activation_bytes, called_subgraphs, is_state
from litesmith.program.records import OMITTED, Subgraph


def with_lowest_peak(subgraph: Subgraph) -> Subgraph:
    """The subgraph in the best of a few orders. It keeps its own unless another is better."""
    flow = _Dataflow(subgraph)
    given = range(len(subgraph.operators))
    needs = flow.spare_needs()
    depths = flow.depths()
    orders: list[Sequence[int]] = [given]
    for key in (lambda step: -needs[step], lambda step: -depths[step]):
        # What has no result to keep, such as an assignment, is done as early as it can be.
        goals = sorted(flow.goals, key=lambda step: (flow.made[step] > 0, depths[step]))
        orders.append(_Schedule(flow).on_demand(goals, key))
    # The given order, except that what needs no activation waits until its result is wanted.
    goals = [step for step in given if not flow.is_source(step)]
    orders.append(_Schedule(flow).on_demand(goals, key=lambda step: step))
    best = min(orders, key=flow.peak)
    return subgraph._replace(operators=[subgraph.operators[step] for step in best])


class _Dataflow:
    """What each operator reads, makes and must wait for. A step is its position as given."""

    def __init__(self, subgraph: Subgraph) -> None:
        operators = subgraph.operators
        self.sizes = [activation_bytes(tensor) for tensor in subgraph.tensors]
        self.inputs = set(subgraph.inputs)
        self.outputs = set(subgraph.outputs)
        self.reads = [set(each.inputs) - {OMITTED} for each in operators]
        self.writes = [each.outputs for each in operators]
        self.made = [sum(self.sizes[index] for index in each) for each in self.writes]
        self.readers: list[set[int]] = [set() for _ in self.sizes]
        makers = {index: step for step, each in enumerate(self.writes) for index in each}
        self.before = list(_effect_order(subgraph))
        self.after: list[list[int]] = [[] for _ in operators]
        for step, read in enumerate(self.reads):
            for index in read:
                self.readers[index].add(step)
            self.before[step].update(makers[index] for index in read if index in makers)
            for earlier in self.before[step]:
                self.after[earlier].append(step)
        self.goals = [step for step, later in enumerate(self.after) if not later]

    def is_source(self, step: int) -> bool:
        """Whether it makes something out of no activation, as reading a variable does."""
        return bool(self.after[step]) and not any(self.sizes[index] for index in self.reads[step])

    def depths(self) -> list[int]:
        depths: list[int] = []
        for earlier in self.before:
            depths.append(1 + max((depths[step] for step in earlier), default=0))
        return depths

    def spare_needs(self) -> list[int]:
        """By how much computing each result needs more than the result, if the graph were a tree.

        Of two operands, the one with the greater need is better computed first.
        """
        needs: list[int] = []
        for step, earlier in enumerate(self.before):
            held = peak = 0
            for other in sorted(earlier, key=lambda other: -needs[other]):
                held += self.made[other]
                peak = max(peak, held + needs[other])
            read = sum(self.sizes[index] for index in self.reads[step])
            needs.append(max(peak - self.made[step], read))
        return needs

    def peak(self, order: Sequence[int]) -> int:
        waiting = [len(each) for each in self.readers]
        load = sum(self.sizes[i] for i in self.inputs if waiting[i] or i in self.outputs)
        peak = 0
        for step in order:
            load += self.made[step]
            peak = max(peak, load)
            for index in self.reads[step]:
                waiting[index] -= 1
            touched = (*self.reads[step], *self.writes[step])
            load -= sum(self.sizes[i] for i in touched if not (waiting[i] or i in self.outputs))
        return peak


def _effect_order(subgraph: Subgraph) -> Iterator[set[int]]:
    """For each operator, the earlier ones that it must follow though it reads no result of theirs.

    The uses of one variable keep their order. An operator that may use any, such as a loop or a
    custom one, keeps its place among them all.
    """
    variables: dict[int, Hashable] = {}  # by the tensor with the handle
    latest: dict[Hashable, int] = {}
    barrier: set[int] = set()
    for step, operator in enumerate(subgraph.operators):
        call = operator.call
        tensors = {index: subgraph.tensors[index] for index in operator.inputs if index != OMITTED}
        handles = [i for i, tensor in tensors.items() if real_type(tensor.value).dtype == RESOURCE]
        is_unknown = call.name == "CUSTOM" or any(index not in variables for index in handles)
        if is_unknown or called_subgraphs(operator):
            yield barrier | set(latest.values())
            barrier = {step}
            latest = {}
        elif call.name == "VAR_HANDLE":
            # The runtime may overlook the container, so only the name tells variables apart.
            variables |= dict.fromkeys(operator.outputs, ("name", call.options.get("sharedName")))
            yield set(barrier)
        else:
            used = [variables[index] for index in handles]
            used += [index for index, tensor in tensors.items() if is_state(tensor)]
            earlier = {latest[each] for each in used if each in latest}
            yield earlier | barrier if used else set()
            latest |= dict.fromkeys(used, step)


class _Schedule:
    """Runs an operator when its result is needed, or sooner if it frees as much as it makes."""

    def __init__(self, flow: _Dataflow) -> None:
        self._flow = flow
        self._order: dict[int, None] = {}
        self._waiting = [len(each) for each in flow.before]
        self._readers = [set(each) for each in flow.readers]
        self._freed = [0] * len(flow.before)
        for index in range(len(flow.sizes)):
            self._note_last_reader(index)

    def on_demand(self, goals: Sequence[int], key: Callable[[int], int]) -> list[int]:
        """`key` orders the operators that one operator waits for."""
        stack = list(reversed(goals))
        while stack:
            step = stack[-1]
            if step in self._order:
                stack.pop()
            elif self._waiting[step]:
                stack += sorted(self._flow.before[step], key=key)[::-1]
            else:
                self._run(step)
        return list(self._order)

    def _run(self, first: int) -> None:
        flow = self._flow
        ready = [(0, first)]  # a heap, in which the step that frees the most comes first
        while ready:
            _, step = heappop(ready)
            if step in self._order:
                continue
            self._order[step] = None
            affected = list(flow.after[step])
            for later in affected:
                self._waiting[later] -= 1
            for index in flow.reads[step]:
                self._readers[index].remove(step)
                affected += self._note_last_reader(index)
            for other in affected:
                growth = flow.made[other] - self._freed[other]
                if growth <= 0 and not self._waiting[other]:
                    heappush(ready, (growth, other))

    def _note_last_reader(self, index: int) -> list[int]:
        if len(self._readers[index]) != 1 or index in self._flow.outputs:
            return []
        (step,) = self._readers[index]
        self._freed[step] += self._flow.sizes[index]
        return [step]
