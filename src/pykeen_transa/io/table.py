"""What every source becomes: a table of text, whose rows may still be titles, headers or comments."""

import datetime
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

from .labels import NOTHING, PADDING, Known
from .layout import Layout
from .source import check_size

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

    def equals(self, position: int | None, text: str) -> np.ndarray:
        """Say which of a column's cells are just this text."""
        return (self[position] == text).to_numpy(bool)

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


def as_table(frame: pd.DataFrame, known: Known = NOTHING) -> Table:
    """Turn a frame's cells into text. Columns that only have their positions get no names."""
    columns = {position: _as_texts(frame.iloc[:, position], known) for position in range(frame.shape[1])}
    has_names = list(frame.columns) != list(columns)
    names = [str(name).strip(PADDING) for name in frame.columns] if has_names else []
    return Table(pd.DataFrame(columns, pd.RangeIndex(len(frame))), "row {} (counted from 0)", names)


def _as_texts(column: pd.Series, known: Known) -> pd.api.extensions.ExtensionArray:
    kind = pd.api.types.infer_dtype(column)
    if kind == "string" and known is NOTHING:
        return column.astype(TEXT).fillna("").str.strip(PADDING).array
    if kind not in ("string", "integer", "floating", "categorical"):
        column = column.astype(object).map(as_text, na_action="ignore")  # 1 and True are equal, and a list has no hash.
    codes, distinct = pd.factorize(column)
    values = distinct.tolist()
    # One gap makes pandas turn a column of integer ids into floats. Past 2**53, those are no longer exact.
    if all(isinstance(value, float) and value.is_integer() and abs(value) < 2**53 for value in values):
        values = values if any(known.has(str(value)) for value in values) else list(map(int, values))
    texts = [str(value) if isinstance(value, float) else as_text(value) for value in values]
    texts = [text if text == text.strip(PADDING) or known.has(text) else text.strip(PADDING) for text in texts]
    # A gap has the code -1, and so takes the last text.
    check_size(int(np.array([*map(len, texts), 0])[codes].sum()))
    return pd.array([*texts, ""], TEXT).take(codes)


def as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return NESTED if isinstance(value, list | dict | set | np.ndarray) else "" if value is None else str(value)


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
