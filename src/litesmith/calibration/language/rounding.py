"""Rounds a language model's matrices to four bits. The results wait on disk to be written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from litesmith import ops
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.progress import tracked
from litesmith.diagnostics.wording import counted
from litesmith.formats.huggingface.pieces import pieces_of
from litesmith.formats.huggingface.reader import LanguageModel
from litesmith.ir import Array, Constant, Value
from litesmith.quantize.four_bits import four_bit_weights
from litesmith.runtimes.evaluating import Evaluation


def rounded(
    source: LanguageModel, matrices: Collection[Constant], texts: Sequence[Array], scratch: Path
) -> dict[Constant, Constant | None]:
    """With texts, each matrix is fitted to the inputs that they give it in the float model."""
    paths = (scratch / f"weights-{number}.npy" for number in count())

    def keep(array: Array) -> Callable[[], Array]:
        np.save(path := next(paths), array)
        return partial(np.load, path)

    found = {}
    if texts:
        for matrix, gram in _grams(source, set(matrices), texts):
            found[matrix] = four_bit_weights(matrix, gram, keep=keep)
    rest = [matrix for matrix in matrices if matrix not in found]
    if texts and rest:
        warn(f"rules changed the weights of {counted(len(rest), 'layer')}, which stay uncalibrated")
    for matrix in tracked(rest, "rounding"):
        found[matrix] = four_bit_weights(matrix, None, keep=keep)
    return found


def _grams(
    source: LanguageModel, matrices: Collection[Constant], texts: Sequence[Array]
) -> Iterator[tuple[Constant, Array]]:
    """Each matrix with the sum of x^T x over its inputs. All texts pass a layer before the next."""
    pieces = pieces_of(source, texts)
    states = pieces.first_inputs(texts)
    graphs = list(pieces.graphs.values())
    for graph in tracked(graphs, "calibrating"):
        dense = (each for each in graph.operations() if isinstance(each.op, ops.FullyConnected))
        inputs = {
            matrix: each.inputs[0]
            for each in dense
            if isinstance(matrix := each.inputs[1], Constant) and matrix in matrices
        }
        grams: dict[Value, Array] = {}
        for index, text in enumerate(texts):
            values = Evaluation(graph, {"x": states[index], **pieces.fixed_inputs})
            for x in set(inputs.values()):
                rows = values[x][0, : len(text)]
                grams[x] = np.add(rows.T @ rows, grams.get(x, 0), out=grams.get(x))
            if graph is not graphs[-1]:
                states[index] = values.output()
        yield from ((matrix, grams[x]) for matrix, x in inputs.items())
