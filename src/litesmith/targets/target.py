"""What one runtime can run, and which runtime the running passes are for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from litesmith.diagnostics.errors import ErrorCode
from litesmith.ir import Type

T = TypeVar("T")


class Use(NamedTuple):
    """One operator, as the file will have it."""

    name: str
    version: int
    options: Mapping[str, Any]
    inputs: Sequence[Type]
    computed: Sequence[bool]  # for each input, whether only a run reveals it
    outputs: Sequence[Type]
    slots: int  # inputs, counting those that are left out
    is_carried: bool  # from a .tflite source, and so not seen by any rule


class Target(NamedTuple):
    name: str
    title: str
    rank: int = 6  # XNNPACK's limit
    ranks: Mapping[str, int] = {}  # the exceptions, by operator
    dtypes: Mapping[str, frozenset[str]] = {}  # where not LiteRT's
    objection: Callable[[Use], str] | None = None  # why it cannot run this use, or nothing
    code: ErrorCode = ErrorCode.UNKNOWN
    is_static: bool = False
    narrow_weights: tuple[str, ...] = ("float16",)  # types that its DEQUANTIZE widens
    # Builtins with a kernel for floats, but none for the integers of a --quantize mode.
    float_only: Mapping[str, str] = {}

    def lacks_integer_kernel(self, builtin: str, mode: str) -> bool:
        return any(builtin in each.float_only.get(mode, "").split() for each in (self, LITERT))


def by_name(table: Mapping[str, T]) -> dict[str, T]:
    """Each key of the table lists several names."""
    return {name: entry for names, entry in table.items() for name in names.split()}


def dtype_sets(table: Mapping[str, str]) -> dict[str, frozenset[str]]:
    return {name: frozenset(dtypes.split()) for name, dtypes in by_name(table).items()}


LITERT = Target(
    "litert",
    "LiteRT",
    ranks=by_name({"pad mirror_pad slice mat_mul select": 5, "l2_normalization prelu": 4}),
    narrow_weights=("float16", "int4"),
    float_only={
        "int8": "STABLEHLO_COMPOSITE",
        "int16x8": "DEPTH_TO_SPACE SPACE_TO_DEPTH STABLEHLO_COMPOSITE",
    },
)
_current = ContextVar("target", default=LITERT)


def current() -> Target:
    return _current.get()


@contextmanager
def targeting(target: Target) -> Iterator[None]:
    token = _current.set(target)
    try:
        yield
    finally:
        _current.reset(token)
