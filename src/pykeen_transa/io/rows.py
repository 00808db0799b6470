"""What further columns say of a row: whether `where` selects it, whether it is true, and whether it is directed."""

import operator
import re

import numpy as np

from .roles import ROLES, SURE_RELATION, Roles, find, find_roles, plain
from .table import Request, Table, matches

_YES = r"\+?1(\.0*)?|[+txy✓✔]|true|yes|ok|pos(itive)?|correct|valid|accept(ed)?|approved?|confirmed|wahr|vrai|ja|oui"
#: These say no in a column of any other content too.
_PLAINLY_NO = r"not(\|.*)?|reject(ed)?|refuted|negated"
_NO = rf"-1(\.0*)?|0([.,]0*)?%?|[-fn✗]|false|no|neg(ative)?|incorrect|wrong|invalid|falsch|faux|nein|non|{_PLAINLY_NO}"
_NEGATION = r"(?i)^not(\b|_)"
_TRUTH_NAMES = "(is)?(label|truth|true|valid|correct|positive|y|class|target|verdict)"
_CONFIDENCE_NAMES = ".*(confidence|conf|probability|prob|score|weight|belief)"
#: Under such a name, "yes" says that the triple is false.
_NEGATED_NAMES = "(is)?(not|negated|negation|negative|false|fake|wrong|corrupt|corrupted|rejected|retracted)"
#: Under such a name, "Not Fade Away" says nothing of its row.
_TITLE_NAMES = ".*title|(head|tail|subject|object|source|target)name"
_SIGNS = {"!=": operator.ne, "<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt, "=": operator.eq}


def select(table: Table, roles: Roles, request: Request) -> list[int | None]:
    """Keep the rows that meet each condition of `where`, and return the columns that those are about."""
    positions = {f"column {position + 1}": position for position in table.cells} | dict(zip(ROLES, roles, strict=True))
    keep, used = np.ones(len(table), bool), []
    for condition in filter(None, (request.layout.get("where") or "").split(" and ")):
        # A name by itself asks for a filled cell.
        parts = [*re.split(f"({'|'.join(_SIGNS)})=?", condition, maxsplit=1), "!=", ""]
        name, sign, value = (part.strip(" '\"") for part in parts[:3])
        if (position := table.locate(name)) is None and name.casefold() not in positions:
            table.lacks.add(f"{name!r} for `where`")
            continue
        used.append(positions[name.casefold()] if position is None else position)
        cells, compare = table[used[-1]], _SIGNS[sign]
        try:
            numbers = (cells.replace("", "nan").astype(object).astype(float), float(value)) if sign[0] in "<>" else None
        except ValueError as error:
            raise ValueError(f"`where` needs numbers for {condition!r}, but {error}") from None
        keep &= compare(*numbers or (cells, value)).to_numpy(bool)
    table.drop(~keep, "row(s) that `where` does not select")
    return used


def where_also(request: Request, *conditions: str) -> str:
    """Spell the `where` that adds these conditions to the caller's."""
    return f"`where={' and '.join(filter(None, [request.layout.get('where'), *conditions]))!r}`"


def _without(table: Table, position: int, rows: np.ndarray, request: Request) -> str:
    name, words = table.name(position) or f"column {position + 1}", table[position][rows].unique()[:5]
    option = where_also(request, *(f"{name} != {word}" for word in words))
    return f"{option} to leave out the rows with {' or '.join(map(repr, words))}"


def truth_column(table: Table, request: Request) -> int | None:
    """Return the column that the option names, or else the one called `verdict`."""
    if (column := request.layout.get("truth_column")) is not None:
        return None if column is False else table.locate(column)
    found = [position for position, name in enumerate(table.names) if plain(name) == "verdict" and not request.queries]
    if len(found) > 1:
        raise ValueError(f"it has {len(found)} columns of verdicts. Put them into one")
    return found[0] if found else None


def verdict_of(cell: str) -> bool | None:
    """Return what one cell of a `verdict` column says, or None if it says neither yes nor no."""
    yes, no = (re.fullmatch(f"(?i)({words})[.!]?", cell.strip()) for words in (_YES, _NO))
    return True if yes else False if no else None


def is_flag(table: Table, position: int) -> bool:
    return table.share(position, f"(?i)^({_YES}|{_NO})$") == 1


def is_direction(table: Table, position: int) -> bool:
    """Say whether a column is like Gephi's "Type". Under a role's sure name, "directed" is a label like any other."""
    if not table.names or table.share(position, "(?i)^(directed|undirected|mutual)$") < 1:
        return False
    is_relation = find([table.name(position)], [*SURE_RELATION, "label|property|r|p"]) is not None
    return not is_relation and position not in find_roles(table.names)[::2]


def _verdicts(table: Table, position: int) -> tuple[np.ndarray, np.ndarray]:
    """Say which rows a column calls true, and which false."""
    column, name = table[position], plain(table.name(position))
    yes, no, plainly_no = (matches(column, f"(?i)^({words})[.!]?$") for words in (_YES, _NO, _PLAINLY_NO))
    if re.fullmatch(_NEGATED_NAMES, name):
        return (no & ~plainly_no) | table.equals(position, ""), yes | plainly_no
    # Among qualifiers, only a negation says that a row is false. Among verdicts, it may be "not sure".
    if name != "verdict" and (negated := matches(column, _NEGATION)).any() and not (yes | no)[~negated].any():
        return ~negated, negated
    confidence = r"^-?[\d.]" if re.fullmatch(_CONFIDENCE_NAMES, name) else r"^(0?[.,]\d+|[\d.]+([eE]-\d+|%))$"
    return yes | (matches(column, confidence) & ~no), no


def refuse_unnamed_truth(table: Table, others: list[int], request: Request) -> None:
    """Refuse to take all rows as facts if one of the other columns says no to some, or yes to only some."""
    if request.layout.get("truth_column") is not None or request.queries:
        return
    for position in others:
        column, name = table[position], plain(table.name(position))
        # Row numbers are 0 and 1 too, in a table of two rows.
        if re.fullmatch(_TITLE_NAMES, name) or (len(table) <= 2 and (position == 0 or name in ("id", "index"))):
            continue
        (true, false), blank = _verdicts(table, position), table.equals(position, "")
        says_yes = true.any() and matches(column[true], f"(?i)^({_YES})[.!]?$").all()
        is_ticked = says_yes and blank.any() and (true | blank).all()
        plainly_no = matches(column, f"{_NEGATION}|^({_PLAINLY_NO})$")
        if not (false.any() or plainly_no.any() or is_ticked):
            continue
        is_telling = bool(re.fullmatch(f"{_TRUTH_NAMES}|{_NEGATED_NAMES}|{_CONFIDENCE_NAMES}", name))
        share = (true | false)[~blank].mean()
        # Zeros may be anything, such as counts, so under another name all cells have to be verdicts.
        has_words = true.any() and matches(column[false], "[a-zA-Z]").any()
        if plainly_no.any() or (share > 0.5 if is_telling or has_words else share == 1 and not false.all()):
            # Under a name such as "deprecated", it is the rows with a yes that have to go.
            marked = true if is_ticked or (says_yes and not is_telling and not plainly_no.any()) else false | plainly_no
            kept = f"only the rows such as those with {column[true].iloc[0]!r}" if true.any() else "no row"
            raise ValueError(
                f"its column {table.describe(position)} seems to mark rows as true or false, as "
                f"{column[marked].iloc[0]!r} does at {table.place(marked)}. Set "
                f"`truth_column={table.reference(position)!r}` to take {kept} as true, `truth_column=False` if all "
                f"rows are facts, or {_without(table, position, marked, request)}"
            )


def read_truth(table: Table, position: int, request: Request) -> np.ndarray:
    """Drop the rows that have no verdict, and return whether each of the others is true."""
    true, false = _verdicts(table, position)
    if (unclear := ~(true | false) & ~table.equals(position, "")).any():
        ignoring = "" if plain(table.name(position)) == "verdict" else ", or `truth_column=False` if all rows are facts"
        raise ValueError(
            f"{table.place(unclear)} has {table[position][unclear].iloc[0]!r} in column {table.describe(position)}, "
            f"which is neither yes nor no. Mend it, or set {_without(table, position, unclear, request)}{ignoring}"
        )
    table.drop(~(true | false), f"row(s) with nothing in column {table.describe(position)}")
    return true[true | false]
