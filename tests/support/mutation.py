"""Seeded damage to small models. Run as a script with a count, for more than the tests' sample."""

import random
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import google_crc32c
import numpy as np
import tensorflow as tf
from google.protobuf import text_format

import litesmith
from litesmith.formats.tensorflow.lowerings import LOWERINGS
from litesmith.formats.tensorflow.storage import schema, sorted_table

EXAMPLE = Path(__file__).parents[2] / "examples" / "figures_model"
NUMBERS = (-(1 << 62), -(1 << 31), -3, -2, -1, 0, 1, 2, 3, 5, 64, 1 << 20, (1 << 31) - 1, 1 << 40)


def varied_graph():
    def compute(x, ids):
        ones = np.ones((2, 2, 3, 3), np.float32)
        y = tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), ones, 1, "VALID", dilations=2)
        y = tf.nn.max_pool2d(tf.nn.conv2d_transpose(y, ones, tf.shape(x), 1, "SAME"), 2, 2, "SAME")
        a, b = tf.split(tf.transpose(tf.image.resize(y, [4, 4]), [0, 3, 1, 2]), 2, -1)
        z = tf.reshape(tf.einsum("nchw,ncvw->nhv", a, b)[:, ::-1, 1:, None], [-1, 12])
        z = tf.concat([tf.gather(z, ids, axis=1), tf.one_hot(ids, 2)[:1] + z[:, :2]], 1)
        z = tf.tile(tf.stack(tf.unstack(z, axis=1)), [1, 2]) * tf.cast(
            tf.range(2 * tf.shape(x)[0]), tf.float32
        )
        return tf.math.top_k(tf.cumsum(z), 2)[1], tf.reduce_mean(tf.linalg.band_part(z, 1, 0), 0)

    specs = tf.TensorSpec([None, 4, 4, 3]), tf.TensorSpec([2], tf.int32)
    graph = tf.function(compute, autograph=False).get_concrete_function(*specs).graph
    return graph.as_graph_def().SerializeToString()


def damaged_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        length = rng.choice([1, 1, 1, 1, 1, 1, 0, 8])
        data[at : at + length] = rng.randbytes(1)
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


def damage_node(nodes, rng):
    """Leaves the file readable, so that the damage reaches the lowerings."""
    node = rng.choice(nodes)
    attribute = node.attr[rng.choice(sorted(node.attr))] if node.attr else schema.AttrValue()
    match rng.randrange(6), attribute.WhichOneof("value"):
        case 0, _:
            node.op = rng.choice(sorted(LOWERINGS))
        case 1, _ if node.input:
            other = rng.choice([text for each in nodes for text in each.input])
            node.input[rng.randrange(len(node.input))] = other
        case 2, _ if rng.random() < 0.3:
            node.ClearField(rng.choice(["input", "attr"]))
        case _, "tensor" if rng.random() < 0.7:
            attribute.tensor.ClearField("tensor_content")
            attribute.tensor.int_val[:] = rng.choices(NUMBERS[1:-1], k=rng.randint(1, 2))
        case _, "tensor":
            attribute.tensor.dtype = rng.randrange(24)
            attribute.tensor.tensor_shape.dim.add(size=rng.choice(NUMBERS))
        case _, "list" if attribute.list.i:
            attribute.list.i[rng.randrange(len(attribute.list.i))] = rng.choice(NUMBERS)
        case _, "shape" if attribute.shape.dim:
            rng.choice(attribute.shape.dim).size = rng.choice(NUMBERS)
        case _, "type":
            attribute.type = rng.randrange(24)
        case _:
            attribute.i = rng.choice(NUMBERS)


def damaged_index(data, rng):
    """With the first block's checksum mended, so that the damage gets past it."""
    offset, *_ = sorted_table.read_varints(data, len(data) - sorted_table.FOOTER_SIZE, 1)
    block = bytearray(data[: offset - 4])
    block[rng.randrange(len(block))] = rng.randrange(256)
    return (
        block
        + sorted_table.masked(google_crc32c.value(bytes(block))).to_bytes(4, "little")
        + data[offset:]
    )


def mutant(folder, graph, seed):
    rng = random.Random(seed)
    kind = (
        "graph bytes",
        "graph node",
        "graph node",
        "text",
        "model bytes",
        "model node",
        "index",
    )[seed % 7]
    if kind.startswith("graph") or kind == "text":
        message = schema.GraphDef.FromString(graph)
        if kind == "graph node":
            damage_node(message.node, rng)
        data = (
            text_format.MessageToBytes(message)
            if kind == "text"
            else message.SerializeToString(deterministic=True)
        )
        path = folder / ("model.pbtxt" if kind == "text" else "model.pb")
        path.write_bytes(data if kind == "graph node" else damaged_bytes(data, rng))
        return path
    model = shutil.copytree(EXAMPLE, folder / "model", dirs_exist_ok=True)
    file = model / ("variables/variables.index" if kind == "index" else "saved_model.pb")
    if kind == "model node":
        message = schema.SavedModel.FromString(file.read_bytes())
        graph_def = message.meta_graphs[0].graph_def
        damage_node(
            rng.choice([graph_def.node, *(f.node_def for f in graph_def.library.function)]), rng
        )
        file.write_bytes(message.SerializeToString())
    else:
        damage = damaged_index if kind == "index" and rng.random() < 0.8 else damaged_bytes
        file.write_bytes(damage(file.read_bytes(), rng))
    return model


def outcomes(seeds):
    """For each seed: "converted", "refused", or the message of an internal error."""
    graph, results = varied_graph(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in seeds:
            try:
                litesmith.convert(mutant(Path(scratch), graph, seed), Path(scratch, "out.tflite"))
                results[seed] = "converted"
            except litesmith.ConversionError as error:
                is_clean = "internal error" not in str(error) and "enough memory" not in str(error)
                results[seed] = "refused" if is_clean else str(error)
    return results


if __name__ == "__main__":
    results = outcomes(range(int(sys.argv[1])))
    faults = {seed: text for seed, text in results.items() if text not in ("converted", "refused")}
    print(*(f"seed {seed}: {text}" for seed, text in faults.items()), sep="\n")
    print(Counter("fault" if seed in faults else text for seed, text in results.items()))
    sys.exit(bool(faults))
