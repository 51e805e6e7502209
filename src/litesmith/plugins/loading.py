"""Runs the user's plugin files. What they define holds for one conversion only."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import UsageError
from litesmith.diagnostics.stages import Stage
from litesmith.ir import Op, Operation, Value
from litesmith.options.family import Family
from litesmith.rewrite import Effect, Outcome, Rule


class Extension(NamedTuple):
    """What a plugin's decorator leaves in the place of a function."""

    is_rule: bool
    operator: str
    function: Callable[..., Any]


class NamedFamily(NamedTuple):
    name: str
    family: Family


class Extensions(NamedTuple):
    lowerings: dict[str, Callable[..., Any]]
    rules: list[Rule]
    families: dict[str, Family]


def load_plugins(paths: Iterable[str | os.PathLike[str]]) -> Extensions:
    found = Extensions({}, [], {})
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        import runpy

        from litesmith.plugins.tensors import on_values

        if not path.is_file():
            raise UsageError(f"the plugin {path} does not exist: check the path")
        with Stage(f"plugin {path.name}"):
            contents = runpy.run_path(str(path)).values()
        defined = [x for x in contents if isinstance(x, Extension)]
        families = [x for x in contents if isinstance(x, NamedFamily)]
        if not (defined or families):
            message = f"the plugin {path} defines no @plugin.lowering or @plugin.rule"
            raise UsageError(f"{message}, and assigns no plugin.family to a name")
        found.families.update(families)
        for is_rule, operator, function in defined:
            if is_rule:
                found.rules.append(_rule(function.__name__, operator, on_values(function)))
            else:
                found.lowerings[operator] = on_values(function)
    return found


def _rule(name: str, operator: str, function: Callable[..., Outcome]) -> Rule:
    def rewrite(root: Operation[Op], *operands: Value) -> Outcome:
        return function(*operands) if root.op.name == operator else None

    return Rule(name, (Op,), Effect.UNDECLARED, False, rewrite)
