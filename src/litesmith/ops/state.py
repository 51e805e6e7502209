"""Operators whose kernels keep something between runs."""

from __future__ import annotations

from dataclasses import field

from litesmith.ir import Array, Constant, Op, Type, Value, constant
from litesmith.ir.types import INT64


class ReadVariable(Op):
    """A variable as the run found it. What the run leaves in it is among its graph's updates."""

    variable: str
    type: Type = field(repr=False)
    folds = False

    def infer(self) -> Type:
        return self.type


class KeyIndex(Op):
    """The place of each string among distinct `keys`, or their count if it is not there."""

    keys: Constant = field(repr=False)

    def infer(self, x: Value) -> Type:
        return Type(INT64, x.shape)

    def evaluate(self, x: Array) -> Array:
        places = {key: place for place, key in enumerate(self.keys.array)}
        return constant([places.get(key, len(places)) for key in x.flat]).array.reshape(x.shape)


class SequenceLstm(Op):
    """Runs over [time, batch, in], from the state in which the last run ended.

    Then come four input weights, four recurrent weights and four biases, each in the order
    input, forget, cell, output.
    """

    is_pure = False
    is_reproducible = False

    def infer(self, x: Value, *parameters: Value) -> Type:
        return x.type.with_shape((*x.shape[:2], parameters[0].shape[0]))
