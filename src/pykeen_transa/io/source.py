"""The content of a file or of standard input: unpacked, within the limits, and decoded."""

import codecs
import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import click
import numpy as np
lazy import webencodings
lazy from xopen import xopen

#: Far above a graph that fits in memory: 100 million triples take about 5 GB.
MAX_BYTES, MAX_LINES, MAX_LINE_BYTES = 16 * 10**9, 500 * 10**6, 32 * 10**6
MAX_COLUMNS = 200
BLOCK = 2**20
ZIP = b"PK\x03\x04"


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return a file's content, or that of standard input for "-"."""
    if os.fspath(path) != "-" and os.path.isfile(path):
        check_size(os.path.getsize(path))
        packed = Path(path).read_bytes()
    else:  # A pipe may have no end.
        with click.open_file(os.fspath(path), "rb") as pipe:
            packed = b"".join(_blocks(pipe))
    try:
        # A small file can unpack to any size, so it is first counted, which keeps nothing.
        size = sum(map(len, _blocks(_unpacked(packed))))
        return _unpacked(packed).read(size)
    except ValueError, MemoryError:
        raise
    except Exception as error:  # Each library for unpacking has error classes of its own.
        raise ValueError(f"its data are damaged or cut short: {error}") from None


def _unpacked(packed: bytes) -> IO[bytes]:
    file: IO[bytes] = io.BytesIO(packed)
    if packed.startswith(ZIP):
        archive = zipfile.ZipFile(file)
        check_size(sum(member.file_size for member in archive.infolist()))
        if "content.xml" in archive.namelist():
            raise ValueError("it is an OpenDocument file. Save it as xlsx or CSV")
        if "xl/workbook.xml" not in archive.namelist():
            # macOS adds hidden files to each archive that it makes.
            paths = [path for path in archive.namelist() if path[-1] != "/" and Path(path).name[0] != "."]
            if len(paths) != 1:
                raise ValueError(f"it is an archive of {len(paths)} files, {paths[:5]}. Unpack the one that you want")
            file = archive.open(paths[0])
            file.name = ""  # type: ignore[misc]  # xopen trusts a name over the content, and names are often wrong.
    file.seek(0)
    return xopen(file, "rb", threads=0)  # type: ignore[call-overload]


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield a file's content until it passes a limit."""
    size = lines = open_line = 0
    while block := file.read(BLOCK):
        ending = b"\n" if b"\n" in block else b"\r"
        size += len(block)
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(ending)))  # Quicker than bytes.count.
        check_size(size, lines)
        # Blocks are far shorter than the limit, so only a line that spans blocks can pass it.
        open_line = len(block) - block.rfind(ending) - 1 if ending in block else open_line + len(block)
        if open_line > MAX_LINE_BYTES:
            raise ValueError(f"line {lines + 1} is longer than the limit of {MAX_LINE_BYTES // 10**6} MB")
        yield block


def check_size(size: int, lines: int = 0) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES // 10**9} GB, counted unpacked")
    if lines > MAX_LINES:
        raise ValueError(f"it has more than the limit of {MAX_LINES:,} lines")


def as_utf8(content: bytes, encoding: str | None) -> bytes:
    """Return a text as UTF-8 with line feeds. A byte order mark overrules the encoding."""
    name, text = encoding or "UTF-8", io.BytesIO()
    try:
        decoder = webencodings.IncrementalDecoder(webencodings.Encoding(name, codecs.lookup(name)), "strict")
        lines = io.IncrementalNewlineDecoder(decoder, translate=True)
        for start in range(0, len(content), BLOCK):
            text.write(lines.decode(content[start : start + BLOCK], final=start + BLOCK >= len(content)).encode())
    except LookupError:
        raise ValueError(f"`encoding` must be one such as 'cp1252', but got {encoding!r}") from None
    except UnicodeDecodeError as error:
        raise ValueError(
            f"it is not {name} text (near {error.object[max(0, error.start - 20) : error.end + 20]!r}). Save it as "
            "UTF-8, or name its encoding, which is `encoding='cp1252'` for Windows in Western Europe and the Americas"
        ) from None
    if b"\0" in text.getvalue()[:100]:
        raise ValueError(
            "it is not text: it has NUL bytes. UTF-16 without a byte order mark needs `encoding='utf-16-le'`"
        )
    # Files that were joined have a byte order mark where each began.
    return text.getvalue() if content.isascii() else text.getvalue().replace(b"\n" + codecs.BOM_UTF8, b"\n")
