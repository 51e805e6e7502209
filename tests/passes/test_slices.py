from passes.cases import Table, check

from litesmith import ops
from litesmith.passes import slices

table = Table()
fires = table.fires
misses = table.misses
Span = ops.Span


def twice(first, second, axis=0):
    return lambda x: ops.take(ops.take(x, 0, first), axis, second)


def of_concat(entry):
    return lambda x: ops.take(ops.concat([x, -x], 1), 1, entry)


fires("merge_slices", twice(Span(1), Span(None, None, -2)), (6, 3), after="slice")
fires("merge_slices", twice(Span(4, 0, -1), -1), (6, 3), after="slice")
fires("merge_slices", twice(1, Span(1)), ("n", "h"), after="slice")
misses("merge_slices", twice(Span(1), Span(1)), ("h", 3))
fires("slice_of_concat", of_concat(Span(5, 2, -1)), after="neg slice")
fires("slice_of_concat", of_concat(-4), after="slice")
misses("slice_of_concat", of_concat(Span(2, 4)))
fires("gather_as_slice", lambda x: ops.Gather(1)(x, 2), after="slice")
fires("gather_as_slice", lambda x: ops.Gather(1)(x, [1, 2]), after="slice")
misses("gather_as_slice", lambda x: ops.Gather(1)(x, [2, 0]))


def columns(x, *bounds):
    return [ops.take(x, 1, ops.Span(*pair)) for pair in bounds]


fires("slices_as_split", lambda x: columns(x, (4, None), (0, 2), (2, 4)), (2, 6), after="split")
misses("slices_as_split", lambda x: columns(x, (0, 2), (2, 4), (3, 5)), (2, 6))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(slices.rules)
