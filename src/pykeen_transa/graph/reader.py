"""Finds the triples in a file as people save it: past titles, headers, empty rows and index columns."""

import csv
import logging
import re
from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import numpy as np
import pandas as pd
from pykeen.triples import TriplesFactory

from .formats.delimited import MAX_COLUMNS, Cells, read_cells
from .labels import COLUMNS, Labels, distinct_ids
from .layout import Layout, check_layout
from .reading import Reading

logger = logging.getLogger(__name__)

#: A file, "-" for standard input, a `TriplesFactory`, a DataFrame, or rows of labels.
Triples: TypeAlias = str | PathLike[str] | TriplesFactory | pd.DataFrame | np.ndarray | Iterable[Sequence[object]]

_NAMES = {
    "head": "h|s|head|subj|subject|source|src|from|e1|entity1|node1",
    "relation": "r|p|rel|relation|relationship|pred|predicate|property|edge|type",
    "tail": "t|o|tail|obj|object|target|dst|destination|to|e2|entity2|node2",
}
_LIST_HEADER = "|".join([*_NAMES.values(), "candidates?|entity|entities|labels?|names?"])
#: A header is looked for among this many rows.
_TOP = 20


def read_triples(
    path: str | PathLike[str],
    *,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    create_inverse_triples: bool = False,
) -> TriplesFactory:
    """Read a file of triples. Labels come back exactly, but for spaces around them; duplicate rows are reported.

    :param path: A UTF-8 file with tabs, commas or semicolons, gzipped or not.
    :param columns: The head, relation and tail columns, by name or by position from 0. Needed only where the file
        has further columns, or another order, and no header with the usual names.
    :param header: Whether the first row holds column names. Needed only if they are unusual ones.
    :param delimiter: The character between cells, if it is another one or the file is ambiguous.
    :param create_inverse_triples: Passed to the factory.
    :raises ValueError: If the file is malformed or ambiguous. The message names the line and the remedy.
    """
    rows = read_rows(path, columns=columns, header=header, delimiter=delimiter)
    labels = Labels.of_rows(rows)
    return labels.factory(distinct_ids(rows, labels), create_inverse_triples)


def read(triples: Triples, *, queries: bool = False, labels: Labels | None = None, **layout: Unpack[Layout]) -> Reading:
    """Find head, relation and tail in any form of triples, and log what was read.

    :param queries: Whether cells may be empty.
    :param labels: A trained model's labels, which settle what a small file means.
    """
    check_layout(layout)
    if isinstance(triples, str | PathLike):
        given = {name: layout.get(name) for name in ("columns", "header", "delimiter")}
        rows = read_rows(triples, queries=queries, **given)  # type: ignore[arg-type]
    elif isinstance(triples, TriplesFactory):
        rows = Labels.of_factory(triples).decode(triples.mapped_triples)
    else:
        rows = pd.DataFrame(triples).convert_dtypes().astype(object)
        if columns := layout.get("columns"):
            rows = rows[list(columns)]
        elif len(set(COLUMNS) & set(rows)) >= (2 if queries else 3):
            rows = rows.reindex(columns=COLUMNS).astype(object)
        if rows.shape[1] != 3:
            raise ValueError(f"Triples need the three columns head, relation and tail, but got {list(rows.columns)}")
        rows = rows.set_axis(COLUMNS, axis=1).reset_index(drop=True).fillna("").astype(str)
        if not queries and len(empty := np.argwhere(rows.to_numpy() == "")):
            raise ValueError(f"Row {empty[0, 0]} of the triples, counted from 0, has no {COLUMNS[empty[0, 1]]}")
    summary = f"Read {len(rows):,} rows."
    logger.info("%s", summary)
    return Reading(rows.astype("category"), None, triples if isinstance(triples, pd.DataFrame) else None, summary)


def read_rows(path: str | PathLike[str], *, delimiter: str | None = None, **layout: Any) -> pd.DataFrame:
    """Return a file's rows in order, repeats included, as the categorical columns head, relation and tail."""
    try:
        return _Sheet(read_cells(Path(path), delimiter), str(path)).select(**layout)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}.") from None


