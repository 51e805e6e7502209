"""Complex numbers and Fourier transforms."""

import numpy as np
import tensorflow as tf
from support.tensorflow_graphs import Fixed, case, cases, check, data, op


def z(*shape, seed=0):
    return data(*shape, dtype="complex64", seed=seed)


def masked_round_trip(signal):
    spectrum = tf.signal.stft(signal, 12, 4, pad_end=True)
    mask = tf.cast(tf.sigmoid(tf.abs(spectrum)), tf.complex64)
    window = tf.signal.inverse_stft_window_fn(4)
    return tf.signal.inverse_stft(spectrum * mask, 12, 4, window_fn=window)


Z, W = z(2, 3), z(3, seed=1)
WIDE = np.complex64([1e30 + 2e30j, 1e-30 - 3e-30j, -4, complex(-4, -0.0), 1j])
BATCH = {"dynamic": (0,), "floor": 10}

CASES = [
    op("Complex", data(2, 3), data(3)),
    *(op(name, Z) for name in "Conj Angle Neg Square Exp Log Sqrt Sign Reciprocal".split()),
    *(op(name, WIDE, floor=0, dynamic=()) for name in ("Sqrt", "Sign", "Reciprocal")),
    *(op(name, Z, W) for name in "AddV2 Sub RealDiv DivNoNan SquaredDifference".split()),
    *(op(name, Z, Z[0].real + 1j * Z[:1].imag) for name in ("Equal", "NotEqual")),
    *(op(name, Z, axis=1) for name in ("Sum", "Mean", "Cumsum")),
    op("EuclideanNorm", Z, axis=1),
    op("Cumprod", Z, axis=1, dynamic=(0,)),
    op("BatchMatMulV2", z(2, 3, 2), z(4, 3), adj_x=True, adj_y=True),
    case("matmul-by-constant", lambda x: x @ z(3, 4) * (2 + 1j) + 1j, Z, dynamic=(0,)),
    op("ConjugateTranspose", Z, perm=[1, 0]),
    op("PadV2", Z, paddings=[[1, 0], [0, 2]], constant_values=np.complex64(1 + 2j)),
    op("SelectV2", Z.real > 0, Z, W),
    case("moves", lambda x: tf.gather(tf.concat([x, x[::-1]], 0), [2, 0], axis=1), Z),
    case("parts", lambda x: tf.unstack(tf.stack([x, tf.zeros_like(x)], 1), axis=1), Z),
    *(op(name, z(2, n), **BATCH) for name in ("FFT", "IFFT") for n in (1, 2, 7, 16)),
    op("FFT", z(1, 600), dynamic=(0,), floor=100),
    *(op(name, z(2, 3, 4), **BATCH) for name in ("FFT2D", "IFFT2D")),
    *(op(name, z(2, 2, 3, 4), **BATCH) for name in ("FFT3D", "IFFT3D")),
    *(op("RFFT", data(2, 16), fft_length=[n], floor=10) for n in (1, 4, 9, 10, 16)),
    *(op("IRFFT", z(2, 9), fft_length=[n]) for n in (1, 2, 9, 10, 16)),
    op("RFFT", data(515), fft_length=[515], floor=100),
    case("rfft-padded", lambda x: tf.signal.rfft(x, [8]), data(2, 5), floor=10),
    op("RFFT2D", data(2, 5, 8), fft_length=[3, 8], floor=10),
    op("IRFFT2D", z(2, 4, 4), fft_length=[4, 6]),
    op("RFFT3D", data(2, 3, 4), fft_length=[2, 3, 4], floor=10),
    op("IRFFT3D", z(2, 3, 3), fft_length=[2, 3, 4]),
    *(
        op(
            "AudioSpectrogram",
            data(70, 2),
            window_size=size,
            stride=7,
            magnitude_squared=is_squared,
            floor=100,
        )
        for size, is_squared in [(16, True), (21, False)]
    ),
    op("Mfcc", data(2, 3, 257, low=0), sample_rate=16000, tolerance=2e-4),
    op(
        "Mfcc",
        data(1, 2, 129, low=0),
        Fixed(np.int32(22050)),
        lower_frequency_limit=0,
        upper_frequency_limit=7600,
        filterbank_channel_count=12,
        dct_coefficient_count=10,
        tolerance=2e-4,
    ),
    case("stft", lambda x: tf.signal.stft(x, 10, 3, 10), data(2, 31), floor=10),
    case("stft-and-back", masked_round_trip, data(2, 31)),
]


@cases(CASES)
def test_agrees_with_tensorflow(case, tmp_path):
    check(case, tmp_path)
