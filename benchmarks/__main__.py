"""Prints the tables of docs/performance.md."""

import argparse
import compileall
from pathlib import Path

import litesmith
from benchmarks import keras_and_jax, language_models, pytorch_models, rivals, scale, stages

TABLES = {
    "tensorflow": rivals.beside_tensorflow,
    "keras-and-jax": keras_and_jax.beside_tensorflow,
    "onnx2tf": rivals.beside_onnx2tf,
    "litert-torch": pytorch_models.beside_litert_torch,
    "llama.cpp": language_models.beside_llama,
    "stages": stages.by_stage,
    "large": scale.large,
    "repetition": scale.repetition,
    "growth": scale.growth,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument(
        "--folder", type=Path, default=Path("build", "bench"), help="keeps the models"
    )
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(Path(litesmith.__file__).parent, quiet=1)  # as an installation would
    for name in options.only:
        print(f"\n## {name}\n")
        for number, row in enumerate(TABLES[name](options.folder.absolute())):
            cells = [
                f"{x:.{1 if x >= 10 else 2}f}" if isinstance(x, float) else str(x) for x in row
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
            if number == 0:
                print("|" + "---|" * len(cells))


main()
