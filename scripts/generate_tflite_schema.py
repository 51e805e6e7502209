"""Regenerate the numbers of the .tflite format from an installed LiteRT."""

import json
from pathlib import Path

from litesmith.kernels.generated import installed_fields, members_of

TABLE = Path(__file__).parents[1] / "src/litesmith/kernels/schema.json"
ENUMERATIONS = """ActivationFunctionType BuiltinOperator BuiltinOptions MirrorPadMode Padding
QuantizationDetails TensorType""".split()
TABLES = """BlockwiseQuantization Buffer Metadata Model Operator OperatorCode QuantizationParameters
SignatureDef SubGraph Tensor TensorMap""".split()


def section(name, entries):
    lines = [f'"{key}":{json.dumps(entry, separators=(",", ":"))}' for key, entry in entries]
    return f'"{name}":{{\n' + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    options = sorted(members_of("BuiltinOptions").keys() - {"NONE"})
    sections = [
        section("enumerations", [(name, members_of(name)) for name in ENUMERATIONS]),
        section("tables", [(kind, installed_fields(kind)) for kind in [*TABLES, *options]]),
    ]
    TABLE.write_text("{" + ",\n".join(sections) + "}\n")
