"""A model: one graph for each signature, and what reading it found."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from litesmith.diagnostics.errors import ConversionError, Refusal
from litesmith.diagnostics.locations import Location
from litesmith.diagnostics.problems import Problem
from litesmith.ir.constants import Constant
from litesmith.ir.graph import Graph, Op, Operation
from litesmith.ir.outline import SourceNode


@dataclass(eq=False, repr=False)
class Model:
    """A graph with problems is partial: good for finding more of them, but never written."""

    graphs: dict[str, Graph] = field(default_factory=dict)
    outlines: dict[str, list[SourceNode]] = field(default_factory=dict)
    problems: dict[str, list[Problem]] = field(default_factory=dict)
    variables: dict[str, Constant] = field(default_factory=dict)  # first values of the state
    optional: set[str] = field(default_factory=set)  # signatures that nobody asked for by name
    unordered: set[str] = field(default_factory=set)  # signatures whose inputs we sorted by name
    notes: list[str] = field(default_factory=list)  # advice to show beside any problem
    is_quantized: bool = False  # a change of rounding could then move a result by a whole step
    is_optimized: bool = False  # and no layer has been written out since
    is_tuned: bool = False  # its reader chose each operator's form, so nothing is left to optimize
    language_model: Any = None  # its folder, decoder and lengths, if it was read as one
    source_file: Any = None  # what a .tflite source holds besides these graphs, for the writer
    # The graphs that its passed-through loops and conditionals call, each with a signature's key.
    callees: dict[Graph, str] = field(default_factory=dict)
    # For quantizing: the nodes that are products or convolutions, what samples showed, and why
    # operations stayed float.
    layer_nodes: set[Location] = field(default_factory=set)
    calibration: Any = None
    float_reasons: dict[Operation[Op], str] = field(default_factory=dict)

    @contextmanager
    def attempting(self, key: str) -> Iterator[None]:
        """Work on one signature. If it is optional, a failure drops it and spares the others."""
        try:
            yield
        except (ConversionError, Refusal) as error:
            if key not in self.optional:
                raise
            self.graphs.pop(key, None)
            self.problems.setdefault(key, []).extend(error.errors)
