"""Tensors as plugins see them. In the IR, `==` asks whether two values are the same one."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from litesmith import ops
from litesmith.ir import Value

# The tensors of the plugin function that is running, so that `is` works on them.
_tensors: ContextVar[dict[Value, Tensor]] = ContextVar("tensors")


def _binary(op: ops.Binary) -> Callable[[Tensor, Any], Tensor]:
    return lambda x, y: tensor_of(op(x.value, unwrapped(y)), is_computed=True)


def _reflected(op: ops.Binary) -> Callable[[Tensor, Any], Tensor]:
    return lambda x, y: tensor_of(op(unwrapped(y), x.value), is_computed=True)


def _unary(op: ops.Unary) -> Callable[[Tensor], Tensor]:
    return lambda x: tensor_of(op(x.value), is_computed=True)


class Tensor:
    """Every one of Python's operators works on the elements."""

    __array_ufunc__ = None  # makes NumPy scalars defer to the operators below
    __hash__ = object.__hash__

    def __init__(self, value: Value, is_computed: bool = False) -> None:
        self._value = value
        self.is_computed = is_computed  # the plugin computed it, and was not given it

    @property
    def value(self) -> Value:
        return self._value

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.value, name)
        return wrapped(found) if name == "inputs" else found

    def __repr__(self) -> str:
        return repr(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)  # which raises, since only a run knows the elements

    def __eq__(self, other: object) -> Any:
        return self._compared(ops.equal, other)

    def __ne__(self, other: object) -> Any:
        return self._compared(ops.not_equal, other)

    def _compared(self, op: ops.Binary, other: Any) -> Any:
        if other is None:
            return NotImplemented
        if isinstance(other, Tensor):
            return _Comparison(op, self, other)
        return tensor_of(op(self.value, other), is_computed=True)

    __add__ = _binary(ops.add)
    __radd__ = _reflected(ops.add)
    __sub__ = _binary(ops.sub)
    __rsub__ = _reflected(ops.sub)
    __mul__ = _binary(ops.mul)
    __rmul__ = _reflected(ops.mul)
    __truediv__ = _binary(ops.div)
    __rtruediv__ = _reflected(ops.div)
    __floordiv__ = _binary(ops.floor_div)
    __rfloordiv__ = _reflected(ops.floor_div)
    __mod__ = _binary(ops.floor_mod)
    __rmod__ = _reflected(ops.floor_mod)
    __pow__ = _binary(ops.power)
    __rpow__ = _reflected(ops.power)
    __lt__ = _binary(ops.less)
    __le__ = _binary(ops.less_equal)
    __gt__ = _binary(ops.greater)
    __ge__ = _binary(ops.greater_equal)
    __and__ = _binary(ops.logical_and)
    __or__ = _binary(ops.logical_or)
    __neg__ = _unary(ops.neg)
    __abs__ = _unary(ops.absolute)
    __invert__ = _unary(ops.logical_not)


class _Comparison(Tensor):
    """`x == y` or `x != y`. If the plugin was given both, an `if` asks whether x is y."""

    def __init__(self, op: ops.Binary, x: Tensor, y: Tensor) -> None:
        self._op = op
        self._operands = [x.value, y.value]
        self._may_ask_identity = not (x.is_computed or y.is_computed)
        self.is_computed = True

    @property
    def value(self) -> Value:
        return self._op(*self._operands)

    def __bool__(self) -> bool:
        if not self._may_ask_identity:
            return super().__bool__()
        are_same = self._operands[0] is self._operands[1]
        return are_same if self._op == ops.equal else not are_same


def tensor_of(value: Value, is_computed: bool = False) -> Tensor:
    return _tensors.get().setdefault(value, Tensor(value, is_computed))


def wrapped(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return [wrapped(each) for each in item]
    return tensor_of(item) if isinstance(item, Value) else item


def unwrapped(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return [unwrapped(each) for each in item]
    return item.value if isinstance(item, Tensor) else item


def on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    """A plugin's function, as one that takes and gives the IR's values."""

    def call(*arguments: Any) -> Any:
        token = _tensors.set({})
        try:
            return unwrapped(function(*map(wrapped, arguments)))
        finally:
            _tensors.reset(token)

    return call
