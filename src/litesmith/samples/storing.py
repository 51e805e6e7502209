"""Samples that wait in a temporary file, so that only the one in use takes memory."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, overload

from litesmith.samples.types import Sample
from litesmith.samples.values import is_zero, non_finite


class Record(NamedTuple):
    """Where a sample lies in the file, and what is known of it without loading it."""

    signature: str
    offset: int
    is_zero: bool
    non_finite: str


class Samples(Sequence[Sample]):
    """Holds no arrays, so it is cheap to send to another process."""

    def __init__(self, path: Path, records: Sequence[Record]) -> None:
        self._path = path
        self.records = records

    @property
    def signatures(self) -> list[str]:
        """The key of each sample."""
        return [record.signature for record in self.records]

    def take(self, indices: Iterable[int]) -> Samples:
        return Samples(self._path, [self.records[index] for index in indices])

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Sample]:
        return map(self._load, self.records)

    @overload
    def __getitem__(self, index: int) -> Sample: ...

    @overload
    def __getitem__(self, index: slice) -> Samples: ...

    def __getitem__(self, index: int | slice) -> Sample | Samples:
        if isinstance(index, slice):
            return Samples(self._path, self.records[index])
        return self._load(self.records[index])

    def _load(self, record: Record) -> Sample:
        with self._path.open("rb") as file:
            file.seek(record.offset)
            return Sample(record.signature, pickle.load(file))  # only `store` writes this file


def store(samples: Iterable[Sample], scratch: Path) -> Samples:
    records = []
    with tempfile.NamedTemporaryFile(dir=scratch, suffix=".samples", delete=False) as file:
        for key, feed in samples:
            records.append(Record(key, file.tell(), is_zero(feed), non_finite(feed)))
            pickle.dump(feed, file, pickle.HIGHEST_PROTOCOL)
    return Samples(Path(file.name).resolve(), records)
