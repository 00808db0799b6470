"""What every source becomes: a table of text, whose rows may still be titles, headers or comments."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .labels import NOTHING, Known
from .layout import Layout

TEXT = pd.StringDtype("pyarrow")
#: Stands for a cell that holds a list or a record.
NESTED = "[\u2026]"
#: Numbers, dates and times.
NUMERIC = r"^[-+]?[0-9.][-+0-9.,:/eETZ ]*$"


@dataclass(frozen=True)
class Request:
    """What a caller asks of the reader. `read` explains the fields."""

    layout: Layout
    known: Known = NOTHING
    queries: bool = False
    update: bool = False

    @property
    def asks(self) -> bool:
        """Whether the rows are put to a model, so that a wrong reading shows as unknown labels."""
        return self.queries or (self.known is not NOTHING and not self.update)


@dataclass
class Table:
    #: The columns go by position, and the index has the number by which a user finds each row. A gap is "".
    cells: pd.DataFrame
    unit: str = "line {}"
    names: list[str] = field(default_factory=list)
    delimiter: str | None = None
    #: Whether a space follows only some of the delimiters, as in "Smith, John".
    has_prose: bool = False
    #: Whether a program handed it over, and so expects an answer for each row.
    in_memory: bool = False
    #: Whether the format itself says that the columns are head, relation and tail.
    is_graph: bool = False
    prefixes: dict[str, str] = field(default_factory=dict)
    #: What was left out, for the user to hear.
    notes: list[str] = field(default_factory=list)
    #: The options whose columns it lacks, as a message spells them.
    lacks: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, position: int | None) -> pd.Series:
        """Return a column. One that the table lacks is empty."""
        return self.cells[position] if position in self.cells else self.constant("")

    def constant(self, text: str) -> pd.Series:
        return pd.Series(pd.array(pa.repeat(pa.scalar(text, pa.large_string()), len(self)), TEXT), self.cells.index)

    def filled(self) -> Any:
        """Say which cells are filled."""
        return (self.cells != "").to_numpy(bool)

    def drop(self, rows: np.ndarray, what: str = "") -> None:
        """Drop rows, and note `what` they are if the user should hear of it."""
        if count := np.count_nonzero(rows):
            self.notes += [f"left out {count:,} {what}, the first at {self.place(rows)}"] if what else []
            self.cells = self.cells.iloc[count:] if rows[:count].all() else self.cells[~rows]

    def sample(self, position: int | None, rows: int = 500) -> set[str]:
        """Return the labels of at most so many rows, from all over a column."""
        chunks = self[position].array.__arrow_array__().chunks  # pandas would join them first.
        return {label for chunk in chunks for label in chunk[:: len(self) // rows + 1].to_pylist()} - {""}

    def share(self, position: int | None, pattern: str) -> float:
        """Estimate the share of a column's labels that have a regular expression in them."""
        labels = self.sample(position)
        return sum(bool(re.search(pattern, label)) for label in labels) / max(1, len(labels))

    def row(self, index: int | np.integer) -> list[str]:
        """Return a row's cells, up to the last that is filled."""
        cells = self.cells.iloc[index].tolist()
        return cells[: max((position + 1 for position, cell in enumerate(cells) if cell), default=0)]

    def place(self, rows: np.ndarray) -> str:
        """Say where a user finds the first of the marked rows."""
        return self.unit.format(self.cells.index[rows.argmax()])

    def name(self, position: int | None) -> str:
        return self.names[position] if position is not None and position < len(self.names) else ""

    def locate(self, column: str | int) -> int | None:
        """Return the position of the one column that an option means, if any. A name's case only breaks a tie."""
        if not isinstance(column, str):
            return column if 0 <= column < max(self.cells.shape[1], len(self.names), 3) else None
        fitting = [position for position, name in enumerate(self.names) if name.casefold() == column.casefold()]
        fitting = [position for position in fitting if self.names[position] == column] or fitting
        return fitting[0] if len(fitting) == 1 else None

    def describe(self, position: int) -> str:
        """Name a column for people, who count from 1."""
        return repr(self.name(position)) if self.name(position) else str(position + 1)

    def reference(self, position: int) -> str | int:
        """Return what an option should say to mean this column. On the command line, a number is a position."""
        name = self.name(position)
        return name if re.fullmatch(r"[^,`]*[^,`\d][^,`]*", name) and self.names.count(name) == 1 else position

    def advice(self, *positions: int | None) -> str:
        return f"`columns={[self.reference(position) for position in positions if position is not None]}`"


def padded(rows: list[Any]) -> list[Any]:
    """Make rows equally long, as pandas wants them. Records stay as they are."""
    width = max((len(row) for row in rows if isinstance(row, list | tuple)), default=0)
    return [[*row, *[""] * (width - len(row))] if type(row) in (list, tuple) else row for row in rows]


def matches(column: pd.Series | pd.Index, pattern: str) -> np.ndarray:
    """Say which cells have a regular expression in them."""
    return np.array(pc.match_substring_regex(pa.array(column, pa.large_string()), pattern), bool)


def describe(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if os.fspath(source) == "-" else os.fspath(source)
    return "the rows" if isinstance(source, list | tuple) else f"the {type(source).__name__}"


@contextmanager
def refusing(source: str, table: Table | None = None) -> Iterator[None]:
    """Make an error name its source, and show the table's first rows."""
    try:
        yield
    except ValueError as error:
        rows = [table.names, *map(table.row, range(min(3, len(table))))] if table is not None else []
        shown = "".join(f"\n  {str(row)[:200]}" for row in rows if row)
        raise ValueError(f"Cannot read {source}: {error}." + (shown and f"\nIt starts:{shown}")) from None
