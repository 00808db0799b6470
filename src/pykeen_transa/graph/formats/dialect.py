"""Finds what separates the cells of a text, and which of its lines are comments."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

#: The way in which comments start, and labels such as #metoo do not.
_COMMENT_START = re.compile(r"#(\s|#|$)")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    #: How many cells the rows have that are surely no comments.
    widths: frozenset[int]
    #: Whether those rows have a space after the delimiter, as prose has.
    is_spaced: bool

    @classmethod
    def of(cls, sample: Sequence[str], delimiter: str | None) -> Self:
        """Judge by a text's first lines that are not blank."""
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError(f"the delimiter must be one character, and no quote or line break, but got {delimiter!r}")
        rows = [line for line in sample if not _COMMENT_START.match(line)] or sample
        # The end of the sample is furthest from any titles.
        rows = rows[-200:]
        delimiter = delimiter or _find_delimiter(rows)
        widths = frozenset(_filled(line, delimiter) for line in rows)
        return cls(delimiter, widths, bool(rows) and _is_prose(rows[-1], delimiter))

    def is_comment(self, line: str) -> bool:
        """Say whether a line that starts with # is a comment. One that has the shape of a row is a row."""
        cells = _filled(line, self.delimiter)
        if cells < 2 or (_is_prose(line, self.delimiter) and not self.is_spaced):
            return True
        if self.delimiter == " " and line.lstrip("#").startswith(" "):
            return True
        return bool(_COMMENT_START.match(line)) and cells not in self.widths


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def _filled(line: str, delimiter: str) -> int:
    # A stray quote hides the cells after it.
    cells = line.split(delimiter, 1000) if line.count('"') % 2 else _cells(line, delimiter)
    return sum(bool(cell.strip()) for cell in cells)


def _is_prose(line: str, delimiter: str) -> bool:
    line = line.rstrip(delimiter)
    return delimiter in ",;" and line.count(delimiter) == line.count(delimiter + " ")


def _find_delimiter(rows: Sequence[str]) -> str:
    # A tab is hardly ever part of a label, so tabs on most lines settle it.
    if not rows or 2 * sum("\t" in line.strip() for line in rows) > len(rows):
        return "\t"
    widths = {delimiter: [len(_cells(line, delimiter)) for line in rows] for delimiter in "\t,;| "}
    votes = {delimiter: _votes(widths[delimiter]) for delimiter in "\t,;"}
    # Labels often have spaces in them, so these come last. The lower half of the rows is clear of titles.
    lower = {delimiter: own[len(rows) // 2 :] for delimiter, own in widths.items()}
    if not any(_most_have(widths[usual], 2) or _most_have(lower[usual], 3) for usual in votes):
        for delimiter in "| ":
            if _most_have(lower[delimiter], 2):
                return delimiter
    if not any(votes.values()):
        raise ValueError("it has no tabs, commas, semicolons or spaces between cells. Set `delimiter` to what it has")
    if votes[","] == votes[";"] > votes["\t"]:
        raise ValueError("both commas and semicolons could be its delimiter. Set `delimiter` to one of them")
    return max(votes, key=votes.__getitem__)


def _votes(widths: Sequence[int]) -> int:
    """Count the lines that have the same number of cells. Three cells or more count twice as much as two."""
    return max(lines * min(width - 1, 2) for width, lines in Counter(widths).items())


def _most_have(widths: Sequence[int], cells: int) -> bool:
    return 2 * sum(width >= cells for width in widths) > len(widths)
