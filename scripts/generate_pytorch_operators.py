"""Regenerate the table of PyTorch's operator signatures from an installed torch."""

import json
import re
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed  # registers the quantizing operators

TABLE = Path(__file__).parents[1] / "src/litesmith/formats/pytorch/operators.json"
NAMESPACES = ("aten", "prims", "quantized_decomposed")
NEVER_IN_INFERENCE = re.compile(
    r"backward|_foreach|sparse|cudnn|cufft|miopen|mkldnn|mps|nested|fbgemm|_fused_(ada|sgd)|_test"
    r"|_amp_|nnpack|thnn|slow_|jagged|_dual|special_.*(polynomial|bessel)"
)
KINDS = {
    "Tensor": "tensor",
    "List[Tensor]": "tensors",
    "List[Optional[Tensor]]": "tensors",
    "SymInt": "size",
    "int": "size",
    "List[SymInt]": "sizes",
    "List[int]": "sizes",
    "ScalarType": "dtype",
}


def parameter(argument):
    """Its name, its kind, and its default if it has one."""
    type = re.sub(r"^Optional\[(.*)\]$", r"\1", str(argument.real_type))
    row = [argument.name, KINDS.get(type, "")]
    return [*row, argument.default_value] if argument.has_default_value() else row


def effect(schema):
    """Whether it gives a view of its first operand, or writes to that one or to another."""
    writes = [bool(each.alias_info and each.alias_info.is_write) for each in schema.arguments]
    if any(writes[1:]):
        return "writes others"
    if any(writes):
        return "writes"
    return "views" if schema.arguments and schema.arguments[0].alias_info else ""


def is_exported(schema):
    """TorchScript's own operators, on lists and strings, are in the same registry."""
    if schema.name.partition("::")[0] not in NAMESPACES or NEVER_IN_INFERENCE.search(schema.name):
        return False
    if any(
        each.is_out or "Dimname" in str(each) or "name" in schema.overload_name
        for each in schema.arguments
    ):
        return False
    name = f"{schema.name}.{schema.overload_name}".rstrip(".")
    return torch._C._dispatch_has_kernel(name) or schema.name.startswith("aten::sym_")


if __name__ == "__main__":
    rows = {}
    for schema in filter(is_exported, torch._C._jit_get_all_schemas()):
        name = f"{schema.name.replace('::', '.')}.{schema.overload_name}".rstrip(".")
        rows[name] = [effect(schema), *map(parameter, schema.arguments)]
    lines = [f'"{name}":{json.dumps(rows[name], separators=(",", ":"))}' for name in sorted(rows)]
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{len(lines)} operators of torch {torch.__version__}")
