"""The version of a builtin that a call needs, and the release that introduced it.

A version that is too high keeps a runtime from loading the file. One that is too low makes an old
runtime fail later, without saying why.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from litesmith.ir import Type, Value
from litesmith.ir.types import INT16, dtype_name
from litesmith.kernels.kernel import Call, CallTypes, Kernel
from litesmith.kernels.passthrough import real_type

Release: TypeAlias = tuple[int, ...]


def version_of(call: Call, outputs: Sequence[Value]) -> int:
    """The version to write. A passthrough operator keeps the one that its source states."""
    return call.passthrough.version if call.passthrough else needed_version(call, outputs)


def needed_version(call: Call, outputs: Sequence[Value]) -> int:
    if not (call.inputs and outputs):
        return 1
    kernel = call.kernel
    types = [real_type(value) for value in call.inputs if value is not None]
    version = kernel.versions.get(dtype_name(types[kernel.versioned_operand].dtype), 1)
    if kernel.version_rule is None:
        return version
    return max(version, kernel.version_rule(CallTypes(types, outputs[0].type, call.options)))


def first_release(kernel: Kernel, version: int) -> Release | None:
    """The release that introduced this version, or None if the record does not have it."""
    releases = kernel.releases.split()
    index = max(version, 1) - 1
    return parse_release(releases[index]) if index < len(releases) else None


def newest_version(kernel: Kernel, release: Release) -> int:
    """The newest version that a release has, or 0 if it does not have the builtin."""
    return len([each for each in kernel.releases.split() if parse_release(each) <= release])


@cache
def parse_release(text: str) -> Release:
    numbers = [int(digits) for digits in re.findall("[0-9]+", text)]
    return (*numbers, 0, 0, 0)[:3]


def above_rank_4(version: int) -> Callable[[CallTypes], int]:
    """The rule for a kernel that takes more than four axes from this version on."""
    return lambda call: version if len(call.inputs[0].shape) > 4 else 1


def broadcast_above_rank_4(version: int) -> Callable[[CallTypes], int]:
    """The rule for a kernel that broadcasts over more than four axes from this version on."""

    def rule(call: CallTypes) -> int:
        shape = call.result.shape
        return version if len(shape) > 4 and any(x.shape != shape for x in call.inputs) else 1

    return rule


def is_plain_int16(type: Type) -> bool:
    return type.dtype == INT16 and type.quantization is None


def is_hybrid(call: CallTypes) -> bool:
    """Whether the call has a float input and integer weights."""
    kinds = [type.dtype.kind for type in call.inputs[:2]]
    return kinds[0] == "f" and kinds[-1] != "f"


def is_per_channel(type: Type) -> bool:
    return type.quantization is not None and len(type.quantization.scales) > 1
