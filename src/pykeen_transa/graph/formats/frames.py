"""DataFrames."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from .table import NESTED, Table
from .vocabulary import TEXT, Vocabulary

#: Past this, a float no longer holds every integer.
_EXACT = 2**53


def column_names(frame: pd.DataFrame) -> list[str] | None:
    """Return the names, or None if the columns only have their positions."""
    return None if list(frame.columns) == list(range(frame.shape[1])) else list(map(str, frame.columns))


def read_frame(frame: pd.DataFrame, needed: Collection[int] | None, is_known: Callable[[str], bool]) -> Table:
    """Turn a frame's cells into text.

    :param needed: The columns of the triples, if their names tell. Of the others, only those with few values are read.
    :param is_known: Whether a trained model has a label.
    """
    vocabulary, parts = Vocabulary(), {}
    for position in range(frame.shape[1]):
        column = frame.iloc[:, position]
        if needed is None or position in needed or _has_few_values(column):
            codes, texts = _as_text(column, is_known)
            vocabulary.add(texts)
            parts[position] = codes, len(texts)
    labels, numbered = vocabulary.finish()
    grid = np.zeros(frame.shape, np.int32, order="F")
    for position, (codes, count) in parts.items():
        # A gap has the code -1, and so takes the 0 at the end.
        grid[:, position] = np.append(numbered[:count], 0)[codes]
        numbered = numbered[count:]
    widths = np.broadcast_to(frame.shape[1], len(frame))
    return Table(labels, grid, widths, np.arange(len(frame)), "row {}, counted from 0,", column_names(frame))


def _has_few_values(column: pd.Series) -> bool:
    return len(set(map(_cell, column.iloc[:1000].tolist()))) <= 500


def _as_text(column: pd.Series, is_known: Callable[[str], bool]) -> tuple[np.ndarray, pa.Array]:
    """Return the position of each cell among the distinct ones, or -1 for a gap, and those as text."""
    is_nested = isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_nested(column.dtype.pyarrow_dtype)
    if is_nested:
        return np.where(column.isna(), -1, 0), pa.array([NESTED], TEXT)
    if column.dtype == object and pd.api.types.infer_dtype(column) not in ("string", "integer", "floating"):
        # As text, since 1 and True are equal, and a list has no hash.
        column = column.map(_cell, na_action="ignore")
    codes, distinct = pd.factorize(column)
    if isinstance(distinct.dtype, pd.StringDtype):
        return codes, pa.array(distinct.to_numpy(object), TEXT)
    values = distinct.tolist()
    # One gap makes pandas turn a column of integer ids into floats.
    are_whole = all(isinstance(value, float) and value.is_integer() and abs(value) < _EXACT for value in values)
    if are_whole and not any(is_known(str(value)) for value in values):
        values = list(map(int, values))
    return codes, pa.array(list(map(_cell, values)), TEXT)


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return NESTED if isinstance(value, list | dict | set | np.ndarray) else str(value)
