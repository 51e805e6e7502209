"""Where an operation came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Location:
    """The base of all locations. `UNKNOWN` is its only direct instance."""

    __slots__ = ()


UNKNOWN = Location()


@dataclass(slots=True, eq=False, repr=False)
class Position(Location):
    """A place in the user's source code."""

    file: str
    line: int
    column: int = 0


@dataclass(slots=True, eq=False, repr=False)
class Named(Location):
    """A name, and where what bears it came from."""

    name: str
    child: Location = UNKNOWN


@dataclass(slots=True, eq=False, repr=False)
class CallSite(Location):
    """A location inside a function, and the call that leads there."""

    callee: Location
    caller: Location


@dataclass(slots=True, eq=False, repr=False)
class Fused(Location):
    """Several operations made one, in the order in which they ran."""

    parts: tuple[Location, ...]


class Frame(NamedTuple):
    """One entry of a flattened location."""

    name: str
    position: Position | None = None


@dataclass(slots=True, eq=False, repr=False)
class NodeLocation(Location):
    """A node of the source model. Its stack is looked up only if the location is shown."""

    name: str
    operator: str  # as errors show it, such as "onnx.Relu"
    function: str  # the function that holds the node, or "" for the main graph
    find_stack: Callable[[NodeLocation], Sequence[Frame]]  # the user's frames, innermost first

    def expanded(self) -> Location:
        stack = self.find_stack(self)
        named = [Named(frame.name, frame.position or UNKNOWN) for frame in stack]
        location: Location = Named(self.name, named[0].child if named else UNKNOWN)
        for caller in named[1:]:
            location = CallSite(location, caller)
        return location


def node_at(name: str, operator: str, position: Position | None = None) -> NodeLocation:
    """Return the location of a node of the main graph, with one position or none for its stack."""
    stack = [Frame("", position)] if position else []
    return NodeLocation(name, operator, "", lambda _: stack)


def fuse(*parts: Location) -> Location:
    distinct = dict.fromkeys(parts)
    distinct.pop(UNKNOWN, None)
    return Fused(tuple(distinct)) if len(distinct) > 1 else next(iter(distinct), UNKNOWN)


def origins(location: Location) -> Iterator[Location]:
    """Yield the locations that this one fuses, each once."""
    pending = [location]
    seen = {UNKNOWN}
    while pending:
        current = pending.pop()
        if current not in seen:
            seen.add(current)
            if isinstance(current, Fused):
                pending += reversed(current.parts)
            else:
                yield current


def principal(location: Location) -> Location:
    """Return the part that stands for a location: the last to run, in the innermost call."""
    while isinstance(location, (Fused, CallSite)):
        location = location.parts[-1] if isinstance(location, Fused) else location.callee
    return location


def name_of(location: Location) -> str:
    part = principal(location)
    return part.name if isinstance(part, (NodeLocation, Named)) else ""


def last_origin(location: Location) -> Location:
    """Like `principal`, but with its callers."""
    while isinstance(location, Fused):
        location = location.parts[-1]
    return location


def functions_of(location: Location) -> list[str]:
    """The functions that a node lies in, innermost first."""
    location = last_origin(location)
    names = []
    while isinstance(location, CallSite):
        if isinstance(location.callee, NodeLocation):
            names.append(location.callee.function)
        location = location.caller
    return names


def flatten(location: Location) -> tuple[str, list[Frame]]:
    """A location's kind and frames, as TensorFlow Lite's error reports have them."""
    frames = []
    pending = [location]
    seen = set()
    kind = ""
    while pending:
        current = pending.pop()
        if isinstance(current, NodeLocation):
            pending.append(current.expanded())
        elif isinstance(current, Fused):
            first = current.parts[0] if current.parts else None
            # TensorFlow's converter starts a fused location with the operator's type and a colon.
            is_tagged = isinstance(first, Named) and first.name.endswith(":")
            parts = current.parts[1:] if is_tagged else current.parts
            kind = kind or ("FUSEDLOC" if len(parts) > 1 else "")
            pending += [] if current in seen else reversed(parts)
            seen.add(current)
        elif isinstance(current, CallSite):
            kind = kind or "CALLSITELOC"
            pending += [current.caller, current.callee]
        elif isinstance(current, Named):
            kind = kind or "NAMELOC"
            child = current.child
            frames.append(Frame(current.name, child if isinstance(child, Position) else None))
        elif isinstance(current, Position):
            kind = kind or "CALLSITELOC"
            frames.append(Frame("", current))
    return kind or "UNKNOWNLOC", frames
