import cramjam
import google_crc32c
import numpy as np
import pytest
import tensorflow as tf

from litesmith import ConversionError
from litesmith.formats.tensorflow.storage import sorted_table
from litesmith.formats.tensorflow.storage.checkpoint import Checkpoint


def checkpoint(folder, tensors):
    prefix = folder / "variables"
    names, values = list(tensors), list(tensors.values())
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=[""] * len(names), tensors=values
    )
    return Checkpoint(prefix)


def test_every_type_at_any_offset(tmp_path):
    tensors = {
        "a": np.array([True, False, True]),
        "b": np.arange(6, dtype=np.float32).reshape(2, 3),
        "c": np.array([b"", b"text", b"\xff" * 200], object),
        "d": np.int64(-7),
        "e": np.float16([1.5]),
        "f": np.zeros((0, 2), np.float32),
    }
    saved = checkpoint(tmp_path, tensors)
    for key, expected in tensors.items():
        np.testing.assert_array_equal(saved.tensor(key.encode()).array, expected, strict=True)


def test_an_index_of_several_blocks(tmp_path):
    tensors = {f"{i:05}/{'layer' * 20}": np.int32(i) for i in range(4000)}
    saved = checkpoint(tmp_path, tensors)
    assert (tmp_path / "variables.index").stat().st_size > 1 << 18
    assert [saved.tensor(key.encode()).array for key in tensors] == list(range(4000))


def test_part_of_a_tensor(tmp_path):
    whole = np.arange(40, dtype=np.float32).reshape(10, 4)
    part = checkpoint(tmp_path, {"w": whole}).tensor(b"w", "10 4 5,3:-")
    np.testing.assert_array_equal(part.array, whole[5:8])


def test_a_flipped_bit_fails_the_checksum(tmp_path):
    saved = checkpoint(tmp_path, {"w": np.ones(100, np.float32)})
    (data,) = tmp_path.glob("*.data-*")
    data.write_bytes(b"\1" + data.read_bytes()[1:])
    with pytest.raises(ConversionError, match="checksum of 'w'"):
        _ = saved.tensor(b"w").array


def test_a_compressed_block():
    def block(key, value, compress):
        body = bytes([0, len(key), len(value)]) + key + value + bytes(4) + b"\1\0\0\0"
        body = (bytes(cramjam.snappy.compress_raw(body)) if compress else body) + bytes([compress])
        return body + sorted_table.masked(google_crc32c.value(body)).to_bytes(4, "little")

    data = block(b"key", b"v" * 50, True)
    index = block(b"z", bytes([0, len(data) - 5]), False)
    footer = bytes([0, 0, len(data), len(index) - 5]).ljust(40, b"\0") + sorted_table.MAGIC
    assert sorted_table.read_table(data + index + footer) == {b"key": b"v" * 50}
