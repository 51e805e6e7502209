import math

from passes.cases import Table, check

from litesmith import ops
from litesmith.nn.functions import polynomial
from litesmith.passes import error_function

table = Table()
# The series of erf(x) / x in powers of x * x.
SERIES = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(12)]


def in_two_pieces(x, far):
    return ops.select(abs(x) < 1, 1 - x * polynomial(ops.square(x), SERIES), far)


table.fires("polynomial_erfc", lambda x: in_two_pieces(x, ops.erfc(x)), after="erfc")
table.misses("polynomial_erfc", lambda x: in_two_pieces(x, ops.erfc(ops.minimum(x, 3))))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(error_function.rules)
