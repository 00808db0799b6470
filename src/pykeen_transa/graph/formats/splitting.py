"""Splits lines into cells: plain lines by Arrow, many at once, and those with real quoting by the csv module."""

import csv
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .dialect import Dialect
from .limits import MAX_COLUMNS
from .table import Table, TableBuilder
from .text import Text
from .vocabulary import TEXT


def split(text: Text, dialect: Dialect, quoting: bool) -> Table:
    """Return a text's cells. With `quoting`, raise `csv.Error` unless all of it is valid CSV."""
    return _Splitter(dialect, quoting).split(text)


class _Splitter:
    def __init__(self, dialect: Dialect, quoting: bool) -> None:
        self.dialect, self.quoting = dialect, quoting
        self.builder = TableBuilder()
        self.comments: list[int] = []
        #: The line on which the row began that the csv module is in the middle of.
        self.open_row: int | None = None

    def split(self, text: Text) -> Table:
        self.builder.add_rows(self._quoted_rows(text))
        table = self.builder.finish()
        table.delimiter = self.dialect.delimiter
        if self.comments:
            table.notes.append(f"skipped {len(self.comments):,} comment line(s), the first at line {self.comments[0]}")
        return table

    def _quoted_rows(self, text: Text) -> Iterator[tuple[int, list[str]]]:
        lines = self._quoted_lines(text)
        for row in csv.reader(lines, delimiter=self.dialect.delimiter, strict=True, skipinitialspace=True):
            yield self.open_row or 0, row
            self.open_row = None

    def _quoted_lines(self, text: Text) -> Iterator[str]:
        """Yield the lines that need the csv module, and add all the others to the table on the way."""
        first = 1
        for block in text.blocks():
            lines = pc.split_pattern(pa.array([block], TEXT), "\n").flatten()[:-1]
            # Blank lines go at once, so that any number of them takes no memory.
            plain = pc.binary_length(pc.utf8_ltrim(lines, " \t" + self.dialect.delimiter)).to_numpy() > 0
            comments = self._comments(lines) if "#" in block else np.zeros(len(lines), bool)
            has_quotes = self.quoting and '"' in block
            quoted = self._need_csv(lines) & ~comments if has_quotes else np.zeros(len(lines), bool)
            if quoted.any() or self.open_row:
                for index, (line, is_quoted) in enumerate(zip(block[:-1].split("\n"), quoted.tolist(), strict=True)):
                    if is_quoted or self.open_row:
                        self.open_row = self.open_row or first + index
                        plain[index] = comments[index] = False
                        yield line + "\n"
            self.comments += (first + np.flatnonzero(comments)).tolist()
            self._add_plain(pc.replace_substring(lines, '"', "") if has_quotes else lines, plain & ~comments, first)
            first += len(lines)

    def _comments(self, lines: pa.Array) -> np.ndarray:
        comments = np.array(pc.starts_with(lines, "#"))
        comments[comments] = list(map(self.dialect.is_comment, lines.filter(comments).to_pylist()))
        return comments

    def _need_csv(self, lines: pa.Array) -> np.ndarray:
        """Say which lines have quotes that do more than stand around a cell."""
        delimiter = rf"\x{{{ord(self.dialect.delimiter):x}}}"
        bare = f'[^"{delimiter}]'
        # Between spaces, an empty cell would vanish with its quotes.
        cell = f'({bare}*|"{bare}+")'
        return ~np.array(pc.match_substring_regex(lines, f"^{cell}({delimiter}{cell})*$"))

    def _add_plain(self, lines: pa.Array, chosen: np.ndarray, first: int) -> None:
        lines = lines if chosen.all() else lines.filter(chosen)
        if self.dialect.delimiter == " ":
            rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines), max_splits=MAX_COLUMNS)
        else:
            rows = pc.split_pattern(lines, self.dialect.delimiter, max_splits=MAX_COLUMNS)
        self.builder.add(rows.flatten(), pc.list_value_length(rows).to_numpy(), first + np.flatnonzero(chosen))
