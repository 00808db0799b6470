"""Reads a table of vectors for labels."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .formats import read_file
from .header import drop_comments
from .labels import Known
from .objects import as_table
from .table import NUMERIC, Table, describe, refusing

#: A file or a DataFrame with an id and its numbers in each row, or a mapping from ids to their numbers.
type VectorSource = str | os.PathLike[str] | Mapping[Any, Any] | pd.Series | pd.DataFrame


def read_vectors(source: VectorSource, known: Known, encoding: str | None = None, update: bool = False) -> pd.DataFrame:
    """Return float32 vectors, indexed by label, from a file, a DataFrame or a mapping. Labels may be new."""
    with refusing(f"vectors from {describe(source)}"):
        if isinstance(source, str | os.PathLike):
            source = read_file(source, {"encoding": encoding}, max_columns=10_000)
        if isinstance(source, Table):
            source = _without_header(source)
        elif isinstance(source, Mapping | pd.Series):
            source = pd.DataFrame(list(source.items()))
        if not isinstance(source, pd.DataFrame) or source.empty:
            raise ValueError("it is not a file, a DataFrame or a mapping with labels and their numbers")
        # The labels are in the first column that has neither fractions nor lists, or else in the index.
        first = source[:1].astype(object).iloc[0]
        is_label = [not isinstance(cell, float | np.floating | list | np.ndarray) for cell in first]
        source = source.set_index(source.columns[is_label.index(True)]) if any(is_label) else source
        labels = pd.Index(map(known.label, as_table(source.index.to_frame(), known)[0].tolist()), dtype=object)
        try:
            numbers = [np.array(column.tolist(), np.float32) for _, column in source.items()]
            vectors = pd.DataFrame(np.column_stack(numbers), labels)
        except (ValueError, TypeError) as error:
            raise ValueError(f"each label must be followed by as many numbers, and nothing else: {error}") from None
        if (is_bad := labels.duplicated() | ~np.isfinite(vectors.to_numpy()).all(axis=1)).any():
            raise ValueError(f"{labels[is_bad][0]!r} occurs twice, or lacks some of its numbers")
        if not update and not labels.isin(known.entities).any():
            raise ValueError(f"none of its labels, such as {labels[0]!r}, is in the graph")
    return vectors


def _without_header(table: Table) -> pd.DataFrame:
    """A header has words or counts its columns, and word2vec's has just two counts."""
    drop_comments(table)
    first = table.row(0)[1:] if len(table) else []
    counts_up = first == list(map(str, range(len(first)))) or (len(first) == 1 < len(table.row(-1)) - 1)
    has_header = counts_up or not all(re.match(NUMERIC, cell) for cell in first)
    return table.cells.iloc[int(has_header) :, table.filled().any(axis=0)]
