"""StableHLO that this JAX never writes, each piece beside a JAX function that means the same.

A piece reads %x and %y, both of the type X, and %choice. It defines %r, and S is a scalar's type.
"""

import re

import jax.numpy as jnp
import numpy as np
from jax import lax

from support.jax_functions import floats

SAMPLES = [floats(4, 4) + 4 * np.eye(4, dtype=np.float32), floats(4, 4, seed=1), np.array(True)]
TYPES = {"X": "tensor<4x4xf32>", "S": "tensor<f32>", "B": "tensor<i1>"}


def custom_call(name, function):
    return f"%r = stablehlo.custom_call @{name}(%y) : (X) -> X", "X", lambda x, y: function(y)


def sort_by(comparison):
    return f"""%r = "stablehlo.sort"(%y) <{{dimension = 0 : i64}}> ({{
        ^bb0(%a: S, %b: S):
        %before = stablehlo.compare {comparison} : (S, S) -> B
        stablehlo.return %before : B
    }}) : (X) -> X"""


def solve(left, lower, unit, transpose):
    flags = f"left_side = {left}, lower = {lower}, unit_diagonal = {unit}".lower()
    choice = "TRANSPOSE" if transpose else "NO_TRANSPOSE"
    text = f"""%r = "stablehlo.triangular_solve"(%x, %y)
        {{{flags}, transpose_a = #stablehlo<transpose {choice}>}} : (X, X) -> X"""
    options = {"left_side": left, "lower": lower, "unit_diagonal": unit, "transpose_a": transpose}
    return text, "X", lambda x, y: lax.linalg.triangular_solve(x, y, **options)


def scattered_pair(x, y):
    """Rows 0 and 2 of each operand go to row 1, in that order, and the others nowhere."""
    first, second = x[1], y[1]
    for row in 0, 2:
        first, second = first * second + y[row], x[row]
    return x.at[1].set(first)


CASES = [
    *(
        custom_call(f"mhlo.{name}", getattr(lax, name))
        for name in "acos acosh asin asinh atan atanh cosh sinh tan erf".split()
    ),
    *(
        custom_call(name, lambda y: y)
        for name in ("Sharding", "annotate_device_placement", "LayoutConstraint")
    ),
    *(
        (f"%r = sdy.{name} %y <@mesh, [{{}}, {{}}]> : X", "X", lambda x, y: y)
        for name in ("reshard", "sharding_constraint")
    ),
    ("%r = chlo.tan %y : X -> X", "X", lambda x, y: jnp.tan(y)),
    ("%r = stablehlo.logistic %y : X", "X", lambda x, y: lax.logistic(y)),
    ("%r = stablehlo.dot %x, %y : (X, X) -> X", "X", jnp.matmul),
    ("%r = stablehlo.imag %y : X", "X", lambda x, y: jnp.imag(y)),
    (
        """%r, %i = stablehlo.custom_call @mhlo.topk(%y)
        {mhlo.attributes = {k = 2 : i64, largest = false}}
        : (X) -> (tensor<4x2xf32>, tensor<4x2xi32>)""",
        "tensor<4x2xf32>",
        lambda x, y: jnp.sort(y)[:, :2],
    ),
    (sort_by("GT, %a, %b"), "X", lambda x, y: jnp.sort(y, 0, descending=True)),
    (sort_by("GT, %b, %a"), "X", lambda x, y: jnp.sort(y, 0)),
    *(solve(left, left != flip, flip, flip) for left in (True, False) for flip in (True, False)),
    (
        "%r = stablehlo.cholesky %x, lower = false : X",
        "X",
        lambda x, y: lax.linalg.cholesky(x.T, symmetrize_input=False).T,
    ),
    (
        """%r = "stablehlo.map"(%x, %y) ({
            ^bb0(%a: S, %b: S):
            %c = stablehlo.subtract %a, %b : S
            stablehlo.return %c : S
        }) {dimensions = array<i64: 0, 1>} : (X, X) -> X""",
        "X",
        jnp.subtract,
    ),
    (
        """%bytes = stablehlo.constant dense<[100, 50, 3]> : tensor<3xi8>
        %one = stablehlo.constant dense<1> : tensor<i8>
        %r = "stablehlo.reduce"(%bytes, %one) ({
            ^bb0(%a: tensor<i32>, %b: tensor<i32>):
            %c = stablehlo.multiply %a, %b : tensor<i32>
            stablehlo.return %c : tensor<i32>
        }) {dimensions = array<i64: 0>} : (tensor<3xi8>, tensor<i8>) -> tensor<i32>""",
        "tensor<i32>",
        lambda x, y: jnp.prod(np.int8([100, 50, 3])),
    ),
    (
        """%r = "stablehlo.if"(%choice) ({stablehlo.return %y : X}, {stablehlo.return %x : X})
        : (B) -> X""",
        "X",
        lambda x, y: y,
    ),
    (
        """%ids = stablehlo.constant dense<[1, 4, 1, -1]> : tensor<4xi32>
        %r, %other = "stablehlo.scatter"(%x, %y, %ids, %y, %x) ({
            ^bb0(%a: S, %b: S, %c: S, %d: S):
            %product = stablehlo.multiply %a, %b : S
            %sum = stablehlo.add %product, %c : S
            stablehlo.return %sum, %d : S, S
        }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
            inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
        : (X, X, tensor<4xi32>, X, X) -> (X, X)""",
        "X",
        scattered_pair,
    ),
    (
        """%rows = stablehlo.reshape %x : (X) -> tensor<1x4x4xf32>
        %kernel = stablehlo.reshape %y : (X) -> tensor<2x4x2xf32>
        %r = stablehlo.convolution(%rows, %kernel) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
            window = {reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
            : (tensor<1x4x4xf32>, tensor<2x4x2xf32>) -> tensor<1x3x2xf32>""",
        "tensor<1x3x2xf32>",
        lambda x, y: (x[:3] @ y.reshape(2, 4, 2)[1] + x[1:] @ y.reshape(2, 4, 2)[0])[None],
    ),
]
REFUSED = [
    (
        """%pair = stablehlo.tuple %x, %y : tuple<X, X>
        %r = stablehlo.get_tuple_element %pair[1] : (tuple<X, X>) -> X""",
        "tuple: this operator is not supported",
    ),
    (
        """%token = stablehlo.after_all : !stablehlo.token
        %r, %next = "stablehlo.infeed"(%token) : (!stablehlo.token) -> (X, !stablehlo.token)""",
        "this operator is not supported",
    ),
]


def module(cases):
    """Each piece becomes a function, and `main` returns what they all do."""
    parameters = "%x: X, %y: X, %choice: B"
    lines = ['sdy.mesh @mesh = <["devices"=1]>']
    calls = []
    for index, (text, type, _) in enumerate(cases):
        lines += [f"func.func private @f{index}({parameters}) -> {type} {{", text]
        lines += [f"return %r : {type}", "}"]
        calls += [f"%{index} = call @f{index}(%x, %y, %choice) : (X, X, B) -> {type}"]
    types = ", ".join(type for _, type, _ in cases)
    results = ", ".join(f"%{index}" for index in range(len(cases)))
    lines += [f"func.func @main({parameters}) -> ({types}) {{", *calls]
    lines += [f"return {results} : {types}", "}"]
    text = "\n".join(["module {", *lines, "}"])
    return re.sub(r"\b[XSB]\b", lambda found: TYPES[found[0]], text)


def expected(x, y, choice):
    return [function(x, y) for _, _, function in CASES]
