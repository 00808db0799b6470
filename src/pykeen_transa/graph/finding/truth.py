"""A column that marks rows as true or false."""

import re

import numpy as np

from .roles import plain
from .sheet import Sheet

_TRUE = {"1", "+1", "1.0", "true", "t", "yes", "y", "positive", "pos", "correct", "+", "wahr", "vrai"}
_FALSE = {"0", "-1", "0.0", "-1.0", "false", "f", "no", "n", "negative", "neg", "incorrect", "-", "falsch", "faux"}
_TRUTH_NAMES = re.compile("(is)?(label|truth|true|valid|correct|positive|y|class|target)")
#: Under such a name, "yes" says that the triple is false.
_NEGATED_NAMES = re.compile("(is)?(negated|negation|negative|false|fake|wrong|corrupt|corrupted)")
_COUNTER_NAMES = re.compile("|id|index|unnamed0")


def is_boolean(sheet: Sheet, position: int) -> bool:
    """Say whether a column has only words for true and false."""
    values = sheet.values(position)
    return 0 < len(values) <= 8 and {value.casefold() for value in values.to_pylist()} <= _TRUE | _FALSE


def marks_false_rows(sheet: Sheet, position: int) -> bool:
    """Say whether reading all rows as facts would go against this column."""
    if not is_boolean(sheet, position):
        return False
    name = _name(sheet, position)
    # Row numbers are 0 and 1 too, in a table of two rows.
    if len(sheet) <= 2 and (position == 0 or _COUNTER_NAMES.fullmatch(name or "?")):
        return False
    true, false = _verdicts(sheet, position)
    says_so = name is not None and bool(_TRUTH_NAMES.fullmatch(name) or _NEGATED_NAMES.fullmatch(name))
    return bool(false.any() and (true.any() or says_so))


def read_truth(sheet: Sheet, position: int) -> np.ndarray:
    """Return whether each row is true."""
    true, false = _verdicts(sheet, position)
    if not (clear := true | false).all():
        row = int(clear.argmin())
        value = sheet.labels[sheet.column(position)[row]].as_py()
        raise ValueError(
            f"{sheet.place(row)} has {value!r} in column {sheet.describe(position)}, "
            "which must be true or false, yes or no, 1 or 0, or 1 or -1"
        )
    return true


def _name(sheet: Sheet, position: int) -> str | None:
    return plain(sheet.names[position]) if position < len(sheet.names) else None


def _verdicts(sheet: Sheet, position: int) -> tuple[np.ndarray, np.ndarray]:
    """Say which rows the column calls true, and which false."""
    occurs, verdicts = sheet.occurs(position), np.zeros(len(sheet.labels), np.int8)
    words = [value.casefold() for value in sheet.labels.filter(occurs).to_pylist()]
    verdicts[occurs] = [(word in _TRUE) - (word in _FALSE) for word in words]
    rows = verdicts[sheet.column(position)]
    return (rows < 0, rows > 0) if _NEGATED_NAMES.fullmatch(_name(sheet, position) or "") else (rows > 0, rows < 0)
