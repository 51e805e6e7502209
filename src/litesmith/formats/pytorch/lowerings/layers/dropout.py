"""Dropout, which does nothing outside training."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.lowerings.layers.arguments import EVAL_HINT
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value, constant


def require_no_dropout(probability: float, is_training: bool = True) -> None:
    require(not (is_training and probability), "it drops elements at random", EVAL_HINT)


@lowers("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
def dropout(x: Value, probability: float, is_training: bool) -> Value:
    require_no_dropout(probability, is_training)
    return x


@lowers("native_dropout")
def dropout_with_mask(x: Value, probability: float, is_training: bool | None) -> list[Value]:
    require_no_dropout(probability, is_training is not False)
    return [x, ops.broadcast_to(constant(True), ops.sizes_of(x))]
