"""A dimension is an int, or a small polynomial over symbols.

Equal dimensions have the same size in every run. Unequal ones may or may not.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable
from typing import TypeAlias
from weakref import WeakValueDictionary

from litesmith.diagnostics.errors import Misfit

MAX_TERMS = 16  # a polynomial with more terms, or of a higher degree, becomes one opaque symbol

_serials = itertools.count()
_interned: WeakValueDictionary[Hashable, Symbol] = WeakValueDictionary()


class Symbol:
    """A size that the user named, that only a run reveals, or a function of other sizes."""

    __slots__ = ("__weakref__", "function", "name", "operands", "serial")

    def __init__(self, name: str = "", function: str = "", operands: Iterable[Dim] = ()) -> None:
        self.name = name
        self.function = function
        self.operands = tuple(operands)
        self.serial = next(_serials)


Monomial: TypeAlias = tuple[Symbol, ...]
Terms: TypeAlias = dict[Monomial, int]


class Polynomial:
    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return type(other) is Polynomial and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int) and other:
            return Polynomial({monomial: a * other for monomial, a in self.terms.items()})
        return _sum(
            (tuple(sorted(left + right, key=lambda symbol: symbol.serial)), a * b)
            for left, a in self.terms.items()
            for right, b in _terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __repr__(self) -> str:
        return to_text(self)


Dim: TypeAlias = int | Polynomial


def fresh() -> Polynomial:
    """A size that is equal to no other."""
    return Polynomial({(Symbol(),): 1})


def named(name: str) -> Polynomial:
    return Polynomial({(_interned.setdefault(name, Symbol(name)),): 1})


def derived(function: str, *operands: Dim) -> Polynomial:
    """An opaque function of sizes: equal to the same function of the same sizes."""
    symbol = _interned.setdefault((function, operands), Symbol("", function, operands))
    return Polynomial({(symbol,): 1})


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def ceil_divide(dim: Dim, divisor: int) -> Dim:
    return dim if divisor == 1 else (dim + (divisor - 1)) // divisor


def is_non_negative(dim: Dim) -> bool:
    """True only where that is certain."""
    if isinstance(dim, int):
        return dim >= 0
    return all(
        factor >= 0 and not any(symbol.function == "signed" for symbol in monomial)
        for monomial, factor in _terms(dim).items()
    )


def has_factors_below(dim: Dim, limit: int) -> bool:
    return all(-limit <= factor < limit for factor in _terms(dim).values())


def maximum(a: Dim, b: Dim) -> Dim:
    if is_non_negative(a - b):
        return a
    if is_non_negative(b - a):
        return b
    return a + derived("excess", b - a)


def minimum(a: Dim, b: Dim) -> Dim:
    return a + b - maximum(a, b)


def unify(a: Dim, b: Dim, what: str = "sizes") -> Dim:
    """The better known of two dimensions that a valid run makes equal."""
    if isinstance(b, int):
        if isinstance(a, int) and a != b:
            raise Misfit(f"{what} must be equal, but are {a} and {b}")
        return b
    return a


def broadcast(a: Dim, b: Dim) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if isinstance(a, int) or isinstance(b, int):
        return unify(a, b, "sizes that broadcast")
    for whole, capped in ((a, b), (b, a)):  # as when a table of positions is cut to a length
        if (cap := capped.terms.get((), 0)) > 1 and capped == minimum(whole, cap):
            return whole
    # Either may turn out to be 1, so the result equals neither.
    parts = _broadcast_parts(a) | _broadcast_parts(b)
    return derived("broadcast", *sorted(parts, key=hash)) if len(parts) <= MAX_TERMS else fresh()


def symbols(dim: Dim) -> list[Symbol]:
    return list(dict.fromkeys(symbol for monomial in _terms(dim) for symbol in monomial))


def to_text(dim: Dim, numbers: dict[Symbol, int] | None = None) -> str:
    """A dimension as text. `numbers` tells nameless symbols apart, and grows as they appear."""
    if isinstance(dim, int):
        return str(dim)
    if numbers is None and not all(symbol.name for symbol in symbols(dim)):
        return "?"
    seen = {} if numbers is None else numbers
    words = []
    for monomial, factor in sorted(dim.terms.items(), key=lambda term: -len(term[0])):
        names = [symbol.name or f"?{seen.setdefault(symbol, len(seen))}" for symbol in monomial]
        words.append("*".join(names if factor == 1 and names else [str(factor), *names]))
    return "+".join(words).replace("+-", "-")


def _terms(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Polynomial) else {(): dim}


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    total: Terms = {}
    for monomial, factor in terms:
        total[monomial] = total.get(monomial, 0) + factor
    total = {monomial: factor for monomial, factor in total.items() if factor}
    if not any(total):
        return total.get((), 0)
    if len(total) > MAX_TERMS or max(map(len, total)) > MAX_TERMS:
        return _opaque(Polynomial(total), 1)
    return Polynomial(total)


def _opaque(dividend: Dim, divisor: Dim) -> Polynomial:
    is_size = is_non_negative(dividend) and is_non_negative(divisor)
    return derived("quotient" if is_size else "signed", dividend, divisor)


def _floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    if isinstance(divisor, int) and divisor > 0:
        terms = _terms(dividend).items()
        whole = _sum((monomial, factor // divisor) for monomial, factor in terms)
        rest = _sum((monomial, factor % divisor) for monomial, factor in terms)
        return whole if isinstance(rest, int) else whole + _opaque(rest, divisor)
    exact = _exact_quotient(dividend, divisor) if divisor != 0 else None
    return _opaque(dividend, divisor) if exact is None else exact


def _exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """Guess the quotient from the divisor's highest term, and check the guess."""
    leading, scale = max(_terms(divisor).items(), key=lambda term: len(term[0]))
    guess = []
    for monomial, factor in _terms(dividend).items():
        if all(monomial.count(symbol) >= leading.count(symbol) for symbol in leading):
            rest = list(monomial)
            for symbol in leading:
                rest.remove(symbol)
            guess.append((tuple(rest), factor // scale))
    quotient = _sum(guess)
    return quotient if quotient * divisor == dividend else None


def _broadcast_parts(dim: Polynomial) -> set[Dim]:
    symbol = symbols(dim)[0]
    if symbol.function == "broadcast" and dim.terms == {(symbol,): 1}:
        return set(symbol.operands)
    return {dim}
