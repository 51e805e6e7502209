"""Tables of lowerings, and the binding of a node's attributes to a lowering's parameters.

A lowering takes a node's operands by position, and returns its results. Its keyword-only parameters
are the attributes that it reads, so an attribute that it does not name cannot be overlooked.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Mapping
from functools import cache, partial
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from litesmith.diagnostics.errors import Refusal, require

Lowering = Callable[..., Any]
LoweringT = TypeVar("LoweringT", bound=Lowering)


class LoweringTable(dict[str, Lowering]):
    def add(self, *names: str) -> Callable[[LoweringT], LoweringT]:
        def register(lowering: LoweringT) -> LoweringT:
            self.update(dict.fromkeys(names, lowering))
            return lowering

        return register


class Parameters(NamedTuple):
    """A lowering's keyword-only parameters. One named `node` is no attribute: it gets the node."""

    required: tuple[str, ...]
    defaults: Mapping[str, Any]
    takes_node: bool


@cache
def parameters_of(lowering: Lowering) -> Parameters:
    """The keywords of a `partial` are new defaults. An operator object has no parameters."""
    function = lowering.func if isinstance(lowering, partial) else lowering
    if not isinstance(function, FunctionType):
        return Parameters((), {}, False)
    code = function.__code__
    names = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    defaults = dict(function.__kwdefaults__ or {})
    if isinstance(lowering, partial):
        defaults.update(lowering.keywords)
    required = tuple(name for name in names if name not in defaults and name != "node")
    return Parameters(required, defaults, "node" in names)


def bind_attributes(
    lowering: Lowering,
    names: Collection[str],
    read: Callable[[str], Any],
    *,
    node: object,
    harmless: Container[str] = (),
    hint: str = "",
) -> dict[str, Any]:
    """The keyword arguments for a node that has attributes of these names.

    `read` gives an attribute's value. One that is neither a parameter nor `harmless` is refused,
    as is a node that lacks a required one.
    """
    required, defaults, takes_node = parameters_of(lowering)
    keywords: dict[str, Any] = {"node": node} if takes_node else {}
    for name in names:
        if name in defaults or name in required:
            keywords[name] = read(name)
        elif name not in harmless:
            raise Refusal(f"its attribute '{name}' is not supported", hint)
    for name in required:
        if name not in keywords:
            raise Refusal(f"it lacks the attribute '{name}'", hint)
    return keywords


def require_choice(name: str, value: object, *choices: object) -> None:
    """For an attribute that selects one of several behaviours."""
    require(value in choices, f"its {name} '{value}' is not supported")
