"""What the reader returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .labels import COLUMNS


@dataclass(frozen=True)
class Reading:
    """Triples as they came in."""

    #: The categorical columns head, relation and tail: in order, repeats included, numbered from 0. A gap is "".
    #: Head and tail have the same categories.
    rows: pd.DataFrame
    #: Whether each row is true, if a `truth_column` was named and found.
    truth: np.ndarray | None
    #: The caller's own DataFrame, if there was one. Its rows and `rows` match one to one.
    frame: pd.DataFrame | None
    #: The source, its columns, the counts and an example, for people.
    summary: str

    @property
    def true_rows(self) -> pd.DataFrame:
        """The rows that state facts."""
        return self.rows if self.truth is None else self.rows[self.truth]

    @property
    def false_rows(self) -> pd.DataFrame:
        """The rows marked as false."""
        return self.rows[:0] if self.truth is None else self.rows[~self.truth]


def summarize(source: str, rows: pd.DataFrame, truth: np.ndarray | None, columns: str, queries: bool) -> str:
    """Say what was read, so that a user sees at once if it is not what they meant."""
    summary = f"Read {_count(len(rows), 'query', 'queries') if queries else _count(len(rows), 'triple', 'triples')}"
    summary += f" from {source}" + (f" (columns {columns})" if columns else "")
    if not queries:
        entities, relations = (len(rows[name].cat.categories) for name in ("head", "relation"))
        summary += f": {_count(entities, 'entity', 'entities')}, {_count(relations, 'relation', 'relations')}"
    if truth is not None:
        summary += f"; {np.count_nonzero(~truth):,} marked as false"
    if rows.empty:
        return f"{summary}."
    example = ", ".join(f"{name} {rows[name].iloc[0][:80] or '?'!r}" for name in COLUMNS)
    return f"{summary}.\nThe first: {example}."


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
