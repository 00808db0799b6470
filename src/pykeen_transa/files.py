"""Writing files so that a crash leaves either the old content or the new."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is complete and on disk."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Make a rename in this folder outlast a power cut, where the system can: Windows and some drives cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_writable(folder: Path) -> None:
    """Make the folder if need be, and raise an `OSError` unless a file can be written in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise OSError(error.errno, f"Cannot write in {folder}: {error.strerror}") from error


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Keep out other threads and processes that lock this path. Unless told to wait, raise `filelock.Timeout`.

    The system frees the lock of a process that dies, and its file is gone after the next use.
    """
    with FileLock(path, blocking=wait):
        try:
            yield
        finally:
            # filelock starts over if it gets a file that was removed. On Windows this fails, and it removes it itself.
            with suppress(OSError):
                path.unlink()
