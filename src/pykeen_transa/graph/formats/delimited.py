"""Splits delimited text into cells. Each distinct cell is kept once, and the rows hold its number."""

import csv
import gzip
import io
import zlib
from array import array
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

#: Far above a graph that fits in memory: 100 million triples take about 5 GB.
MAX_BYTES = 16 * 10**9
MAX_COLUMNS = 200


@dataclass
class Cells:
    """Row i has `widths[i]` cells. `codes` lists all cells, as positions in `labels`, where 0 is the empty cell."""

    labels: list[str]
    codes: np.ndarray
    widths: np.ndarray

    def line(self, row: int) -> int:
        """Return the line on which a row starts."""
        breaks = np.array([label.count("\n") for label in self.labels])
        return row + 1 + int(breaks[self.codes[: self.widths[:row].sum()]].sum())

    def is_regular(self) -> bool:
        """Say whether the rows below any titles are equally long."""
        widths = self.widths[self.widths > 1]
        return bool((widths[len(widths) // 10 :] == widths[-1:]).all())


def read_cells(path: Path, delimiter: str | None) -> Cells:
    """Read a UTF-8 file, gzipped or not. Errors are `ValueError`s that do not yet name the file."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES // 10**9} GB")
    if delimiter is not None and len(delimiter) != 1:
        raise ValueError(f"the delimiter must be one character, but got {delimiter!r}")
    data = path.read_bytes()
    try:
        return _split(data, delimiter or _find_delimiter(data))
    except UnicodeDecodeError as error:
        near = bytes(error.object[max(0, error.start - 20) : error.end + 20])
        raise ValueError(f"it is not UTF-8 text (near {near!r}). Save it as UTF-8, such as 'CSV UTF-8'") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"its gzip data are damaged: {error}") from None
    except csv.Error as error:
        raise ValueError(str(error)) from None


def _lines(data: bytes) -> io.TextIOWrapper:
    stream = gzip.open(io.BytesIO(data)) if data.startswith(b"\x1f\x8b") else io.BytesIO(data)  # noqa: SIM115
    return io.TextIOWrapper(stream, encoding="utf-8-sig")


def _find_delimiter(data: bytes) -> str:
    """Pick the one that gives the most lines the same number of cells, preferring at least three cells to two."""
    sample, votes = list(islice(filter(str.strip, _lines(data)), 200)), {}
    for delimiter in "\t,;":
        widths = Counter(len(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))) for line in sample)
        # A tab is hardly ever part of a label, so tabs on most lines settle it.
        if delimiter == "\t" and 2 * sum("\t" in line.strip() for line in sample) > len(sample):
            return delimiter
        votes[delimiter] = max((lines * min(width - 1, 2) for width, lines in widths.items()), default=0)
    if sample and not any(votes.values()):
        raise ValueError("it has no tabs, commas or semicolons between its cells. Set `delimiter` to what it has")
    if sample and votes[","] == votes[";"] > votes["\t"]:
        raise ValueError("both commas and semicolons could be its delimiter. Set `delimiter` to one of them")
    return max(votes, key=votes.__getitem__)


def _split(data: bytes, delimiter: str) -> Cells:
    """Take quotes as CSV quoting where the file bears that out, else as part of the labels."""
    literal = _parse(data, delimiter, csv.QUOTE_NONE) if delimiter == "\t" else None
    if literal and not any(label.startswith('"') for label in literal.labels):
        return literal
    with suppress(csv.Error):  # No CSV writer leaves a cell such as: "Heroes" (album)
        quoted = _parse(data, delimiter, csv.QUOTE_MINIMAL)
        # Two stray quotes would join all the lines between them into one label.
        if any("\n" in label for label in quoted.labels):
            literal = literal or _parse(data, delimiter, csv.QUOTE_NONE)
            return literal if literal.is_regular() and literal.widths.min() != 1 else quoted
        if literal is None or not literal.is_regular() or _written_with_quoting(literal):
            return quoted
    return literal or _parse(data, delimiter, csv.QUOTE_NONE)


def _written_with_quoting(literal: Cells) -> bool:
    """A program quotes either all text, or only labels that need it. Other quotes in a TSV file belong to a label."""
    quoted = [label[1:-1] for label in literal.labels if label.startswith('"')]
    bare = [label for label in literal.labels if not label.startswith('"')]
    return all(not label.strip("0123456789.-") for label in bare) or all({*label} & {*'",;\t'} for label in quoted)


def _parse(data: bytes, delimiter: str, quoting: int) -> Cells:
    reader = csv.reader(_lines(data), delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)  # type: ignore[arg-type]
    numbers: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
    codes, widths = array("i"), array("i")
    try:
        # A few rows at a time: all loops run in C, and only distinct labels stay in memory.
        while rows := list(islice(reader, 256)):
            widths.fromlist(list(map(len, rows)))
            codes.fromlist(list(map(numbers.__getitem__, chain.from_iterable(rows))))
    except csv.Error as error:
        raise csv.Error(f"line {reader.line_num}: {error}") from None
    return Cells(list(numbers), np.asarray(codes), np.asarray(widths))