class _Sheet:
    """The non-empty rows, as a grid of label numbers in which 0 is an empty cell."""

    def __init__(self, cells: Cells, name: str) -> None:
        self.cells, self.name = cells, name
        if cells.widths.max(initial=0) > MAX_COLUMNS:
            raise ValueError(f"line {cells.line(int(cells.widths.argmax()))} has more than {MAX_COLUMNS} cells")
        numbers: dict[str, int] = {}
        trimmed = np.array([numbers.setdefault(label.strip(), len(numbers)) for label in cells.labels], np.int32)
        self.labels = np.array(list(numbers), dtype=object)
        grid = np.zeros((len(cells.widths), max(3, cells.widths.max(initial=0))), np.int32, order="F")
        grid[np.arange(grid.shape[1]) < cells.widths[:, None]] = trimmed[cells.codes]
        self.grid, self.rows = grid, np.arange(len(grid))
        self._keep(grid.any(axis=1))

    def select(
        self, columns: Sequence[str | int] | None = None, header: bool | None = None, queries: bool = False
    ) -> pd.DataFrame:
        """Pick out the three columns. Rows of `queries` may have empty cells."""
        if columns is not None and (isinstance(columns, str) or len(columns) != 3 or len(set(columns)) != 3):
            raise ValueError(f"`columns` must be three different ones: head, relation and tail, but got {columns!r}")
        wanted = [column for column in columns or () if isinstance(column, str)]
        names = self._take_header(wanted, header, queries)
        if not len(self.grid):
            raise ValueError("it holds no triples")
        width = max(len(names), 3) if names else self._usual_width()
        if len(long := np.flatnonzero(self.grid[:, width:].any(axis=1))):
            problem = f"has more than {width} cells. Put a label that holds the delimiter in quotes"
            raise ValueError(f"line {self._line(long[0])} {problem}")

        positions = [self._position(column, names, width) for column in columns] if columns else None
        by_name = _roles(names, queries)
        codes = np.pad(self.grid, ((0, 0), (0, 1)))[:, positions or by_name or self._unnamed_positions(names, width)]
        if not queries:
            if not codes.all():
                row, column = np.argwhere(codes == 0)[0]
                raise ValueError(f"line {self._line(row)} has no {COLUMNS[column]}: {self._text(row)}")
            if header is None and not names:
                self._refuse_unknown_header(codes)
            if not (positions or by_name):
                _refuse_relation_last(codes)
        kind = pd.CategoricalDtype(pd.Index(self.labels, dtype=object))
        return pd.DataFrame(
            {name: pd.Categorical.from_codes(codes[:, i], dtype=kind) for i, name in enumerate(COLUMNS)}
        )

    def _keep(self, mask: Any) -> None:
        if not mask.all():
            self.grid, self.rows = self.grid[mask], self.rows[mask]

    def _line(self, row: Any) -> int:
        return self.cells.line(int(self.rows[row]))

    def _text(self, row: Any) -> list[str]:
        return list(self.labels[np.trim_zeros(self.grid[row], "b")])

    def _take_header(self, wanted: list[str], header: bool | None, queries: bool) -> list[str]:
        """Drop the titles and the header, and return the header's names, if there is one."""
        top = [self._text(row) for row in range(min(_TOP, len(self.grid)))]
        filled = [sum(map(bool, row)) for row in top]
        # A title is a lone cell above the table; above a header that we know, it is anything short of a triple.
        start = next((row for row, cells in enumerate(filled) if cells > 1), 0)
        last = next((row for row, cells in enumerate(filled) if cells > 2), start)
        known = [
            row
            for row, cells in list(enumerate(top))[start : last + 1]
            if header is not False and (set(wanted) <= set(cells) if wanted else _is_header(cells, queries))
        ]
        if wanted and not known:
            raise ValueError(f"it has no header with the columns {wanted}. Its first row is {top[start:][:1]}")
        start = known[0] if known else start
        for row in range(start):
            logger.warning("%s: skipped line %d as a title: %s", self.name, self._line(row), top[row])
        self._keep(np.arange(len(self.grid)) >= start)
        if not top or not (known or header):
            return []
        # Files that were joined repeat their header.
        self._keep((self.grid != self.grid[0]).any(axis=1))
        return top[start]

    def _usual_width(self) -> int:
        mostly_filled = np.flatnonzero(2 * np.count_nonzero(self.grid, axis=0) > len(self.grid))
        return max(3, int(mostly_filled.max(initial=0)) + 1)

    def _position(self, column: str | int, names: list[str], width: int) -> int:
        if isinstance(column, str):
            if names.count(column) > 1:
                raise ValueError(f"it has several columns called {column!r}")
            return names.index(column)
        if not 0 <= column < width:
            raise ValueError(f"it has only {width} columns")
        return column

    def _unnamed_positions(self, names: list[str], width: int) -> list[int]:
        used = [column for column in range(width) if self.grid[:, column].any()]
        if width == 3 or len(used) == 3:
            return used if width > 3 else [0, 1, 2]
        if len(used) == 4:
            first = self.labels[self.grid[:, used[0]]]
            counts_up = any(all(label == str(i) for i, label in enumerate(first, start)) for start in (0, 1))
            # Numbered heads count up too, but then the relations come next, and are fewer than what follows them.
            second, third = (len(np.unique(self.grid[:, column])) for column in used[1:3])
            if names[:1] in ([""], ["Unnamed: 0"]) or (counts_up and third <= second):
                return used[1:]
        raise ValueError(f"it has {width} columns, {names or self._text(0)}. Set `columns` to the three that you want")

    def _refuse_unknown_header(self, codes: np.ndarray) -> None:
        once = np.bincount(codes.ravel("K")) == 1
        if once[codes[0]].all() and once[codes].all(axis=1).sum() <= max(1, len(codes) // 100) < len(codes) - 1:
            raise ValueError(
                f"line {self._line(0)}, {self._text(0)}, shares no label with the other rows, so it may be a header. "
                "Set `header` to say whether it is"
            )


def _roles(names: list[str], queries: bool) -> list[int]:
    """Return the positions of head, relation and tail by their usual names, or nothing. A query file may lack one."""
    plain = [re.sub(r"[\W_]", "", name.casefold()) for name in names]
    positions = []
    for pattern in _NAMES.values():
        matches = [i for i, name in enumerate(plain) if re.fullmatch(f"({pattern})(entity|label|name|id|type)?", name)]
        positions.append(matches[0] if len(matches) == 1 else -1)
    lacking = queries and sum(map(bool, names)) == 2
    return positions if positions.count(-1) == lacking else []


def _is_header(cells: list[str], queries: bool) -> bool:
    # pandas heads its index column with nothing, and unnamed columns with their numbers.
    return bool(_roles(cells, queries)) or (len(cells) == 4 and cells[0] == "" and cells[1:] == ["0", "1", "2"])


def _refuse_relation_last(codes: np.ndarray) -> None:
    first, middle, last = (np.bincount(column, minlength=codes.max() + 1) > 0 for column in codes.T)
    if last.sum() < middle.sum() < 2 * (first & middle).sum():
        raise ValueError(
            "its second column holds entities and its third looks like the relations. Set `columns` to give the order"
        )


def read_labels(path: str | PathLike[str], known: Collection[str]) -> list[str]:
    """Return a file's labels, one on each line. The `known` labels settle whether quotes and a header are part."""
    try:
        lines = [line.strip() for line in Path(path).read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    except UnicodeDecodeError:
        raise ValueError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from None
    known = set(known)
    labels = [line if line in known or line[0] != '"' else next(csv.reader([line]))[0] for line in lines]
    has_header = labels and labels[0] not in known and re.fullmatch(_LIST_HEADER, labels[0], re.IGNORECASE)
    return labels[1:] if has_header else labels
