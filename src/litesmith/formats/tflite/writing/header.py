"""A .tflite file as a C array, with what the code that runs it needs to know."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from litesmith.ir import Type
from litesmith.ir.types import dtype_name
from litesmith.kernels.passthrough import real_type
from litesmith.program import Program

MARK = "Written by Litesmith."
PER_LINE = 16
# The resolver's methods that are not simply the operator's name in camel case.
_METHODS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
    "CIRCULAR_BUFFER": "CircularBuffer",
    "ethos-u": "EthosU",
}
_C_TYPES = {"float32": "float", "float64": "double", "bool": "bool"} | {
    f"{kind}{bits}": f"{kind}{bits}_t" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
_STANDARD_HEADERS = """#include <stdint.h>
#ifndef __cplusplus
#include <stdalign.h>
#include <stdbool.h>
#endif
"""


def write_header(
    program: Program,
    figures: Mapping[str, int],
    stem: str,
    file: BinaryIO,
    content: BinaryIO | None = None,
) -> None:
    """Each of the `figures` becomes a macro. Without `content`, the array is only declared."""
    name = _prefix(stem)
    macro = name.upper()
    used = {each.name for each in program.operators}
    own = sorted({each.name for each in program.operators if each.call.custom_name} - set(_METHODS))
    methods = sorted(_METHODS.get(o, o.title().replace("_", "")) for o in used if o not in own)
    lines = [
        f"/* {MARK} To register the model's operators in C++:",
        f" *     tflite::MicroMutableOpResolver<{macro}_OPERATOR_COUNT> resolver;",
        f" *     {macro}_ADD_OPERATORS(resolver);",
        *(f" * Then add the custom operator {_identifier(operator)} yourself." for operator in own),
        " */",
        f"#ifndef {macro}_H_\n#define {macro}_H_\n",
        _STANDARD_HEADERS,
        f"#define {macro}_OPERATOR_COUNT {max(len(used), 1)}",
        f"#define {macro}_ADD_OPERATORS(resolver) do {{ \\",
        *(f"    (resolver).Add{method}(); \\" for method in methods),
        "  } while (0)\n",
        *(f"#define {macro}_{key} {value}" for key, value in figures.items()),
        *_interface(program, macro),
        "\n",
    ]
    file.write("\n".join(lines).encode())
    if content:
        _write_array(name, "static ", content, file)
    else:
        declarations = [
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            f"extern const unsigned char {name}_data[];",
            f"extern const unsigned int {name}_size;",
            "#ifdef __cplusplus\n}\n#endif\n",
        ]
        file.write("\n".join(declarations).encode())
    file.write(b"\n#endif\n")


def write_source(stem: str, header_name: str, file: BinaryIO, content: BinaryIO) -> None:
    """The definitions for a header that only declares the array."""
    file.write(os.fsencode(f'/* {MARK} */\n#include "{header_name}"\n\n'))
    _write_array(_prefix(stem), "", content, file)


def _write_array(name: str, storage: str, content: BinaryIO, file: BinaryIO) -> None:
    file.write(f"alignas(16) {storage}const unsigned char {name}_data[] = {{\n".encode())
    content.seek(0)
    while row := content.read(PER_LINE):
        file.write(f"  0x{row.hex(',').replace(',', ', 0x')},\n".encode())
    file.write(f"}};\n{storage}const unsigned int {name}_size = sizeof {name}_data;\n".encode())


def _interface(program: Program, macro: str) -> Iterator[str]:
    """Inputs and outputs have the numbers under which the interpreter gives them."""
    subgraph = program.subgraphs[0]
    inputs = dict(zip(subgraph.inputs, subgraph.graph.input_names, strict=True))
    outputs = list(zip(subgraph.outputs, subgraph.graph.output_names, strict=False))
    for side, ends in (("INPUT", list(inputs.items())), ("OUTPUT", outputs)):
        yield f"\n#define {macro}_{side}_COUNT {len(ends)}"
        for position, (index, name) in enumerate(ends):
            facts = {"NAME": _string(name), **_facts(real_type(subgraph.tensors[index].value))}
            for key, value in facts.items():
                yield f"#define {macro}_{side}_{position}_{key} {value}"


def _facts(type: Type) -> dict[str, object]:
    """What a type does not have, such as a fixed count of elements, gets no macro."""
    sizes = [size if isinstance(size, int) else -1 for size in type.shape]
    facts: dict[str, object] = {}
    if c_type := _C_TYPES.get(dtype_name(type.dtype)):
        facts["TYPE"] = c_type
    facts["RANK"] = len(sizes)
    facts["SHAPE"] = f"{{{', '.join(map(str, sizes or [1]))}}}"  # C has no empty initializer
    if type.is_static:
        facts["ELEMENTS"] = math.prod(sizes)
    scales, zero_points, _ = type.quantization or ((1.0,), (0,), 0)
    if len(scales) == 1 and math.isfinite(scales[0]):
        facts["SCALE"] = f"{scales[0]:#.9g}f"  # nine digits tell any two float32 apart
        facts["ZERO_POINT"] = f"({zero_points[0] if zero_points else 0})"
    return facts


def _string(text: str) -> str:
    """A C string. Any byte that could mean something to the compiler is written as a number."""
    data = text.encode(errors="replace")
    return '"' + re.sub(rb"[^\w :.-]", lambda x: b"\\%03o" % x[0][0], data).decode() + '"'


def _prefix(stem: str) -> str:
    return re.sub(r"^(?=[0-9])|^$", "model_", _identifier(stem))


def _identifier(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)
