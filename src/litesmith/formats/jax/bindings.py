"""jaxlib's MLIR objects as Python's: modules, types and attributes."""

from __future__ import annotations

import re
from functools import lru_cache, partial
from importlib import import_module
from io import BytesIO
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _chlo, _mlirHlo, _sdy, _stablehlo

from litesmith.formats.jax.artifact import BYTECODE
from litesmith.formats.jax.module import ValueType, has_stand_in, held_as, unparsable
from litesmith.formats.named_graph import DeclaredType
from litesmith.ir import Array, Constant, DType, Type, constant

MAX_REASON = 200  # characters

_DTYPES = {"i1": "bool"} | {f"f{bits}": f"float{bits}" for bits in (16, 32, 64)}
_DTYPES |= {f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}
_DTYPES |= {f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)}
_DTYPES |= {f"complex<f{bits}>": f"complex{2 * bits}" for bits in (32, 64)}
# Those that NumPy lacks, by their names in ml_dtypes.
_EXTRA_DTYPES = {"bf16": "bfloat16", "i4": "int4", "ui4": "uint4"}
_EXTRA_DTYPES |= {"f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2"}
# The attributes that are records. Their properties are their fields.
_RECORDS = {
    "dot": _stablehlo.DotDimensionNumbers,
    "conv": _stablehlo.ConvDimensionNumbers,
    "gather": _stablehlo.GatherDimensionNumbers,
    "scatter": _stablehlo.ScatterDimensionNumbers,
}


def parsed(source: bytes | str) -> Any:
    context = _context()
    reasons: list[str] = []

    def note(diagnostic: Any) -> bool:
        reasons.append(str(diagnostic.message))
        return True  # so MLIR prints nothing

    with context.attach_diagnostic_handler(note):
        try:
            if isinstance(source, bytes) and source.startswith(BYTECODE):
                return _stablehlo.deserialize_portable_artifact(context, source)
            module = ir.Module.parse(source, context)
            if isinstance(source, str) and "vhlo.func" in source:
                return _stablehlo.deserialize_portable_artifact(context, _bytecode_of(module))
            return module
        except (ir.MLIRError, ValueError) as error:
            reason = " ".join((reasons[0] if reasons else str(error)).split())[:MAX_REASON]
            raise unparsable(reason) from error


def portable(source: bytes | str) -> bytes:
    """Return the module in the form that `jax.export` keeps."""
    module = parsed(source)
    version = _stablehlo.get_current_version()
    return bytes(_stablehlo.serialize_portable_artifact(module, version, True))


def _bytecode_of(module: Any) -> bytes:
    buffer = BytesIO()
    module.operation.write_bytecode(buffer)
    return buffer.getvalue()


def _context() -> Any:
    registry = ir.DialectRegistry()
    try:
        extension = import_module("jaxlib.mlir._mlir_libs._jax_mlir_ext")
    except ModuleNotFoundError:  # as in jaxlib 0.6.2
        extension = import_module("jaxlib.mlir._mlir_libs.register_jax_dialects")
    extension.register_dialects(registry)
    context = ir.Context()
    context.enable_multithreading(False)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    for dialect in _stablehlo, _chlo, _sdy:
        dialect.register_dialect(context)
    _mlirHlo.register_mhlo_dialect(context)
    return context


def type_of(type: Any) -> ValueType:
    return _type_from_text(str(type))


@lru_cache(maxsize=4096)
def _type_from_text(text: str) -> ValueType:
    found = re.fullmatch(r"tensor<((?:(?:\d+|\?)x)*)([\w<>]+)>", text)
    if not found or (dtype := _dtype_from_text(found[2])) is None:
        return text
    sizes = [None if size == "?" else int(size) for size in found[1].split("x")[:-1]]
    return DeclaredType(dtype, tuple(sizes))


