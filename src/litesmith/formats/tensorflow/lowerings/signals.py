"""Complex numbers and Fourier transforms."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import Value
from litesmith.nn import complex_numbers, fourier
from litesmith.nn.complex_numbers import Parts, pack, parts
from litesmith.ops.operands import integers

lower_directly(
    {
        "Complex": lambda real, imag: pack(Parts(real, imag)),
        "Conj": complex_numbers.conjugate,
        "Angle": lambda z: complex_numbers.angle(parts(z)),
    }
)


@lowers("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D")
def fft(z: Value, *, node: Node) -> Value:
    return pack(fourier.fft(parts(z), _axis_count(node), inverse=node.op.startswith("I")))


@lowers("RFFT", "RFFT2D", "RFFT3D")
def rfft(x: Value, lengths: Value, *, node: Node) -> Value:
    require(node.output_dtype(0) == ops.COMPLEX64, "only complex64 is supported")
    return pack(fourier.rfft(x, _lengths(node, lengths)))


@lowers("IRFFT", "IRFFT2D", "IRFFT3D")
def irfft(z: Value, lengths: Value, *, node: Node) -> Value:
    return ops.cast(fourier.irfft(parts(z), _lengths(node, lengths)), node.output_dtype(0))


def _axis_count(node: Node) -> int:
    return int(node.op[-2]) if node.op.endswith("D") else 1


def _lengths(node: Node, lengths: Value) -> list[int]:
    numbers = integers(lengths, "fft_length")
    require(len(numbers) == _axis_count(node), "fft_length must have one number for each axis")
    return numbers
