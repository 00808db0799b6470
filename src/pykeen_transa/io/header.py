"""Takes away the rows that are no data: blank ones, comments, titles and headers."""

import re

import numpy as np
import pandas as pd

from .delimited import COMMENT
from .labels import shape
from .roles import SURE_RELATION, find, find_roles, plain
from .table import NUMERIC, Request, Table, matches

_ASK = "Set `header=True` if it is a header, or `header=False` if it is a triple"


def drop_comments(table: Table) -> None:
    """Drop blank rows and comments. "#metoo" is a label, and so is "# of wheels" in a row like the others."""
    table.drop(~table.filled().any(axis=1))
    if not (marked := table[0].str.startswith(("#", "!", "%")).to_numpy(bool)).any():
        return
    rows, others = table.cells[marked], table.cells[~marked]
    # Prose has commas and spaces too, but its parts are not the labels of other rows.
    is_row = np.any([_among(rows[position], others[position]) for position in rows][1:], axis=0)
    is_row |= np.array([table.delimiter in ("\t", None) or None not in find_roles(row) for row in rows.to_numpy()])
    is_struck_out = np.any([_among(rows[0].str.lstrip("#!% "), others[position]) for position in rows], axis=0)
    is_lone = table.filled()[marked].sum(axis=1) < 2
    is_comment = is_lone | (matches(rows[0], COMMENT) & (is_struck_out | ~is_row))
    table.drop(table.cells.index.isin(rows.index[is_comment]), "comment line(s)")


def _among(cells: pd.Series, column: pd.Series) -> np.ndarray:
    # This hashes only the few cells, and not the whole column.
    return (cells.isin(column[column.isin(cells.unique())].unique()) & (cells != "")).to_numpy(bool)


def repeats(table: Table, cells: list[str]) -> np.ndarray:
    """Say which rows start with these cells."""
    return np.all([table.equals(position, cell) for position, cell in enumerate(cells)], axis=0)


def _recurring(table: Table, cells: list[str], request: Request) -> list[bool]:
    """Say which cells are data: other rows have them, or ids like them, or the model does."""
    is_copy = repeats(table, cells)
    rest = Table(table.cells[~is_copy] if is_copy[1:].any() else table.cells.iloc[int(is_copy[0]) :])
    families = {_family(label) for position in rest.cells for label in rest.sample(position)}
    return [
        bool(cell) and (_family(cell) in families or request.known.has(cell) or (rest.cells == cell).any(axis=None))
        for cell in cells
    ]


def _family(label: str) -> str:
    """Return what ids of one kind share: their start up to a slash or a colon, and all but their digits."""
    return shape(re.sub(r"(?<=[/:])[^/:]*$", "", label))


def take_header(table: Table, request: Request) -> None:
    """Drop the titles and the header, and give the table the header's names."""
    given = request.layout.get("header")
    if not table.names:
        # A title is a lone cell above the table. Above a header, it is any row that lacks the table's shape.
        counts = Table(table.cells.iloc[:100_000]).filled().sum(axis=1)
        rows = [0] if table.in_memory else np.flatnonzero(counts > 1).tolist() or [0]
        rows = rows[: np.argmax(counts[rows] == np.bincount(counts[rows]).argmax()) + 1][:100]
        found = next((row for row in rows if given is not False and _is_header(table, table.row(row), request)), None)
        table.drop(np.arange(len(table)) < (rows[0] if found is None else found), "title line(s)")
        if given or found is not None or (given is None and not table.in_memory and _is_unusual_header(table, request)):
            table.names = table.row(0)
    elif table.in_memory and given is None and not request.asks:
        are_unusual = find_roles(table.names).count(None) > 1 and not any(map(str.isdecimal, table.names))
        if are_unusual and sum(_recurring(table, table.names, request)) >= 3:
            raise ValueError(
                "its column names are like its rows, so they may be its first triple. "
                "Have pandas read the file with header=None, or set `header=True` if they are names"
            )
    # Files that were joined repeat their header. In a program's rows, s, p and o may well be a triple.
    if table.names and not (table.in_memory and given is None and all(len(name) <= 2 for name in table.names)):
        table.drop(repeats(table, table.names))


def _is_header(table: Table, cells: list[str], request: Request) -> bool:
    """A header has usual names, and those are not labels of the other rows, as `e2 r e1` has above `e2 r e3`."""
    options = [*(request.layout.get("columns") or ()), request.layout.get("truth_column")]
    is_named = {option.casefold() for option in options if isinstance(option, str)} & set(map(str.casefold, cells))
    # pandas heads its index column with nothing, and unnamed columns with their numbers.
    if is_named or (len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]):
        return True
    if cells and all(re.fullmatch(r"\?\w+", cell) for cell in cells):  # SPARQL's variables.
        return True
    named = [position for position in find_roles(cells) if position is not None]
    is_whole, relation = len(named) == min(3, len(cells)), find(cells, SURE_RELATION)
    if len(named) < 2 and not {"relation", "relationship", "predicate"} & set(map(plain, cells)):
        return False
    if request.layout.get("header") or (table.in_memory and not (is_whole and relation is not None)):
        return bool(request.layout.get("header"))
    is_data = _recurring(table, cells, request)
    if relation is not None and not is_data[relation]:
        return True
    if not is_whole:
        return not any(is_data) and len(table) > 1
    count = sum(is_data[position] for position in named)
    if count == 2 < len(named):
        raise ValueError(f"its row {cells} looks like a header, but other rows have its labels too. {_ASK}")
    return count <= 1


def _is_unusual_header(table: Table, request: Request) -> bool:
    """A first row that shares no label with the rest is a header if more speaks for that, and else is refused."""
    cells, last, rest = table.row(0), table.row(-1), Table(table.cells.iloc[1:])
    is_whole = len(cells) >= min(3, len(last)) and "?" not in cells and not (request.queries and "" in cells)
    if not is_whole or not len(rest) or any(_recurring(table, cells, request)):
        return False
    if any(map(request.known.recognizes, cells)):
        return False
    are_words = len(rest) > 4 and not any(re.match(NUMERIC, cell) for cell in cells)
    is_above_numbers = are_words and any(rest.share(position, NUMERIC) == 1 for position in range(len(cells)))
    is_foreign = sum(map(request.known.recognizes, last)) >= 2
    if re.match(COMMENT, cells[0]) or is_above_numbers or (is_foreign and request.asks):
        table.notes.append(f"took its first row, {cells}, as a header, since it is unlike the others")
        return True
    has_repeats = any(len(rest.sample(position)) < len(rest) for position in range(len(cells)))
    if not request.asks and (is_foreign or has_repeats or len(rest) > 4):
        raise ValueError(f"its first row shares no label with the rest, so it may be a header. {_ASK}")
    return False


def refuse_stray_header(table: Table, relation: int) -> None:
    """Refuse a header among the rows, below which the columns may come in another order."""
    labels = pd.Series(table[relation].unique())
    for label in labels[matches(labels, r"(?i)^\W*(relation|predicate|head|tail|subject|object|source|target)")][:20]:
        rows = table.equals(relation, label)
        cells = table.row(rows.argmax())
        if rows.argmax() and None not in find_roles(cells) and (repeats(table, cells) == rows).all():
            raise ValueError(
                f"{table.place(rows)}, {cells}, looks like a header, but there are rows above it. If files were "
                f"joined, give all the same header. If it is a triple, set `header={bool(table.names)}`"
            )