def _dtype_from_text(text: str) -> DType | None:
    if text in _EXTRA_DTYPES:
        dtype: DType = np.dtype(getattr(import_module("ml_dtypes"), _EXTRA_DTYPES[text]))
        return dtype
    return np.dtype(_DTYPES[text]) if text in _DTYPES else None


def attributes_of(operation: Any) -> dict[str, Any]:
    if operation.name == "stablehlo.constant" and "complex<" in str(operation.result.type):
        return {"value": _complex_constant(operation)}
    attributes: dict[str, Any] = {}
    for index in range(len(operation.attributes)):  # iterating differs between releases
        named = operation.attributes[index]
        name, attribute = named.name, named.attr
        if name.endswith("dimension_numbers"):
            attributes |= _fields(attribute)
        else:
            attributes[name] = _plain(attribute)
    return attributes


def _fields(attribute: Any) -> dict[str, Any]:
    kind = re.match(r"#stablehlo\.(\w+)<", str(attribute))
    record = _RECORDS.get(kind[1]) if kind else None
    if record is None:
        return {"dimension_numbers": str(attribute)}
    names = [name for name, member in vars(record).items() if isinstance(member, property)]
    return {name: getattr(record(attribute), name) for name in names}


def _plain(attribute: Any) -> Any:
    match attribute:
        case ir.BoolAttr() | ir.IntegerAttr() | ir.FloatAttr() | ir.FlatSymbolRefAttr():
            return attribute.value
        case ir.StringAttr():
            return attribute.value_bytes.decode(errors="replace")
        case ir.DenseI64ArrayAttr() | ir.DenseBoolArrayAttr():
            return list(attribute)
        case ir.ArrayAttr():
            return [_plain(each) for each in attribute]
        case ir.DictAttr():
            return {each.name: _plain(each.attr) for each in attribute}
        case ir.DenseElementsAttr():
            return _constant(attribute)
    text = str(attribute)
    choice = re.fullmatch(r"#\w+<\w+ (\w+)>", text)
    return choice[1] if choice else text[:MAX_REASON]


def _constant(attribute: Any) -> Constant | str:
    """A tensor whose elements are all equal becomes a scalar."""
    type = type_of(attribute.type)
    if isinstance(type, str):
        return type
    shape = () if attribute.is_splat else tuple(attribute.type.shape)
    dtype = held_as(type.dtype)
    elements = partial(_elements, attribute, type.dtype, shape)
    return Constant(Type(dtype, shape), lambda: elements().astype(dtype, copy=False))


def _complex_constant(operation: Any) -> Constant | str:
    """The bindings fail on such an attribute, so the whole operation is printed."""
    type = type_of(operation.result.type)
    text = operation.get_asm(use_local_scope=True, assume_verified=True, print_generic_op_form=True)
    if isinstance(type, str) or "value = dense<" not in text:
        return str(type)
    start = text.index("value = dense<") + len("value = ")
    elements = _elements_from_text(text[start : text.index("tensor<", start)], type.dtype)
    return constant(elements.reshape(() if elements.size == 1 else operation.result.type.shape))


def _elements(attribute: Any, dtype: DType, shape: tuple[int, ...]) -> Array:
    if 0 in shape:
        return np.zeros(shape, dtype)
    if dtype.kind in "fiub" and not has_stand_in(dtype):
        array = np.asarray(attribute)
        return np.array(array.flat[0], dtype) if not shape else np.array(array, dtype)
    return _elements_from_text(str(attribute), dtype).reshape(shape)


def _elements_from_text(text: str, dtype: DType) -> Array:
    """The bindings give no buffer of the types that NumPy lacks, so MLIR prints them."""
    listed = text[len("dense<") : text.rindex("> : ")]
    if listed.startswith('"0x'):
        return np.frombuffer(bytes.fromhex(listed[3:-1]), dtype)
    part = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    numbers = [
        np.array(int(word, 16), f"u{part.itemsize}").view(part) if "x" in word else float(word)
        for word in re.findall(r"[^\s,()\[\]]+", listed)
    ]
    return np.array(numbers, part).view(dtype)
