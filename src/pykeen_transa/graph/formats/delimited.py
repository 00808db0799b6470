"""Delimited text. Quotes are CSV quoting where the file bears that out, and else part of the labels."""

import csv
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow.compute as pc

from .dialect import Dialect
from .limits import MAX_LABEL
from .splitting import split
from .table import Table
from .text import Text


def read_delimited(text: Text, sample: Sequence[str], delimiter: str | None) -> Table:
    """Read a text whose first filled lines are the `sample`."""
    table = _split(text, Dialect.of(sample, delimiter))
    too_long = pc.utf8_length(table.labels).to_numpy() > MAX_LABEL
    if too_long.any():
        line = table.numbers[too_long[table.grid].any(axis=1).argmax()]
        raise ValueError(f"line {line} has a label longer than the limit of {MAX_LABEL:,} characters")
    return table


def _split(text: Text, dialect: Dialect) -> Table:
    literal = split(text, dialect, quoting=False) if dialect.delimiter == "\t" else None
    if literal and not _starts_with_quote(literal).any():
        return literal
    with suppress(csv.Error):  # No CSV writer leaves a cell such as: "Heroes" (album)
        quoted = split(text, dialect, quoting=True)
        # Two stray quotes would join all the lines between them into one label.
        if pc.any(pc.match_substring(quoted.labels, "\n")).as_py():
            literal = literal or split(text, dialect, quoting=False)
            return literal if _is_regular(literal) and literal.widths.min() != 1 else quoted
        if literal is None or not _is_regular(literal) or _written_with_quoting(literal):
            return quoted
    return literal or split(text, dialect, quoting=False)


def _starts_with_quote(table: Table) -> np.ndarray:
    return np.array(pc.starts_with(pc.ascii_ltrim(table.labels, " "), '"'))


def _is_regular(table: Table) -> bool:
    """Say whether the rows below any titles, and all that have a quoted cell, are equally long."""
    rows = np.flatnonzero(table.widths > 1)
    top, below = np.split(rows, [len(rows) // 10])
    quoted = top[_starts_with_quote(table)[table.grid[top]].any(axis=1)]
    return bool((table.widths[np.concatenate([quoted, below])] == table.widths[rows[-1:]]).all())


def _written_with_quoting(literal: Table) -> bool:
    """A program quotes either all text, or only labels that need it. Other quotes in a TSV file belong to a label."""
    is_quoted = _starts_with_quote(literal)
    is_bare = ~is_quoted
    is_bare[literal.grid[literal.widths == 1, 0]] = False  # A title may have been typed above the table.
    bare, quoted = literal.labels.filter(is_bare), literal.labels.filter(is_quoted)
    only_numbers_are_bare = pc.all(pc.match_substring_regex(bare, r"^ *[0-9.-]*$"), min_count=0).as_py()
    all_quotes_are_needed = pc.all(pc.match_substring_regex(quoted, '^ *".*[",;].')).as_py()
    return bool(only_numbers_are_bare or all_quotes_are_needed)
