"""Branches, loops, PyTorch's mode wrappers, and arithmetic on sizes."""

import math

import torch
from support.torch_programs import floats, integers, tests_of
from torch._higher_order_ops.map import map as map_over
from torch._higher_order_ops.scan import scan

X = floats(3, 4)
LONGER = floats(6, 4)


def branches(x):
    def inner(y):
        return torch.cond(y.sum() > 0, torch.cos, torch.sin, (y,))

    return [torch.cond(x.shape[0] > 4, inner, lambda y: y * x, (x,)), inner(x), inner(-x)]


def doubling(x):
    def step(count, y):
        return count + 1, y * 2 + x

    return torch.while_loop(lambda _, y: y.abs().sum() < 300, step, (torch.tensor(0), x.clone()))


def scanning(x):
    def step(total, row):
        return total * 0.5 + row, total * row

    final, rows = scan(step, torch.ones(4), x)
    return [
        final,
        rows,
        scan(step, torch.ones(4), x, reverse=True)[1],
        map_over(torch.mul, x, x[0] + 1),
    ]


def wrapped(x):
    y = x + 1
    with torch.no_grad():
        y.mul_(2)
        with torch.autocast("cpu", enabled=False):
            z = y.cos()
    with torch.enable_grad():
        return y + z, z.sin()


def sizes(x):
    n = x.shape[0]
    numbers = [n + 2, n - 7, n * n, -n, n // 2, (n - 9) % 4, n / 4, n << 2, +n]
    rounded = [math.trunc(n / -4), torch.sym_int(n / 2)]
    chosen = [torch.sym_max(n, 4), torch.sym_min(n, 4), torch.sym_ite(n > 4, n, n + n)]
    others = [torch.sym_float(n), torch._sym_sqrt(n)]
    return [x[0] * each for each in (*numbers, *rounded, *chosen, *others)]


def conditions(x):
    n = x.shape[0]
    tests = [n == 3, n != 3, n < 4, n <= 3, n > 3, n >= 4, (n > 2) & (n < 5), (n < 2) | (n > 5)]
    return [torch.cond(each, torch.cos, torch.sin, (x,)) for each in [*tests, torch.sym_not(n > 4)]]


def by_data(x, count):
    n = count.item()
    torch._check(n >= 0)
    torch._check(n <= 3)
    torch._assert_async(count > -1)
    picked = x.to(torch.float32)[x > 0]
    return [x[:n], picked, picked.shape[0], x * x[0, 0].item(), n * (1 << 33)]


DYNAMIC = {"other": (LONGER,)}
CASES = {
    "higher_order.cond": (branches, X, DYNAMIC),
    "higher_order.while_loop": (doubling, X, DYNAMIC),
    "higher_order.scan higher_order.map_impl": (scanning, X, DYNAMIC),
    ": wrappers": (wrapped, X),
    """sym_size.int operator.add operator.sub operator.mul operator.neg operator.floordiv
    operator.mod operator.truediv operator.lshift math.trunc
    torch.sym_max torch.sym_min torch.sym_ite torch.sym_float torch._sym_sqrt""": (
        sizes,
        X,
        DYNAMIC,
    ),
    """operator.eq operator.ne operator.lt operator.le operator.gt operator.ge operator.and_
    operator.or_ torch.sym_not""": (conditions, X, DYNAMIC),
    """item _assert_scalar _assert_async _assert_tensor_metadata""": (
        by_data,
        X,
        integers(1, low=2, high=3),
    ),
    "_local_scalar_dense": (lambda x: x * x[0, 0].item(), X, {"is_decomposed": True}),
}
# Today's tracing leaves these out, but a saved program may hold them.
UNTRACED = {
    "sym_numel",
    "operator.pow",
    "operator.rshift",
    "sym_constrain_range",
    "sym_constrain_range_for_size",
    "operator.pos",
    "torch.sym_int",
}
test_lowerings = tests_of(CASES)
