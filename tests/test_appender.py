import errno
import io
import random
import threading

import pytest

from litesmith.filesystem import appender
from litesmith.filesystem.appender import Appender


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(appender, "PIECE_BYTES", 10)
    monkeypatch.setattr(appender, "BATCH_BYTES", 25)
    monkeypatch.setattr(appender, "MAX_HELD_BYTES", 80)


class Disk(io.BytesIO):
    def __init__(self, capacity):
        super().__init__()
        self.capacity = capacity

    def writelines(self, pieces):
        if self.tell() + sum(map(len, pieces)) > self.capacity:
            raise OSError(errno.ENOSPC, "No space left on device")
        super().writelines(pieces)


def append_all(file, parts):
    with Appender(file) as appending:
        for part in parts:
            appending.append(memoryview(part))


def test_the_bytes_arrive_in_order():
    numbers = random.Random(0)
    parts = [numbers.randbytes(numbers.randrange(100)) for _ in range(300)]
    file = io.BytesIO()
    append_all(file, parts)
    assert file.getvalue() == b"".join(parts)


@pytest.mark.parametrize("capacity", [0, 30, 60, 90])
def test_a_failed_write_is_raised_whichever_batch_it_is(capacity):
    with pytest.raises(OSError, match="No space"):
        append_all(Disk(capacity), [bytes(30), bytes(30), bytes(30), bytes(1)])


def test_no_thread_outlives_an_interruption():
    def parts():
        yield bytes(30)
        raise KeyboardInterrupt

    file = io.BytesIO()
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        append_all(file, parts())
    assert (threading.active_count(), file.tell()) == (threads, 30)


def test_everything_is_written_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    parts = [b"a" * 30, b"b" * 30, b"c"]
    file = io.BytesIO()
    append_all(file, parts)
    assert file.getvalue() == b"".join(parts)
