"""A rule is a small named function that returns a replacement, or the reason why not."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import partial, wraps
from typing import Any, NamedTuple, TypeAlias, TypeVar

from litesmith.ir import Builder, Op, Use, Value


class Effect(Enum):
    """What a rule does to the numbers that a model computes."""

    EXACT = "exact"
    ROUNDING = "changes rounding"
    APPROXIMATE = "approximates"  # runs only under --fast-math
    UNDECLARED = "undeclared"  # a plugin's rule, whose effect is not known


class Miss:
    """What a rule returns when its pattern matches but a condition fails."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


Outcome: TypeAlias = Value | Sequence[Value] | Miss | None
Rewrite = TypeVar("Rewrite", bound=Callable[..., Outcome])
Subject = TypeVar("Subject")
Result = TypeVar("Result")
# A value is replaced for all its users, and a use for that one operand.
Replacements: TypeAlias = Mapping[Value, Value] | Mapping[Use, Value]
GraphRewrite = TypeVar("GraphRewrite", bound=Callable[..., Iterator[Replacements]])


class Rule(NamedTuple):
    """A rewrite, with the operators that it starts from. A rule for whole graphs has no roots."""

    name: str
    roots: tuple[Op | type[Op], ...]
    effect: Effect
    either_order: bool
    rewrite: Callable[..., Any]

    @property
    def summary(self) -> str:
        return (self.rewrite.__doc__ or "").partition("\n")[0]

    def with_context(self, **context: object) -> Rule:
        """This rule, with those of its keyword-only parameters filled in that are named here."""
        code = self.rewrite.__code__
        # Keyword-only names follow the positional ones. `inspect.signature` would slow start-up.
        names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        arguments = {name: context[name] for name in names if name in context}
        if not arguments:
            return self
        return self._replace(rewrite=wraps(self.rewrite)(partial(self.rewrite, **arguments)))

    def applies_to(self, op: Op) -> bool:
        for root in self.roots:
            if isinstance(op, root) if isinstance(root, type) else op == root:
                return True
        return False


class RuleSet(list[Rule]):
    def add(
        self,
        *roots: Op | type[Op],
        effect: Effect = Effect.EXACT,
        either_order: bool = False,
    ) -> Callable[[Rewrite], Rewrite]:
        """Register `rewrite(root_operation, *operands)` for these operators or classes of them.

        With `either_order` it is also tried with its two operands swapped.
        """

        def register(rewrite: Rewrite) -> Rewrite:
            self.append(Rule(rewrite.__name__, roots, effect, either_order, rewrite))
            return rewrite

        return register

    def add_for_graph(self, rewrite: GraphRewrite) -> GraphRewrite:
        """Register a generator that takes a graph and yields one set of replacements at a time."""
        self.append(Rule(rewrite.__name__, (), Effect.EXACT, False, rewrite))
        return rewrite


def computed_once(analysis: Callable[[Subject], Result]) -> Callable[[Subject], Result]:
    """Cache an analysis while the driver works on one graph.

    Nothing clears the cache, so use it only for facts that stay true whatever is rewritten.
    """

    @wraps(analysis)
    def cached(subject: Subject) -> Result:
        analyses = Builder.current().analyses
        if (analysis, subject) not in analyses:
            analyses[analysis, subject] = analysis(subject)
        result: Result = analyses[analysis, subject]
        return result

    return cached
