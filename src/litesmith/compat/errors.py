"""A failed conversion, in the form that scripts written for TensorFlow's converter look into."""

from __future__ import annotations

from types import SimpleNamespace as Record

from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.locations import flatten
from litesmith.diagnostics.problems import ErrorCode, Problem

_LOCATION_TYPES = ("UNKNOWNLOC", "NAMELOC", "CALLSITELOC", "FUSEDLOC")


class ConverterError(Exception):
    """Each of `errors` has the fields of TensorFlow Lite's ConverterErrorData."""

    def __init__(self, error: ConversionError) -> None:
        super().__init__(str(error))
        self.errors = [_record(problem) for problem in error.errors]


def _record(problem: Problem) -> Record:
    kind, frames = flatten(problem.location)
    calls = [
        Record(
            name=name,
            source=Record(filename=at.file, line=at.line, column=at.column)
            if at
            else Record(filename="", line=0, column=0),
        )
        for name, at in frames
    ]
    return Record(
        component="LITESMITH",
        subcomponent=problem.stage,
        error_code=problem.code,
        error_message=problem.to_json()["error_message"],
        operator=Record(name=problem.operator),
        location=Record(type=_LOCATION_TYPES.index(kind), call=calls),
        **ErrorCode.__members__,
    )
