"""Our table of the format's numbers, against LiteRT's generated code."""

import pytest
from ai_edge_litert import schema_py_generated as schema

from litesmith.formats.tflite.writing.packer import Packer
from litesmith.kernels import KERNELS
from litesmith.kernels.generated import installed_fields, members_of
from litesmith.kernels.schema import ENUMERATIONS, fields_of

OPTIONS = sorted({f"{k.options_table}Options" for k in KERNELS.values() if k.options_table})


def read_back(packer, table, kind):
    return vars(getattr(schema, f"{kind}T").InitFromPackedBuf(packer.finish(table, b"TFL3")))


@pytest.mark.parametrize("name", ENUMERATIONS)
def test_an_enumeration_agrees_with_the_installed_one(name):
    ours, installed = ENUMERATIONS[name].items(), members_of(name).items()
    assert ours <= installed or installed <= ours  # either may be the newer


@pytest.mark.parametrize("number", [0, 1])
def test_options_read_back_whether_or_not_they_are_defaults(number):
    for kind in OPTIONS:
        scalars = {name for name, field in fields_of(kind).items() if field.code}
        fields = dict.fromkeys(scalars & installed_fields(kind).keys(), number)
        packer = Packer(by_offset=False)
        assert fields.items() <= read_back(packer, packer.options(kind, fields), kind).items(), kind


def test_a_builtin_that_is_newer_than_our_table_keeps_its_code(monkeypatch):
    monkeypatch.delitem(ENUMERATIONS["BuiltinOperator"], "GELU")
    packer = Packer(by_offset=False)
    code = read_back(packer, packer.operator_code("GELU", 2, ""), "OperatorCode")
    assert (code["builtinCode"], code["version"]) == (schema.BuiltinOperator.GELU, 2)
