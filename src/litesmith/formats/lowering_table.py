"""Tables of lowerings, and the binding of a node's attributes to a lowering's parameters.

A lowering takes a node's operands by position, and returns its results. Its keyword-only parameters
are the attributes that it reads, so an attribute that it does not name cannot be overlooked.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterator, Mapping, MutableMapping
from functools import cache, partial
from importlib import import_module
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from litesmith.diagnostics.errors import Refusal, require

Lowering = Callable[..., Any]
LoweringT = TypeVar("LoweringT", bound=Lowering)


class LoweringTable(MutableMapping[str, Lowering]):
    """The lowerings by name. Modules that are `deferred` are imported once a name is missing."""

    def __init__(self, by_name: Mapping[str, Lowering] = {}, /, **more: Lowering) -> None:
        self._lowerings = {**by_name, **more}
        self._deferred: list[str] = []

    def defer(self, package: str, *modules: str) -> None:
        """The modules are tried in this order, so those that most models need come first."""
        self._deferred += [f"{package}.{module}" for module in modules]

    def _import_until(self, name: object) -> bool:
        for module in self._deferred:
            import_module(module)
            if name in self._lowerings:
                return True
        return False

    def __contains__(self, name: object) -> bool:
        return name in self._lowerings or self._import_until(name)

    def __getitem__(self, name: str) -> Lowering:
        if name not in self._lowerings:
            self._import_until(name)
        return self._lowerings[name]

    def __setitem__(self, name: str, lowering: Lowering) -> None:
        self._lowerings[name] = lowering

    def __delitem__(self, name: str) -> None:
        del self._lowerings[name]

    def __iter__(self) -> Iterator[str]:
        self._import_until(None)
        return iter(self._lowerings)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def add(self, *names: str) -> Callable[[LoweringT], LoweringT]:
        def register(lowering: LoweringT) -> LoweringT:
            self._lowerings.update(dict.fromkeys(names, lowering))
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
