"""The bytes of a file or of standard input, unpacked."""

import os
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import IO

from xopen import xopen

from .limits import check_size

STANDARD_INPUT = "-"
_BLOCK = 2**20


@dataclass(frozen=True)
class Source:
    """Content that can be read any number of times, one pass after another."""

    #: The file's name, or that of the one file in a zip archive.
    name: str
    file: IO[bytes]
    is_zipped: bool = False
    is_workbook: bool = False

    @property
    def is_packed(self) -> bool:
        self.file.seek(0)
        return self.is_zipped or xopen(self.file, "rb", threads=0) is not self.file  # type: ignore[call-overload]

    def blocks(self) -> Iterator[bytes]:
        """Yield the unpacked bytes."""
        try:
            self.file.seek(0)
            stream = xopen(self.file, "rb", threads=0)  # type: ignore[call-overload]
            yield from iter(partial(stream.read, _BLOCK), b"")
        except MemoryError:
            raise
        except Exception as error:  # Each of the libraries behind xopen has error classes of its own.
            raise ValueError(f"its data are damaged or cut short: {error}") from None

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """Give the content as a file, for a format that jumps about in it."""
        with ExitStack() as stack:
            file = stack.enter_context(_spooled(self.blocks())) if self.is_packed else self.file
            file.seek(0)
            yield file


@contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Open a file, a pipe, or standard input."""
    name = os.fspath(path)
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if name == STANDARD_INPUT else stack.enter_context(open(name, "rb"))
        if name == STANDARD_INPUT or not file.seekable():
            file = stack.enter_context(_spooled(iter(partial(file.read, _BLOCK), b"")))
        check_size(os.fstat(file.fileno()).st_size)
        # xopen trusts a name over the content, and names are often wrong.
        file = stack.enter_context(open(file.fileno(), "rb", closefd=False))
        file.seek(0)
        yield _open_zip(name, file, stack) if file.read(4) == b"PK\x03\x04" else Source(name, file)


@contextmanager
def _spooled(blocks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(block)
            check_size(file.tell())
        file.flush()
        yield file


def _open_zip(name: str, file: IO[bytes], stack: ExitStack) -> Source:
    try:
        archive = stack.enter_context(zipfile.ZipFile(file))
        check_size(sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" in archive.namelist():
            return Source(name, file, is_workbook=True)
        if "content.xml" in archive.namelist():
            raise ValueError("it is an OpenDocument file. Save it as xlsx or CSV")
        # macOS adds hidden files to each archive that it makes.
        members = [path for path in archive.namelist() if not path.endswith("/") and not _is_hidden(path)]
        if len(members) != 1:
            raise ValueError(f"it is an archive of {len(members)} files, {members[:5]}. Unpack the one that you want")
        member = stack.enter_context(archive.open(members[0]))
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise ValueError(f"it is a zip archive that does not open: {error}") from None
    member.name = ""  # type: ignore[misc]
    return Source(members[0], member, is_zipped=True)


def _is_hidden(path: str) -> bool:
    return PurePosixPath(path).name.startswith(".")
