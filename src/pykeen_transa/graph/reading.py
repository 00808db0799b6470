"""What the reader returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Reading:
    """Triples as they came in."""

    #: The categorical columns head, relation and tail: in order, repeats included, numbered from 0. A gap is "".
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
