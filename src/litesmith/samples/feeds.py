"""The inputs or the answers of many runs, in a temporary file, so that only one takes memory."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import overload

from litesmith.samples.types import Feed


class StoredFeeds(Sequence[Feed]):
    """Holds no arrays, so it is cheap to send to another process, and back."""

    def __init__(self, path: Path, offsets: Sequence[int]) -> None:
        self.path = path
        self._offsets = offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Feed]:
        return map(self._load, self._offsets)

    @overload
    def __getitem__(self, index: int) -> Feed: ...

    @overload
    def __getitem__(self, index: slice) -> StoredFeeds: ...

    def __getitem__(self, index: int | slice) -> Feed | StoredFeeds:
        if isinstance(index, slice):
            return StoredFeeds(self.path, self._offsets[index])
        return self._load(self._offsets[index])

    def _load(self, offset: int) -> Feed:
        with self.path.open("rb") as file:
            file.seek(offset)
            feed: Feed = pickle.load(file)  # only `store_feeds` writes this file
        return feed


def store_feeds(feeds: Iterable[Feed], scratch: Path) -> StoredFeeds:
    """`scratch` must outlive the result."""
    offsets = []
    with tempfile.NamedTemporaryFile(dir=scratch, suffix=".feeds", delete=False) as file:
        for feed in feeds:
            offsets.append(file.tell())
            pickle.dump(feed, file, pickle.HIGHEST_PROTOCOL)
    return StoredFeeds(Path(file.name).resolve(), offsets)


def kept_like(feeds: Sequence[Feed], runs: Iterable[Feed]) -> Sequence[Feed]:
    """Collect the runs: in a file beside the feeds if those are stored, and otherwise in a list."""
    return store_feeds(runs, feeds.path.parent) if isinstance(feeds, StoredFeeds) else list(runs)
