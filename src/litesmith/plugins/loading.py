"""Runs the user's plugin files. What they define holds for one conversion only."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import UsageError
from litesmith.diagnostics.stages import Stage
from litesmith.ir import Op, Operation, Value
from litesmith.rewrite import Effect, Outcome, Rule


class Extensions(NamedTuple):
    lowerings: dict[str, Callable[..., Any]]
    rules: list[Rule]


def load_plugins(paths: Iterable[str | os.PathLike[str]]) -> Extensions:
    found = Extensions({}, [])
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        import runpy

        from litesmith.plugin import Extension

        if not path.is_file():
            raise UsageError(f"the plugin {path} does not exist: check the path")
        with Stage(f"plugin {path.name}", {}):
            defined = [x for x in runpy.run_path(str(path)).values() if isinstance(x, Extension)]
        if not defined:
            raise UsageError(f"the plugin {path} defines no @plugin.lowering or @plugin.rule")
        for is_rule, operator, function in defined:
            if is_rule:
                found.rules.append(_rule(operator, function))
            else:
                found.lowerings[operator] = function
    return found


def _rule(operator: str, function: Callable[..., Outcome]) -> Rule:
    def rewrite(root: Operation[Op], *operands: Value) -> Outcome:
        return function(*operands) if root.op.name == operator else None

    return Rule(function.__name__, (Op,), Effect.ROUNDING, False, rewrite)
