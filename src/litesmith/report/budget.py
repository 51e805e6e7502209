"""What a model takes of a microcontroller, and whether that is within the user's limits."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.locations import UNKNOWN, name_of
from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.wording import counted
from litesmith.ir.types import FLOAT32
from litesmith.kernels.passthrough import real_type
from litesmith.options import Options
from litesmith.program import Program
from litesmith.program.arena import Arena
from litesmith.program.lifetimes import byte_count, is_state

_NO_ARITHMETIC = ("QUANTIZE", "DEQUANTIZE", "SHAPE")


@dataclass(frozen=True)
class Budget:
    """Sizes are in bytes."""

    flash: int
    activations: int  # with the scratch buffers of the runtime's reference kernels
    lower_bound: int  # of the activations, in this order of operators
    has_memory_plan: bool
    variables: int  # how many resource variables the runtime must be given room for
    state: int  # of those variables, and of what kernels keep from run to run
    float_operators: list[dict[str, str]]  # each `operator` that computes in float, and its `layer`
    float_ends: list[str]  # the names of the float inputs and outputs


def budget_of(program: Program, arena: Arena, flash: int) -> Budget:
    variables = _variable_sizes(program)
    tensors = (tensor for subgraph in program.subgraphs for tensor in subgraph.tensors)
    kept = sum(byte_count(real_type(tensor.value)) for tensor in tensors if is_state(tensor))
    floats = [
        {"operator": each.name, "layer": name_of(each.location)}
        for each in program.operators
        if each.source and each.call.name not in _NO_ARITHMETIC
        if any(type.dtype == FLOAT32 for type in (*each.operand_types, *each.result_types))
    ]
    graph = program.subgraphs[0].graph
    ends = zip(graph.input_names + graph.output_names, [*graph.inputs, *graph.outputs], strict=True)
    return Budget(
        flash=flash,
        activations=arena.size,
        lower_bound=arena.lower_bound,
        has_memory_plan=arena.is_planned,
        variables=len(variables),
        state=kept + sum(variables.values()),
        float_operators=floats,
        float_ends=[name for name, x in ends if x.dtype == FLOAT32],
    )


def _variable_sizes(program: Program) -> dict[object, int]:
    sizes: dict[object, int] = {}
    for subgraph in program.subgraphs:
        names: dict[int, object] = {}
        for each in subgraph.operators:
            if each.call.name == "VAR_HANDLE":
                name = (each.call.options.get("container"), each.call.options.get("sharedName"))
                names |= dict.fromkeys(each.outputs, name)
                sizes.setdefault(name, 0)
            elif each.call.name == "ASSIGN_VARIABLE" and each.inputs and each.inputs[0] in names:
                sizes[names[each.inputs[0]]] = byte_count(each.operand_types[-1])
    return sizes


def budget_rows(budget: Budget) -> list[tuple[str, str]]:
    """The budget for people, as labels with their text."""
    arena = f"{budget.activations:,} bytes of activations"
    if budget.state:
        arena += f" and {budget.state:,} of state"
    if budget.variables:
        arena += f", with {counted(budget.variables, 'variable')}"
    counts = Counter(each["operator"] for each in budget.float_operators)
    floats = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    if not floats and budget.float_ends:
        floats = f"only {', '.join(budget.float_ends)}, among the inputs and outputs"
    return [("flash", f"{budget.flash:,} bytes"), ("arena", arena), ("float", floats or "nothing")]


def check_limits(options: Options, program: Program, flash: int, arena: Arena | None) -> None:
    """Raises ConversionError with a problem for each limit that the model is over."""
    is_float = not (options.quantizes or program.model.is_quantized)
    remedy = "add --quantize int8 with --calibration" if is_float else "use a smaller model"
    hint = f"{remedy}, or raise the limit"
    problems = []
    if options.max_flash is not None and flash > options.max_flash:
        message = f"the model takes {_excess(flash, options.max_flash, '--max-flash')}"
        problems.append(Problem(message, hint, stage="budget"))
    if arena and options.max_arena is not None and arena.size > options.max_arena:
        message = f"the activations take {_excess(arena.size, options.max_arena, '--max-arena')}"
        busiest = arena.busiest
        if busiest:
            message += f"; this {busiest.name} needs the most"
        types = tuple(map(str, busiest.operand_types)) if busiest else ()
        location = busiest.location if busiest else UNKNOWN
        problems.append(Problem(message, hint, location, types, stage="budget"))
    if problems:
        raise ConversionError(problems)


def _excess(size: int, limit: int, flag: str) -> str:
    return f"{size:,} bytes, which is {size - limit:,} over {flag}"
