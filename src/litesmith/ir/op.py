"""What every operator defines."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from litesmith.ir.builder import Builder
from litesmith.ir.graph import Graph
from litesmith.ir.types import Array, Type
from litesmith.ir.values import Value, constant

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:  # it only informs type checkers, and Python 3.10 lacks it

    def dataclass_transform(**_):
        return lambda cls: cls


Operand: TypeAlias = "Value | float | np.generic | Array | Sequence[int] | Sequence[Sequence[int]]"
_WORD_GAP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=3D|K)")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class Op:
    """An operator and its attributes. Calling it adds an operation to the graph being built.

    Each subclass is a dataclass that is never changed. They share their methods and need no
    docstring, since generating those for each took an eighth of a small conversion.
    """

    is_pure: ClassVar[bool] = True  # equal operands give equal results, and nothing else happens
    folds: ClassVar[bool] = True  # constant operands are worth evaluating ahead of time
    is_opaque: ClassVar[bool] = False  # stands for something that we do not understand
    is_reproducible: ClassVar[bool] = True  # runtimes agree on the last bit of a simple result
    # The operands that hold elements, as opposed to indices, sizes and conditions. None means all.
    data_positions: ClassVar[tuple[int, ...] | None] = (0,)
    __dataclass_fields__: ClassVar[dict[str, Any]]
    _name: ClassVar[str] = "op"
    _positional: ClassVar[list[str]] = []
    _attributes: ClassVar[frozenset[str]] = frozenset()
    _required: ClassVar[frozenset[str]] = frozenset()
    _identity: ClassVar[attrgetter[Any]] = attrgetter("__class__")

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        cls._name = _WORD_GAP.sub("_", cls.__name__).lower()
        if cls.__annotations__ or Op in cls.__bases__:
            cls.__doc__ = cls.__doc__ or cls._name
            dataclass(init=False, eq=False, repr=False, kw_only=kw_only)(cls)
            cls._positional = [f.name for f in fields(cls) if not f.kw_only]
            cls._attributes = frozenset(f.name for f in fields(cls))
            cls._required = frozenset(f.name for f in fields(cls) if f.default is MISSING)
            cls._identity = attrgetter("__class__", *(f.name for f in fields(cls) if f.compare))

    def __init__(self, *values: Any, **named: Any) -> None:
        given = vars(self)
        given.update(zip(self._positional, values, strict=False), **named)
        is_one_each = len(given) == len(values) + len(named)
        if not (is_one_each and self._required <= given.keys() <= self._attributes):
            expected = ", ".join(f.name for f in fields(self)) or "no attributes"
            raise TypeError(f"{type(self).__name__} takes {expected}, not {(*values, *named)}")

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"{self!r} cannot be changed: make another with `replace`")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self._identity(self) == self._identity(other)

    def __hash__(self) -> int:
        return hash(self._identity(self))

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def name(self) -> str:
        """The class's name, or for a family of operators its `kind` attribute."""
        return getattr(self, "kind", self._name)

    @property
    def regions(self) -> Sequence[Graph]:
        """The graphs that this operator owns."""
        return ()

    def data_operands(self, operands: Sequence[Value]) -> Sequence[int]:
        """The positions of the operands that hold elements."""
        return range(len(operands)) if self.data_positions is None else self.data_positions

    def is_step(self, operands: Sequence[Value]) -> bool:
        """Whether a change in an operand's last bit can change the result by a whole step."""
        return False

    def infer(self, *operands: Any, **_: Any) -> Type | Sequence[Type]:
        """The result types for these operand values. Raises Refusal if they do not fit."""
        raise NotImplementedError

    def evaluate(self, *arrays: Any, **_: Any) -> Any:
        """The result, or a list of results, computed with NumPy."""
        raise NotImplementedError

    def propagate(self, *operands: Any, **_: Any) -> Any:
        """Like `evaluate`, for a small integer result, from operands that are partly known."""
        return None

    def promote(self, operands: Sequence[Operand]) -> list[Value]:
        return [x if isinstance(x, Value) else constant(x) for x in operands]

    def results(self, *operands: Operand) -> list[Value]:
        return list(Builder.current().emit(self, self.promote(operands)))

    def __call__(self, *operands: Operand) -> Value:
        (result,) = Builder.current().emit(self, self.promote(operands))
        return result
