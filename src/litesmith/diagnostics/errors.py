"""The errors that stages raise and the one that users catch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from litesmith.diagnostics.locations import (
    UNKNOWN,
    Location,
)
from litesmith.diagnostics.problems import ErrorCode, Problem
from litesmith.diagnostics.rendering import render


class Refusal(Exception):
    """Why something cannot be converted. The stage that catches it knows where."""

    def __init__(self, message: str, hint: str = "", code: ErrorCode = ErrorCode.UNKNOWN) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code

    def at(self, location: Location = UNKNOWN, operands: Iterable[object] = ()) -> Problem:
        return Problem(self.message, self.hint, location, tuple(map(str, operands)), self.code)

    @property
    def errors(self) -> list[Problem]:
        return [self.at()]


class Unsettled(Refusal):
    """Something must be known before the model runs, and is not."""


class Misfit(Refusal):
    """The operands' shapes do not fit together, so the source cannot run this either."""


class ConversionError(Exception):
    """The model cannot be converted. `errors` holds every reason that was found."""

    def __init__(self, errors: Sequence[Problem], notes: Sequence[str] = ()) -> None:
        super().__init__(errors)
        self.errors = list(errors)
        self.notes = list(notes)

    def __str__(self) -> str:
        return render(self.errors, self.notes)


class MismatchError(ConversionError):
    """The converted model does not give its source's answers."""


class UsageError(ValueError):
    """The arguments make no sense, whatever the model."""


def require(condition: object, message: str, hint: str = "") -> None:
    if not condition:
        raise Refusal(message, hint)


def unknown_name(what: str, name: str, known: Iterable[str]) -> Refusal:
    """Refuse a name that the user gave, and offer those that they may have meant."""
    import difflib

    names = sorted(known)
    if close := difflib.get_close_matches(name, names):
        hint = f"did you mean {' or '.join(map(repr, close))}?"
    else:
        listed = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
        hint = f"the model has: {listed or 'none'}"
    return Refusal(f"there is no {what} named '{name}'", hint)
