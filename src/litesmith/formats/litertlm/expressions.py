"""A Jinja expression, spelled so that LiteRT-LM's engine gives what Python's would.

That engine is MiniJinja. Its values have none of Python's methods, and it lacks some filters.
Every compound expression is put in parentheses, since the two differ in precedence.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection

from jinja2 import nodes

from litesmith.diagnostics.notices import warn

_FUNCTIONS = ("dict", "namespace", "raise_exception", "range", "strftime_now")
_FILTERS = """abs capitalize count d default dictsort first float indent int items join last length
list lower map max min reject rejectattr replace reverse safe select selectattr sort string sum
title tojson trim unique upper""".split()
_TESTS = """!= < <= == > >= boolean defined divisibleby eq equalto even false float ge greaterthan
gt in integer le lessthan lower lt mapping ne number odd sameas string true undefined
upper""".split()
# These filters take the name of a test or a filter as the argument at this position.
_NAMING = {"map": 0, "reject": 0, "rejectattr": 1, "select": 0, "selectattr": 1}
_COMPARISONS = {"eq": "==", "ne": "!=", "gt": ">", "gteq": ">=", "lt": "<", "lteq": "<="}
_COMPARISONS |= {"in": "in", "notin": "not in"}
# By a method's name and its number of arguments. The object is {0}.
_METHODS = {
    **{
        (name, 0): f"{{0}} | {name}"
        for name in "capitalize lower lstrip rstrip title upper".split()
    },
    ("endswith", 1): "{0} is endingwith({1})",
    ("get", 1): "{0}[{1}] if {1} in {0} else none",
    ("get", 2): "{0}[{1}] if {1} in {0} else {2}",
    ("items", 0): "{0} | items",
    ("join", 1): "{1} | join({0})",
    ("keys", 0): "{0} | list",
    ("lstrip", 1): "{0} | lstrip({1})",
    ("replace", 2): "{0} | replace({1}, {2})",
    ("rstrip", 1): "{0} | rstrip({1})",
    ("split", 0): "{0} | split | list",
    ("split", 1): "{0} | split({1}) | list",
    ("split", 2): "{0} | split({1}, {2}) | list",
    ("startswith", 1): "{0} is startingwith({1})",
    ("strip", 0): "{0} | trim",
    ("strip", 1): "{0} | trim({1})",
    ("values", 0): '{0} | items | map("last") | list',
}
_OTHER_TESTS = {
    "iterable": "{0} is iterable and {0} != none",
    "none": "{0} == none",  # the runtime's own test asks whether a value is undefined
    "sequence": "{0} is sequence or {0} is string or {0} is mapping",
}
MAX_LENGTH = 1 << 20  # of an expression; those that repeat an operand would double as they nest


class Unsupported(Exception):
    def __init__(self, what: str, node: nodes.Node) -> None:
        super().__init__(f"{what} in line {node.lineno}")


def literal(value: object) -> str:
    """The runtime edits whatever looks like a method call or a tag, even inside a text."""
    if value is None:
        return "none"
    return re.sub(r"[(%]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value))


class Expressions:
    def __init__(self, macros: Collection[str]) -> None:
        self._functions = {*_FUNCTIONS, *macros}

    def __call__(self, node: nodes.Node) -> str:
        match node:
            case nodes.Name():
                return node.name
            case nodes.NSRef():
                return f"{node.name}.{node.attr}"
            case nodes.Const():
                return literal(node.value)
            case nodes.TemplateData():
                return literal(node.data)
            case nodes.Tuple(ctx="store"):
                return f"({', '.join(map(self, node.items))})"
            case nodes.List() | nodes.Tuple():
                return f"[{', '.join(map(self, node.items))}]"
            case nodes.Dict():
                return f"{{{', '.join(f'{self(x.key)}: {self(x.value)}' for x in node.items)}}}"
            case nodes.Getattr():
                return f"{self(node.node)}.{node.attr}"
            case nodes.Getitem():
                return f"{self(node.node)}[{self(node.arg)}]"
            case nodes.Slice():
                bounds = [self(x) if x else "" for x in (node.start, node.stop, node.step)]
                return ":".join(bounds if node.step else bounds[:2])
        text = self._compound(node)
        if len(text) > MAX_LENGTH:
            raise Unsupported("an expression of this length", node)
        return f"({text})"

    def _compound(self, node: nodes.Node) -> str:
        match node:
            case nodes.Mod(left=nodes.Const(value=str())):
                raise Unsupported("formatting with %", node)
            case nodes.BinExpr():
                return f"{self(node.left)} {node.operator} {self(node.right)}"
            case nodes.Pos():
                return self(node.node)
            case nodes.UnaryExpr():
                return f"{node.operator} ({self(node.node)})"
            case nodes.Concat():
                return " ~ ".join(map(self, node.nodes))
            case nodes.Compare():
                sides = [self(node.expr), *(self(operand.expr) for operand in node.ops)]
                signs = [_COMPARISONS[operand.op] for operand in node.ops]
                return " and ".join(map("({} {} {})".format, sides, signs, sides[1:]))
            case nodes.CondExpr():
                otherwise = f" else {self(node.expr2)}" if node.expr2 else ""
                return f"{self(node.expr1)} if {self(node.test)}{otherwise}"
            case nodes.Filter(
                node=nodes.Expr() as x, name="default", args=[nodes.Const(value=None)]
            ):
                return f"{self(x)} if {self(x)} is defined else none"  # not an empty text
            case nodes.Filter(node=nodes.Expr() as operand):
                return f"{self(operand)} | {self._filter(node)}"
            case nodes.Test() if node.name in _OTHER_TESTS:
                return _OTHER_TESTS[node.name].format(self(node.node))
            case nodes.Test() if node.name in _TESTS:
                return f"{self(node.node)} is {node.name}{self._arguments(node)}"
            case nodes.Test():
                raise Unsupported(f"the test '{node.name}'", node)
            case nodes.Call(node=nodes.Getattr() as method):
                return self._method(method, node)
            case nodes.Call(node=nodes.Name(name=name)):
                if name not in self._functions:
                    raise Unsupported(f"the function '{name}'", node)
                return name + self._arguments(node)
        raise Unsupported(f"a {type(node).__name__} expression", node)

    def _filter(self, node: nodes.Filter) -> str:
        if node.name not in _FILTERS:
            raise Unsupported(f"the filter '{node.name}'", node)
        if node.name in ("count", "length"):
            return "default([]) | length"  # in Python, an undefined value is empty
        if node.name == "tojson":
            if node.args or any(each.key != "ensure_ascii" for each in node.kwargs):
                warn("LiteRT-LM writes the chat template's JSON, as for tools, on a single line")
            return node.name
        if node.name in _NAMING and node.args[_NAMING[node.name] :]:
            named = getattr(node.args[_NAMING[node.name]], "value", None)
            if named not in (_FILTERS if node.name == "map" else _TESTS):
                raise Unsupported(f"the filter '{node.name}' with '{named}'", node)
        return node.name + self._arguments(node)

    def _method(self, method: nodes.Getattr, call: nodes.Call) -> str:
        form = _METHODS.get((method.attr, len(call.args)))
        if form is None or call.kwargs or call.dyn_args or call.dyn_kwargs:
            raise Unsupported(f"this call of the method '{method.attr}'", call)
        operand = self(method.node)
        if method.attr.endswith("with") and isinstance(choices := call.args[0], nodes.Tuple):
            return " or ".join(f"({form.format(operand, self(each))})" for each in choices.items)
        return form.format(operand, *map(self, call.args))

    def _arguments(self, node: nodes.Call | nodes.Filter | nodes.Test) -> str:
        if node.dyn_args or node.dyn_kwargs:
            raise Unsupported("an argument with *", node)
        texts = [*map(self, node.args), *(f"{x.key}={self(x.value)}" for x in node.kwargs)]
        return f"({', '.join(texts)})"
