"""What the reader of each format gives: a table of text, with each distinct cell kept once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from .limits import MAX_COLUMNS
from .vocabulary import TEXT, Vocabulary

#: Stands for a cell that holds a list or a record.
NESTED = "\0nested"


@dataclass
class Table:
    """Rows of cells. It does not yet say which of them are titles, headers or triples."""

    #: The distinct cells. The first is the empty one.
    labels: pa.Array
    #: (rows, columns) positions in `labels`, column-major.
    grid: np.ndarray
    #: How many cells each row has, empty ones included.
    widths: np.ndarray
    #: The number by which a user finds each row, and the words for it.
    numbers: np.ndarray
    place: str = "line {}"
    #: The column names, in a format that keeps them apart from the rows.
    names: list[str] | None = None
    delimiter: str | None = None
    #: Whether a program handed it over, and so expects an answer for each row.
    in_memory: bool = False
    #: Whether the format itself says that the columns are head, relation and tail.
    is_graph: bool = False
    #: What was left out, for the user to hear.
    notes: list[str] = field(default_factory=list)


class TableBuilder:
    """Collects rows of any length, in any order."""

    def __init__(self, place: str = "line {}") -> None:
        self._place, self._vocabulary = place, Vocabulary()
        self._widths, self._numbers = [np.zeros(0, np.uint8)], [np.zeros(0, np.int32)]

    def add(self, cells: pa.Array, widths: np.ndarray, numbers: np.ndarray) -> None:
        """Add rows, given as all their cells, and each row's length and number."""
        if widths.max(initial=0) > MAX_COLUMNS:
            raise ValueError(f"{self._place.format(numbers[widths.argmax()])} has more than {MAX_COLUMNS} cells")
        self._vocabulary.add(cells)
        self._widths.append(widths.astype(np.uint8))
        self._numbers.append(numbers.astype(np.int32))

    def add_rows(self, numbered_rows: Iterable[tuple[int, Sequence[str]]]) -> None:
        """Add rows, each given with its number."""
        remaining = iter(numbered_rows)
        while batch := list(islice(remaining, 512)):
            numbers, rows = zip(*batch, strict=True)
            cells = pa.array(list(chain.from_iterable(rows)), TEXT)
            self.add(cells, np.array(list(map(len, rows))), np.array(numbers))

    def finish(self) -> Table:
        """Return the rows in the order of their numbers."""
        labels, codes = self._vocabulary.finish()
        widths, numbers = np.concatenate(self._widths), np.concatenate(self._numbers)
        width = int(widths.max(initial=0))
        in_order = bool((numbers[1:] >= numbers[:-1]).all())
        if in_order and (widths == width).all():
            return Table(labels, np.asfortranarray(codes.reshape(len(widths), width)), widths, numbers, self._place)
        order = np.argsort(numbers, kind="stable")
        starts, widths = (np.cumsum(widths, dtype=np.int64) - widths)[order], widths[order]
        # Zeros that are never written take no memory, so one long row among millions costs little.
        grid = np.zeros((len(widths), width), np.int32, order="F")
        for column in range(width):
            rows = np.flatnonzero(widths > column)
            grid[rows, column] = codes[starts[rows] + column]
        return Table(labels, grid, widths, numbers[order], self._place)
