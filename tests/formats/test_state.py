"""Variables that signatures write, and lookup tables."""

import numpy as np
import pytest
import tensorflow as tf
from support import litert
from support.saved_models import assert_same_calls, converted, saved_functions
from support.tensorflow_graphs import data

import litesmith

X, COUNT = tf.TensorSpec([3], name="x"), tf.TensorSpec([], tf.int32, "n")


def test_signatures_share_a_variable_and_effects_keep_their_order(tmp_path):
    total, gain = tf.Variable([1.0, 2, 3]), tf.Variable(2.0)

    def add(x):
        before = total + 0
        total.assign_add(x * gain)
        return {"before": before, "after": total.assign(total * 0.5)}

    def reset(x):
        total.assign(x)
        return x

    signatures = {"add": (add, X), "reset": (reset, X), "peek": (lambda x: total - x, X)}
    folder = saved_functions(tmp_path / "m", total, gain, **signatures)
    model = converted(folder)
    keys = ["peek", "add", "add", "peek", "reset", "peek", "add"]
    assert_same_calls(folder, model, [(k, {"x": data(3, seed=i)}) for i, k in enumerate(keys)])
    assert "READ_VARIABLE" not in litert.operators(converted(folder, signatures="peek"))


def test_writes_in_loops_and_branches(tmp_path):
    calls, cache = tf.Variable(0), tf.Variable(tf.zeros([4, 3]))

    def remember(x, n):
        for i in tf.range(n):
            if i % 2 == 0:
                cache.scatter_nd_update([[calls % 4]], [x])
                calls.assign_add(1)
            x = x + tf.reduce_sum(cache, 0)
        return x, calls + 0

    folder = saved_functions(tmp_path / "m", calls, cache, serving_default=(remember, X, COUNT))
    feeds = [{"x": data(3, seed=n), "n": np.array(n, np.int32)} for n in (3, 0, 1, 6)]
    assert_same_calls(folder, converted(folder), [("serving_default", each) for each in feeds])


@pytest.mark.parametrize("kind", ["update", "add", "sub", "mul", "max", "min"])
def test_scatters_into_a_variable(kind, tmp_path):
    table = tf.Variable(data(5))

    def write(x):
        return getattr(table, f"scatter_{kind}")(tf.IndexedSlices(x, [4, 0, 2])) + 0

    folder = saved_functions(tmp_path / "m", table, f=(write, X))
    assert_same_calls(folder, converted(folder), [("f", {"x": data(3, seed=i)}) for i in (0, 1)])


@pytest.mark.parametrize("kind", ["Update", "Add", "Sub"])
def test_a_scatter_into_a_variable_can_ignore_bad_indices(kind, tmp_path):
    table = tf.Variable(data(2, 3))

    def write(x):
        scatter = getattr(tf.raw_ops, f"ResourceScatterNd{kind}")
        indices = [[0, 3], [1, 1], [2, 0]]
        scatter(ref=table.handle, indices=indices, updates=x, bad_indices_policy="IGNORE")
        return table + 0

    folder = saved_functions(tmp_path / "m", table, f=(write, X))
    assert_same_calls(folder, converted(folder), [("f", {"x": data(3)})])


def test_a_variable_that_grows_is_refused(tmp_path):
    seen = tf.Variable([1.0], shape=[None])
    grow = lambda x: seen.assign(tf.concat([seen, x], 0)) + 0  # noqa: E731
    with pytest.raises(litesmith.ConversionError, match="variables keep their shape"):
        converted(saved_functions(tmp_path / "m", seen, f=(grow, X)))


WORDS = np.array([b"ant", b"bee", b"cow"], object)
NUMBERS = np.int64([70, -3, 12])


@pytest.mark.parametrize(
    ("keys", "values", "default", "wanted"),
    [
        (WORDS, NUMBERS, -1, np.array([[b"cow", b"dog"], [b"", b"ant"]])),
        (NUMBERS, WORDS, "?", np.int64([[12, 13], [-3, 2**62]])),
        (NUMBERS, data(3), 0.5, np.int64([[70, -4], [12, 12]])),
    ],
)
def test_lookup_tables(keys, values, default, wanted, tmp_path):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)
    spec = tf.TensorSpec([None, 2], table.key_dtype, "x")
    folder = saved_functions(tmp_path / "m", table, f=(lambda x: (table[x], table.size()), spec))
    assert_same_calls(folder, converted(folder), [("f", {"x": wanted}), ("f", {"x": wanted[:1]})])


def test_a_table_from_a_vocabulary_file(tmp_path):
    (words := tmp_path / "words.txt").write_bytes(b"ant\r\nbee\r\ncow\r\n")
    lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
    table, spec = tf.lookup.StaticHashTable(lines, -1), tf.TensorSpec([None], tf.string, "x")
    folder = saved_functions(tmp_path / "m", table, f=(lambda x: table[x], spec))
    assert_same_calls(folder, converted(folder), [("f", {"x": np.array([b"cow", b"elk"])})])


@pytest.mark.parametrize(
    "part",
    [
        lambda v, n: v[n],
        lambda v, n: v[None, n - 4, :],
        lambda v, n: v[n:, 1:],
        lambda v, n: v[n::-2],
    ],
)
def test_a_write_to_a_slice(part, tmp_path):
    cache = tf.Variable(data(4, 3))

    def write(x, n):
        return part(cache, n).assign(part(cache, n) * 0.5 + x[0]) + 0

    folder = saved_functions(tmp_path / "m", cache, f=(write, X, COUNT))
    calls = [("f", {"x": data(3), "n": np.array(n, np.int32)}) for n in (1, 3, 0)]
    assert_same_calls(folder, converted(folder), calls)


def test_a_reference_variable_is_read_after_its_write(tmp_path, out):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        total = tf.compat.v1.Variable([1.0, 2], use_resource=False)
        x = tf.compat.v1.placeholder(tf.float32, [2])
        with tf.control_dependencies([tf.compat.v1.assign_add(total, x)]):
            y = tf.identity(total)
        session.run(total.initializer)
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x}, {"y": y})
    litesmith.convert(tmp_path / "m", out)
    run = litert.runner(out)
    assert [run(x=np.float32([10, 20]))["y"].tolist() for _ in "12"] == [[11, 22], [21, 42]]
