"""The accuracy of other tools' int8 quantizers: python -m benchmarks.quantizers FOLDER...

A folder holds model.onnx with a batch of 1, calibration.npz with samples along axis 0, and
evaluation.npz with the arrays in:NAME and out:NAME.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import litesmith


def feeds(file: Path, prefix: str = "") -> list[dict[str, np.ndarray]]:
    arrays = {k.removeprefix(prefix): x for k, x in np.load(file).items() if k.startswith(prefix)}
    rows = zip(*arrays.values(), strict=True)
    return [{name: x[None] for name, x in zip(arrays, row, strict=True)} for row in rows]


def by_onnxruntime(folder: Path, scratch: Path) -> list[np.ndarray]:
    """Its static quantizer with the default settings, but for a scale for each channel."""
    import onnxruntime
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        remaining = iter(feeds(folder / "calibration.npz"))

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.remaining, None)

    path = scratch / "model.onnx"
    quantization.quantize_static(folder / "model.onnx", path, Reader(), per_channel=True)
    session = onnxruntime.InferenceSession(path)
    return [session.run(None, feed)[0] for feed in feeds(folder / "evaluation.npz", "in:")]


def by_tensorflow(folder: Path, scratch: Path) -> list[np.ndarray]:
    """The two steps that its converter runs for a representative dataset, on our float file."""
    from ai_edge_litert.interpreter import Interpreter
    from tensorflow.lite.python.convert import mlir_quantize
    from tensorflow.lite.python.optimize.calibrator import Calibrator

    content = litesmith.convert(folder / "model.onnx", scratch / "float.tflite").path.read_bytes()
    calibrated = Calibrator(content).calibrate(lambda: feeds(folder / "calibration.npz"))
    run = Interpreter(model_content=mlir_quantize(calibrated)).get_signature_runner()
    return [y for feed in feeds(folder / "evaluation.npz", "in:") for y in run(**feed).values()]


def figures(actual: np.ndarray, expected: np.ndarray) -> str:
    lengths = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    cosine = np.mean((actual * expected).sum(-1) / lengths)
    decibels = 10 * np.log10(np.square(expected).sum() / np.square(actual - expected).sum())
    agreement = np.mean(actual.argmax(-1) == expected.argmax(-1))
    return f"cosine {cosine:.3f}, {decibels:.1f} dB, same top class in {agreement:.0%}"


def main() -> None:
    context = multiprocessing.get_context("spawn")
    for folder in map(Path, sys.argv[1:]):
        answers = feeds(folder / "evaluation.npz", "out:")
        expected = np.concatenate([y for answer in answers for y in answer.values()])
        for quantizer in (by_onnxruntime, by_tensorflow):
            # In a process of its own, since a file may crash its runtime.
            with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, context) as pool:
                run = pool.submit(quantizer, folder, Path(scratch))
                failure = run.exception()
            outcome = (
                repr(failure)[:200] if failure else figures(np.concatenate(run.result()), expected)
            )
            print(f"{folder.name} {quantizer.__name__}: {outcome}", flush=True)


if __name__ == "__main__":
    main()
