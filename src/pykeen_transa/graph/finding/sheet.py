"""A table while the reader works on it: rows drop out, and the columns may get names."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..formats.table import Table
from ..spelling import trimmed, unify

#: Numbers, dates and times.
_NUMERIC = r"^[-+]?[0-9.][-+0-9.,:/eETZ ]*$"


class Sheet:
    """A cell is a code: the position of its text in `labels`, and 0 if it is empty."""

    def __init__(self, table: Table, is_known: Callable[[str], bool]) -> None:
        self.table = table
        self.labels, self._unified = unify(table.labels, is_known)
        self.names = list(map(trimmed, table.names or []))
        self.notes = list(table.notes)
        #: The table's rows that remain.
        self.rows = np.arange(len(table.grid))
        #: For each row, how many cells are filled, and how many there are up to the last of those.
        self.filled, self.extents = np.zeros((2, len(self)), np.int32)
        for position in range(table.grid.shape[1]):
            is_filled = self.column(position) > 0
            self.filled += is_filled
            self.extents[is_filled] = position + 1
        if not table.in_memory:
            self.keep(self.filled > 0)

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, mask: np.ndarray) -> None:
        """Drop the other rows."""
        if not mask.all():
            self.rows, self.filled, self.extents = self.rows[mask], self.filled[mask], self.extents[mask]

    def column(self, position: int | None) -> np.ndarray:
        """Return a column's codes. One that the table lacks is empty."""
        if position is None or position >= self.table.grid.shape[1] or not len(self):
            return np.zeros(len(self), np.int32)
        first, last = self.rows[0], self.rows[-1]
        codes = self.table.grid[slice(first, last + 1) if last - first < len(self) else self.rows, position]
        return codes if self._unified is None else self._unified[codes]

    def occurs(self, position: int | None) -> np.ndarray:
        """Say for each label whether a column has it. The empty one never counts."""
        occurs = np.zeros(len(self.labels), bool)
        occurs[self.column(position)] = True
        occurs[0] = False
        return occurs

    def values(self, position: int | None) -> pa.Array:
        """Return the distinct labels of a column."""
        return self.labels.filter(self.occurs(position))

    def share(self, position: int, pattern: str) -> float:
        """Return the share of a column's distinct labels that have a regular expression in them."""
        return pc.mean(pc.match_substring_regex(self.values(position), pattern)).as_py() or 0.0

    def is_numeric(self, position: int) -> bool:
        first = self.labels.take(self.column(position)[:1])
        could_be = pc.all(pc.match_substring_regex(first, f"{_NUMERIC}|^$")).as_py()
        return bool(could_be) and self.share(position, _NUMERIC) == 1

    def code(self, label: str) -> int:
        """Return a label's code, or -1."""
        return int(pc.index(self.labels, label).as_py())

    def cells(self, row: int) -> list[str]:
        """Return a row's text, up to its last filled cell."""
        codes = self.table.grid[self.rows[row], : self.extents[row]]
        return list(self.labels.take(codes if self._unified is None else self._unified[codes]).to_pylist())

    def repeats(self, cells: list[str]) -> np.ndarray:
        """Say which rows have just these cells."""
        same = self.filled == sum(map(bool, cells))
        for position, cell in enumerate(cells):
            if same.any():
                same &= self.column(position) == self.code(cell)
        return same

    def place(self, row: int) -> str:
        """Say where a user finds a row."""
        return self.table.place.format(self.table.numbers[self.rows[row]])

    def reference(self, position: int) -> str | int:
        """Return what an option should say to mean this column."""
        name = self.names[position] if position < len(self.names) else ""
        # On the command line, commas separate the columns, and a number is a position.
        is_plain = name and "," not in name and "`" not in name and (self.table.in_memory or not name.isdecimal())
        return name if is_plain and self.names.count(name) == 1 else position

    def describe(self, position: int) -> str:
        """Name a column for people, who count from 1."""
        reference = self.reference(position)
        return repr(reference) if isinstance(reference, str) else str(reference + 1)

    def advice(self, *positions: int) -> str:
        """Spell the option that chooses these columns."""
        return f"`columns={list(map(self.reference, positions))}`"
