"""Temporary folders that say so when they are full."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from litesmith.diagnostics.errors import ConversionError, MismatchError, UsageError
from litesmith.diagnostics.stages import full_temporary_folder

FULL_BYTES = 1 << 16  # with less free space than this, a disk counts as full


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Frameworks and other processes fail on a full disk in many ways, so the disk is asked."""
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        try:
            yield Path(folder)
        except (MismatchError, UsageError):
            raise
        except Exception as error:
            if shutil.disk_usage(folder).free < FULL_BYTES:
                raise ConversionError([full_temporary_folder()]) from error
            raise
