"""Which subgraphs a file has, and which operators each of them."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.locations import name_of
from litesmith.formats.tflite.carried import Carried, Envelope, Frame, Signature
from litesmith.formats.tflite.resources import Resources, Step
from litesmith.formats.tflite.spellings import Builtin, spell
from litesmith.ir import Graph, Model, Op, Operation, Value


class Layout:
    """The subgraphs of a file: the signatures, their regions, and last one that sets up state."""

    def __init__(self, model: Model) -> None:
        self._signatures = set(model.graphs.values())
        envelope: Envelope | None = model.envelope
        self._frames = envelope.frames if envelope else {}
        self.names = {graph: frame.name for graph, frame in self._frames.items()}
        self.names |= {graph: key for key, graph in model.graphs.items()}
        self._operations = {g: g.operations() for main in self.names for g in main.with_regions()}
        self._bodies = set()
        for operation in (each for listed in self._operations.values() for each in listed):
            roles = (
                ("condition", "body") if isinstance(operation.op, ops.While) else ("then", "else")
            )
            for region, role in zip(operation.op.regions, roles, strict=False):
                self.names[region] = f"{name_of(operation.location)}/{role}"
                self._bodies.update([region] if role == "body" else [])
        self._resources = Resources(model, self._operations)
        self._initializer = Graph()
        if self._resources.are_used:
            self.names[self._initializer] = "initializer"
        self._numbers = {graph: number for number, graph in enumerate(self.names)}

    @property
    def operator_count(self) -> int:
        return sum(len(self.steps(graph)) for graph in self.names)

    def frame(self, graph: Graph) -> Frame:
        if graph in self._frames:
            return self._frames[graph]
        names = (graph.input_names, graph.output_names)
        inputs, outputs = ([(name, place) for place, name in enumerate(each)] for each in names)
        signatures = [Signature(self.names[graph], inputs, outputs)] * (graph in self._signatures)
        return Frame(self.names[graph], [None] * len(inputs), [None] * len(outputs), signatures)

    def steps(self, graph: Graph) -> list[Step]:
        """A subgraph's operators, in order."""
        if graph is self._initializer:
            return self._resources.initialization()
        steps = []
        if graph in self._signatures and self._resources.are_used:
            options = {"initSubgraphIndex": self._numbers[self._initializer]}
            steps.append(Step(Builtin("CALL_ONCE", [], "CallOnce", options), []))
        for operation in self._operations[graph]:
            steps += self._resources.steps(operation) or [self._step(operation)]
        return steps + self._resources.assignments(graph.updates)

    def passed_through(self, graph: Graph) -> list[Value]:
        """LiteRT's loops return every operand, even those that no step changes."""
        return graph.inputs[len(graph.outputs) :] if graph in self._bodies else []

    def _step(self, operation: Operation[Op]) -> Step:
        op = operation.op
        outputs = list(operation.outputs)
        if not op.regions:
            results = outputs[:-1] if isinstance(op, Carried) else outputs  # less its token
            return Step(spell(op, operation.inputs), results, operation)
        first, second = (self._numbers[region] for region in op.regions)
        if isinstance(op, ops.While):
            options = {"condSubgraphIndex": first, "bodySubgraphIndex": second}
            outputs += [Value(x.type) for x in operation.inputs[len(outputs) :]]
        else:
            options = {"thenSubgraphIndex": first, "elseSubgraphIndex": second}
        return Step(
            Builtin(op.name.upper(), operation.inputs, op.name.title(), options), outputs, operation
        )
