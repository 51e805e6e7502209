"""An operator is a value: it takes only its own attributes, and never changes."""

from dataclasses import FrozenInstanceError, replace

import pytest
from support import graphs

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.ir import Op


@pytest.mark.parametrize(
    "make",
    [
        lambda: ops.Reduce("sum", (0,), keepdims=True),
        lambda: ops.Reduce("sum"),
        lambda: ops.Reduce("sum", (0,), True, 1),
        lambda: ops.Reduce("sum", (0,), kind="max"),
    ],
)
def test_attributes_that_do_not_fit_are_an_error(make):
    with pytest.raises(TypeError, match="Reduce takes kind, axes, keep_dims"):
        make()


def test_an_operator_cannot_be_changed():
    op = ops.Concat(0)
    with pytest.raises(FrozenInstanceError):
        op.axis = 1
    with pytest.raises(FrozenInstanceError):
        del op.axis
    assert (op.axis, replace(op, axis=1).axis) == (0, 1)


def test_an_operator_without_a_kernel_is_never_written():
    class Softmax(Op):  # LiteRT has a builtin of this name, whose default beta is 0
        beta: float = 1.0

        def infer(self, x):
            return x.type

    with pytest.raises(Refusal, match="no kernel for the operator 'softmax'"):
        graphs.compiled(graphs.build(Softmax(), (2, 3)))
