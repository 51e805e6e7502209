"""Protocol buffer classes from a table of fields.

Generated modules tie themselves to one protobuf version, and clash with the frameworks' own.
A field is "number name type". After the type, * repeats it, ! makes it one of a set of
alternatives, and key>value is a map.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Enums = Mapping[str, Iterable[tuple[str, int]]]
_Field = descriptor_pb2.FieldDescriptorProto


def message_classes(messages: Mapping[str, str], enums: Enums) -> Callable[[str], Any]:
    """Return a function that gives the class for the name of a message."""
    # It has no package, whose name would show in the text parser's errors.
    file = descriptor_pb2.FileDescriptorProto(name="model", syntax="proto3")
    for name, values in enums.items():
        enum = file.enum_type.add(name=name)
        for value, number in values:
            enum.value.add(name=value, number=number)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number_text, field, type in map(str.split, fields.split(",")):
            _declare(message, int(number_text), field, type, enums)
    pool: Any = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def _declare(
    message: descriptor_pb2.DescriptorProto, number: int, name: str, type: str, enums: Enums
) -> None:
    field = message.field.add(name=name, number=number, label=_Field.LABEL_OPTIONAL)
    if ">" in type:
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        key, value = type.split(">")
        _declare(entry, 1, "key", key, enums)
        _declare(entry, 2, "value", value, enums)
        type = entry.name + "*"
    if type.endswith("*"):
        field.label = _Field.LABEL_REPEATED
    if type.endswith("!"):
        if not message.oneof_decl:
            message.oneof_decl.add(name="value")
        field.oneof_index = 0
    type = type.rstrip("*!")
    if type.islower():
        field.type = getattr(_Field, f"TYPE_{type.upper()}")
    else:
        field.type = _Field.TYPE_ENUM if type in enums else _Field.TYPE_MESSAGE
        field.type_name = type
