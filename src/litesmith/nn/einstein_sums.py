"""Einstein summation, as transposes around matrix products."""

from __future__ import annotations

import re
from typing import NamedTuple

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


class Term(NamedTuple):
    value: Value
    labels: list[str]

    def sizes(self, labels: list[str]) -> list[ops.Size]:
        return [ops.size_of(self.value, self.labels.index(label)) for label in labels]

    def ordered(self, labels: list[str]) -> Value:
        return ops.transpose(self.value, map(self.labels.index, labels))


def einsum(equation: str, *operands: Value) -> Value:
    terms, result = _parse(equation.replace(" ", ""), operands)
    terms = [_without_repeats(term) for term in terms]
    terms = [_without_broadcast_axes(term, terms) for term in terms]
    current = terms[0]
    for index, term in enumerate(terms[1:], 2):
        needed = result + [label for later in terms[index:] for label in later.labels]
        left = _summed(current, needed + term.labels)
        right = _summed(term, needed + current.labels)
        current = _contract(left, right, needed)
    return _summed(current, result).ordered(result)


def _parse(equation: str, operands: tuple[Value, ...]) -> tuple[list[Term], list[str]]:
    left, arrow, right = equation.partition("->")
    texts = left.split(",")
    well_formed = len(texts) == len(operands) and all(map(_TERM.fullmatch, [*texts, right]))
    require(well_formed, f"'{equation}' is no equation for {len(operands)} operands")
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    hidden = [x.rank - len(t.replace("...", "")) for t, x in zip(texts, operands, strict=True)]
    terms = [Term(x, _labels(t, n)) for x, t, n in zip(operands, texts, hidden, strict=True)]
    fits = all(len(term.labels) == term.value.rank for term in terms)
    require(fits, f"'{equation}' does not fit the ranks of its operands")
    result = _labels(right, max(hidden))
    known = {label for term in terms for label in term.labels}
    require(len(known.intersection(result)) == len(result), f"'{equation}' has an invalid result")
    return terms, result


def _labels(text: str, hidden: int) -> list[str]:
    """A label for each axis. The `hidden` axes of the ellipsis are numbered from the right."""
    before, ellipsis, after = text.partition("...")
    numbers = [str(number) for number in range(hidden, 0, -1)] if ellipsis else []
    return [*before, *numbers, *after]


def _without_repeats(term: Term) -> Term:
    """Take the diagonal wherever a label stands twice."""
    while repeated := [label for label in term.labels if term.labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(term.labels) if label == repeated[0]][:2]
        others = [axis for axis in range(term.value.rank) if axis not in pair]
        size = ops.size_of(term.value, pair[0])
        flat = ops.regroup(ops.transpose(term.value, others + pair), [1] * len(others) + [2])
        diagonal = ops.Gather(len(others))(flat, ops.Range()(0, size, 1) * (size + 1))
        term = Term(diagonal, [term.labels[axis] for axis in others + pair[:1]])
    return term


def _without_broadcast_axes(term: Term, terms: list[Term]) -> Term:
    """Drop each axis of size 1 whose label is longer in another operand."""
    sizes = (pair for each in terms for pair in zip(each.labels, each.value.shape, strict=True))
    long = {label for label, size in sizes if size != 1}
    axes = [i for i, label in enumerate(term.labels) if label in long and term.value.shape[i] == 1]
    kept = [label for axis, label in enumerate(term.labels) if axis not in axes]
    return Term(ops.squeeze(term.value, *axes), kept)


def _summed(term: Term, needed: list[str]) -> Term:
    """Sum over the axes whose labels are not needed."""
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    kept = [label for label in term.labels if label in needed]
    return Term(ops.reduce_axes("sum", term.value, axes), kept)


def _contract(x: Term, y: Term, needed: list[str]) -> Term:
    batch = [label for label in dict.fromkeys(needed) if label in x.labels and label in y.labels]
    inner = [label for label in x.labels if label in y.labels and label not in needed]
    rows = [label for label in x.labels if label not in y.labels]
    columns = [label for label in y.labels if label not in x.labels]
    # Without batch axes the rows need no merging, since the right matrix broadcasts over them.
    row_groups = [1] * len(rows) if rows and not batch else [len(rows)]
    left, flip_left = _as_matrices(x, batch, rows, inner, row_groups)
    right, flip_right = _as_matrices(y, batch, inner, columns, [len(inner)])
    product = ops.MatMul(flip_left, flip_right)(left, right)
    sizes = ops.sizes_of(product)[: len(batch)] + x.sizes(rows) + y.sizes(columns)
    return Term(ops.reshape(product, sizes), batch + rows + columns)


def _as_matrices(
    term: Term, batch: list[str], rows: list[str], columns: list[str], row_groups: list[int]
) -> tuple[Value, bool]:
    """The term as [*batch, rows, columns] or its transpose, and whether it is the transpose.

    The transpose is chosen if the term's axes are already in that order.
    """
    ones = [1] * len(batch)
    if rows and columns and len(row_groups) == 1 and term.labels[-1] == rows[-1]:
        ordered = term.ordered(batch + columns + rows)
        return ops.regroup(ordered, [*ones, len(columns), len(rows)]), True
    ordered = term.ordered(batch + rows + columns)
    return ops.regroup(ordered, [*ones, *row_groups, len(columns)]), False
