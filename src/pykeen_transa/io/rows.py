"""What further columns say of a row: whether `where` selects it, whether it is true, and whether it is directed."""

import operator
import re

import numpy as np

from .roles import ROLES, Roles, plain
from .table import Request, Table, matches

_YES = r"\+?1(\.0*)?|[+txy✓✔]|true|yes|ok|pos(itive)?|correct|valid|accept(ed)?|approved?|confirmed|wahr|vrai|ja|oui"
#: These say no in a column of any other content too.
_PLAINLY_NO = r"not(\|.*)?|reject(ed)?|refuted|negated"
_NO = rf"-1(\.0*)?|0([.,]0*)?%?|[-fn✗]|false|no|neg(ative)?|incorrect|wrong|invalid|falsch|faux|nein|non|{_PLAINLY_NO}"
_TRUTH_NAMES = "(is)?(label|truth|true|valid|correct|positive|y|class|target|verdict)"
_CONFIDENCE_NAMES = ".*(confidence|conf|probability|prob|score|weight|belief)"
#: Under such a name, "yes" says that the triple is false.
_NEGATED_NAMES = "(is)?(not|negated|negation|negative|false|fake|wrong|corrupt|corrupted|rejected|retracted)"
_SIGNS = {"!=": operator.ne, "<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt, "=": operator.eq}


def select(table: Table, roles: Roles, request: Request) -> list[int | None]:
    """Keep the rows that meet each condition of `where`, and return the columns that those are about."""
    positions = {f"column {position + 1}": position for position in table.cells} | dict(zip(ROLES, roles, strict=True))
    positions |= {name: position for position, name in enumerate(table.names)}
    keep, used = np.ones(len(table), bool), []
    for condition in filter(None, (request.layout.get("where") or "").split(" and ")):
        # A name by itself asks for a filled cell.
        parts = [*re.split(f"({'|'.join(_SIGNS)})=?", condition, maxsplit=1), "!=", ""]
        name, sign, value = (part.strip(" '\"") for part in parts[:3])
        if name not in positions and not (request.truth_optional or request.asks):
            raise ValueError(f"it has no column {name!r} for `where`, but only {list(positions)}")
        if name not in positions:
            continue
        cells, compare = table[positions[name]], _SIGNS[sign]
        try:
            numbers = (cells.replace("", "nan").astype(object).astype(float), float(value)) if sign[0] in "<>" else None
        except ValueError as error:
            raise ValueError(f"`where` needs numbers for {condition!r}, but {error}") from None
        keep &= compare(*numbers or (cells, value)).to_numpy(bool)
        used.append(positions[name])
    table.drop(~keep, "row(s) that `where` does not select")
    return used


def verdict_of(cell: str) -> bool | None:
    """Return what one cell of a `verdict` column says, or None if it says neither yes nor no."""
    yes, no = (re.fullmatch(f"(?i)({words})[.!]?", cell.strip()) for words in (_YES, _NO))
    return True if yes else False if no else None


def is_flag(table: Table, position: int) -> bool:
    return table.share(position, f"(?i)^({_YES}|{_NO})$") == 1


def is_direction(table: Table, position: int) -> bool:
    return bool(table.names) and table.share(position, "(?i)^(directed|undirected|mutual)$") == 1


def _verdicts(table: Table, position: int) -> tuple[np.ndarray, np.ndarray]:
    """Say which rows a column calls true, and which false."""
    column, name = table[position], plain(table.name(position))
    yes, no, plainly_no = (matches(column, f"(?i)^({words})[.!]?$") for words in (_YES, _NO, _PLAINLY_NO))
    if re.fullmatch(_NEGATED_NAMES, name):
        return (no & ~plainly_no) | (column == "").to_numpy(bool), yes | plainly_no
    if name != "verdict" and matches(column[no], "(?i)^not").any():
        return ~no, no  # Among qualifiers, only the negation says that a row is false.
    confidence = r"^-?[\d.]" if re.fullmatch(_CONFIDENCE_NAMES, name) else r"^(0?[.,]\d+|[\d.]+([eE]-\d+|%))$"
    return yes | (matches(column, confidence) & ~no), no


def refuse_doubts(table: Table, others: list[int], request: Request) -> None:
    """Refuse to take all rows as facts if one of the other columns says no to some."""
    for position in others if request.layout.get("truth_column") is None and not request.queries else ():
        true, false = _verdicts(table, position)
        column, name = table[position], plain(table.name(position))
        # Row numbers are 0 and 1 too, in a table of two rows.
        if not false.any() or (len(table) <= 2 and (position == 0 or name in ("id", "index"))):
            continue
        is_telling = bool(re.fullmatch(f"{_TRUTH_NAMES}|{_NEGATED_NAMES}|{_CONFIDENCE_NAMES}", name))
        share = (true | false)[(column != "").to_numpy(bool)].mean()
        # Zeros may be anything, such as counts, so under another name all cells have to be verdicts.
        has_words = true.any() and matches(column[false], "[a-zA-Z]").any()
        are_verdicts = share > 0.5 if is_telling or has_words else share == 1 and not false.all()
        if are_verdicts or matches(column[false], f"(?i)^({_PLAINLY_NO})$").any():
            raise ValueError(
                f"its column {table.describe(position)} seems to mark rows as true or false, as "
                f"{column[false].iloc[0]!r} does at {table.place(false)}. Set "
                f"`truth_column={table.reference(position)!r}` if so, or `truth_column=False` if all rows are facts"
            )


def read_truth(table: Table, position: int) -> np.ndarray:
    """Drop the rows that have no verdict, and return whether each of the others is true."""
    true, false = _verdicts(table, position)
    if (unclear := ~(true | false) & (table[position] != "").to_numpy(bool)).any():
        word = table[position][unclear].iloc[0]
        condition = f"{table.name(position) or f'column {position + 1}'} != {word}"
        raise ValueError(
            f"{table.place(unclear)} has {word!r} in column {table.describe(position)}, which is neither yes nor no. "
            f"Mend it, leave out such rows by `where={condition!r}`, or ignore the column by `truth_column=False`"
        )
    table.drop(~(true | false), f"row(s) with nothing in column {table.describe(position)}")
    return true[true | false]
