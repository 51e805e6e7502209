"""Check `transform` on folders of acceptance cases, with TensorFlow as the judge."""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

import litesmith

TIME_LIMIT = tf.compat.v1.ConfigProto(operation_timeout_in_ms=10_000)  # a broken loop may not end


def load(path):
    graph_def = tf.compat.v1.GraphDef()
    if path.suffix == ".pbtxt":
        return text_format.Parse(path.read_text(), graph_def)
    return graph_def.FromString(path.read_bytes())


def is_close(actual, expected, tolerance):
    actual = np.asarray(actual)
    if actual.shape != expected.shape or expected.dtype.kind not in "fc":
        return np.array_equal(actual, expected)
    scale = max(np.abs(expected[np.isfinite(expected)]).max(initial=0), 1e-3)
    return np.allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=True)


def verdict(case, output):
    given = json.loads((case / "case.json").read_text())
    model = next(path for path in case.iterdir() if path.stem in ("model", "saved_model"))
    if model.is_file():
        litesmith.transform(model, output, passes="none")
        if load(output) != load(model):
            return "changed by --pass none"
    if given.get("stateful"):
        return "stateful"
    result = litesmith.transform(
        model,
        output,
        signature=given.get("signature") if model.is_dir() else None,
        inputs=list(given.get("inputs") or ()) if given.get("outputs") else None,
        outputs=given.get("outputs"),
        shapes=given.get("inputs"),
    )
    with tf.Graph().as_default(), tf.compat.v1.Session(config=TIME_LIMIT) as session:
        tf.import_graph_def(load(output), name="")
        for file in sorted(case.glob("io_*.npz")):
            arrays = {key.partition(":")[::2]: value for key, value in np.load(file).items()}
            feeds = {tensor(result.inputs[n]): x for (side, n), x in arrays.items() if side == "in"}
            for (side, name), expected in arrays.items():
                if side == "out":
                    actual = session.run(tensor(result.outputs[name]), feeds)
                    if not is_close(actual, expected, given.get("tolerance", 5e-4)):
                        return f"wrong at {name}"
    return "ok"


def tensor(name):
    return name if ":" in name else f"{name}:0"


if __name__ == "__main__":
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for file in sorted(
            file for folder in sys.argv[1:] for file in Path(folder).rglob("io_0.npz")
        ):
            try:
                outcome = verdict(file.parent, Path(scratch, "out.pb"))
            except (litesmith.ConversionError, ValueError, tf.errors.OpError) as error:
                outcome = f"failed {error}"
            outcomes[outcome.split()[0]] += 1
            if outcome != "ok":
                print(file.parent.name, outcome[:400], flush=True)
    print(dict(outcomes))
    sys.exit(not outcomes["ok"] or not set(outcomes) <= {"ok", "stateful"})
