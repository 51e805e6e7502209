"""Operators whose kernels keep something between runs."""

from __future__ import annotations

from dataclasses import field

from litesmith.ir import Array, Constant, Op, Quantization, Type, Value, constant
from litesmith.ir.types import INT64


class ReadVariable(Op):
    """A variable's value at the start of a run. Its new value is among the graph's updates."""

    variable: str
    type: Type = field(repr=False)
    folds = False

    def infer(self) -> Type:
        return self.type


class KeyIndex(Op):
    """The index of each string among distinct `keys`, or their count if it is not there."""

    keys: Constant = field(repr=False)

    def infer(self, x: Value) -> Type:
        return Type(INT64, x.shape)

    def evaluate(self, x: Array) -> Array:
        index_of = {key: index for index, key in enumerate(self.keys.array)}
        return constant([index_of.get(key, len(index_of)) for key in x.flat]).array.reshape(x.shape)


class SequenceLstm(Op):
    """Runs over [time, batch, in], from the state in which the last run ended.

    The other operands are four input weights, four recurrent weights and four biases, in the order
    input, forget, cell, output.
    """

    # Of the states, if the kernel runs on integers: the hidden state is int8, and the cell int16.
    hidden: Quantization | None = field(default=None, repr=False)
    cell: Quantization | None = field(default=None, repr=False)
    is_pure = False
    is_reproducible = False

    def infer(self, x: Value, *parameters: Value) -> Type:
        return x.type.with_shape((*x.shape[:2], parameters[0].shape[0]))
