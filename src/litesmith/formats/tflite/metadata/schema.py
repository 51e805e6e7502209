"""The metadata's schema, as tables that checking, writing and reading all follow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

Table: TypeAlias = dict[str, Any]

IDENTIFIER = b"M001"
ROOT = "ModelMetadata"
NO_MEMBER = "NONE"  # of a union
FIRST_VERSION = "1.0.0"
NEWEST_VERSION = "1.5.0"

SCALARS = {"ubyte": "B", "int": "i", "uint": "I", "float": "f"}  # with their codes in `struct`

# A name's position is its number, which takes one byte. A union's members are tables.
ENUMS = {
    "AssociatedFileType": """UNKNOWN DESCRIPTIONS TENSOR_AXIS_LABELS TENSOR_VALUE_LABELS
        TENSOR_AXIS_SCORE_CALIBRATION VOCABULARY SCANN_INDEX_FILE""".split(),
    "ColorSpaceType": "UNKNOWN RGB GRAYSCALE".split(),
    "BoundingBoxType": "UNKNOWN BOUNDARIES UPPER_LEFT CENTER".split(),
    "CoordinateType": "RATIO PIXEL".split(),
    "ScoreTransformationType": "IDENTITY LOG INVERSE_LOGISTIC".split(),
    "ContentProperties": """NONE FeatureProperties ImageProperties BoundingBoxProperties
        AudioProperties""".split(),
    "ProcessUnitOptions": """NONE NormalizationOptions ScoreCalibrationOptions
        ScoreThresholdingOptions BertTokenizerOptions SentencePieceTokenizerOptions
        RegexTokenizerOptions""".split(),
}

# The type of a union's value. The field of the same name with `_type` says which member it is.
UNION = "union"
_FILES = "AssociatedFile[]"

# A field's position is its slot. Every default is zero.
_TABLES: dict[str, dict[str, str]] = {
    ROOT: {
        "name": "string",
        "description": "string",
        "version": "string",
        "subgraph_metadata": "SubGraphMetadata[]",
        "author": "string",
        "license": "string",
        "associated_files": _FILES,
        "min_parser_version": "string",
    },
    "SubGraphMetadata": {
        "name": "string",
        "description": "string",
        "input_tensor_metadata": "TensorMetadata[]",
        "output_tensor_metadata": "TensorMetadata[]",
        "associated_files": _FILES,
        "input_process_units": "ProcessUnit[]",
        "output_process_units": "ProcessUnit[]",
        "input_tensor_groups": "TensorGroup[]",
        "output_tensor_groups": "TensorGroup[]",
        "custom_metadata": "CustomMetadata[]",
    },
    "TensorMetadata": {
        "name": "string",
        "description": "string",
        "dimension_names": "string[]",
        "content": "Content",
        "process_units": "ProcessUnit[]",
        "stats": "Stats",
        "associated_files": _FILES,
    },
    "AssociatedFile": {
        "name": "string",
        "description": "string",
        "type": "AssociatedFileType",
        "locale": "string",
        "version": "string",
    },
    "TensorGroup": {"name": "string", "tensor_names": "string[]"},
    "CustomMetadata": {"name": "string", "data": "ubyte[]"},
    "Stats": {"max": "float[]", "min": "float[]"},
    "Content": {
        "content_properties_type": "ContentProperties",
        "content_properties": UNION,
        "range": "ValueRange",
    },
    "ValueRange": {"min": "int", "max": "int"},
    "FeatureProperties": {},
    "ImageProperties": {"color_space": "ColorSpaceType", "default_size": "ImageSize"},
    "ImageSize": {"width": "uint", "height": "uint"},
    "BoundingBoxProperties": {
        "index": "uint[]",
        "type": "BoundingBoxType",
        "coordinate_type": "CoordinateType",
    },
    "AudioProperties": {"sample_rate": "uint", "channels": "uint"},
    "ProcessUnit": {"options_type": "ProcessUnitOptions", "options": UNION},
    "NormalizationOptions": {"mean": "float[]", "std": "float[]"},
    "ScoreCalibrationOptions": {
        "score_transformation": "ScoreTransformationType",
        "default_score": "float",
    },
    "ScoreThresholdingOptions": {"global_score_threshold": "float"},
    "BertTokenizerOptions": {"vocab_file": _FILES},
    "SentencePieceTokenizerOptions": {"sentencePiece_model": _FILES, "vocab_file": _FILES},
    "RegexTokenizerOptions": {"delim_regex_pattern": "string", "vocab_file": _FILES},
}

# The fields, and the values of enums, that came after the first version.
_ADDED_IN = {
    ("AssociatedFileType", "VOCABULARY"): "1.0.1",
    ("ProcessUnitOptions", "BertTokenizerOptions"): "1.1.0",
    ("ProcessUnitOptions", "SentencePieceTokenizerOptions"): "1.1.0",
    ("SubGraphMetadata", "input_process_units"): "1.1.0",
    ("SubGraphMetadata", "output_process_units"): "1.1.0",
    ("SubGraphMetadata", "input_tensor_groups"): "1.2.0",
    ("SubGraphMetadata", "output_tensor_groups"): "1.2.0",
    ("ProcessUnitOptions", "RegexTokenizerOptions"): "1.2.1",
    ("ContentProperties", "AudioProperties"): "1.3.0",
    ("AssociatedFileType", "SCANN_INDEX_FILE"): "1.4.0",
    ("AssociatedFile", "version"): "1.4.1",
    ("SubGraphMetadata", "custom_metadata"): NEWEST_VERSION,
}


class Field(NamedTuple):
    slot: int
    name: str
    declared: str  # the type of the field, or of its elements
    is_vector: bool

    def type_in(self, table: Table) -> str:
        """The type, which for a union is the member that this table names."""
        if self.declared != UNION:
            return self.declared
        return str(table.get(f"{self.name}_type", NO_MEMBER))


FIELDS = {
    kind: {
        name: Field(slot, name, type.removesuffix("[]"), type.endswith("[]"))
        for slot, (name, type) in enumerate(fields.items())
    }
    for kind, fields in _TABLES.items()
}


def tables_in(table: Table, kind: str = ROOT) -> Iterator[tuple[str, Table]]:
    """This table and all those inside it, each after its kind."""
    yield kind, table
    for name, value in table.items():
        field = FIELDS[kind][name]
        if value is not None and field.type_in(table) in FIELDS:
            for inner in value if field.is_vector else [value]:
                yield from tables_in(inner, field.type_in(table))


def tables_of(kind: str, document: Table) -> list[Table]:
    return [table for each, table in tables_in(document) if each == kind]


def min_parser_version(document: Table) -> str:
    """The oldest version of the schema that has everything in the document."""
    versions = [FIRST_VERSION]
    for kind, table in tables_in(document):
        for name, value in table.items():
            type = FIELDS[kind][name].declared
            versions.append(_ADDED_IN.get((kind, name), FIRST_VERSION))
            if type in ENUMS:
                versions.append(_ADDED_IN.get((type, value), FIRST_VERSION))
    return max(versions, key=version_numbers)


def version_numbers(version: str) -> list[int]:
    return [int(part[:9]) for part in version.split(".") if part.isdecimal()]
