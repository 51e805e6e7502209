"""A .tflite file as a C array, with the calls that register its operators on a microcontroller."""

from __future__ import annotations

import re
from typing import BinaryIO

from litesmith.program import Program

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


def write_header(program: Program, content: BinaryIO, stem: str, file: BinaryIO) -> None:
    name = re.sub(r"^(?=[0-9])|^$", "model_", _identifier(stem))
    macro = name.upper()
    used = {each.name for each in program.operators}
    own = sorted({each.name for each in program.operators if each.call.custom_name} - set(_METHODS))
    methods = sorted(_METHODS.get(o, o.title().replace("_", "")) for o in used if o not in own)
    lines = [
        "/* Written by Litesmith. To register the model's operators in C++:",
        f" *     tflite::MicroMutableOpResolver<{macro}_OPERATOR_COUNT> resolver;",
        f" *     {macro}_ADD_OPERATORS(resolver);",
        *(f" * Then add the custom operator {_identifier(operator)} yourself." for operator in own),
        " */",
        f"#ifndef {macro}_H_\n#define {macro}_H_\n",
        "#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n",
        f"#define {macro}_OPERATOR_COUNT {max(len(used), 1)}",
        f"#define {macro}_ADD_OPERATORS(resolver) do {{ \\",
        *(f"    (resolver).Add{method}(); \\" for method in methods),
        "  } while (0)\n",
        f"alignas(16) static const unsigned char {name}_data[] = {{\n",
    ]
    file.write("\n".join(lines).encode())
    content.seek(0)
    while row := content.read(PER_LINE):
        file.write(f"  0x{row.hex(',').replace(',', ', 0x')},\n".encode())
    ending = f"}};\nstatic const unsigned int {name}_size = sizeof {name}_data;\n\n#endif\n"
    file.write(ending.encode())


def _identifier(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)
