"""Holds the chosen columns against the data, and refuses what would give another graph than the user means."""

import unicodedata

import numpy as np
import pyarrow.compute as pc

from ..formats.table import NESTED
from ..labels import COLUMNS
from .columns import EDGE_LIST, describe_truth
from .order import likelier_order
from .request import Request
from .roles import Roles, names_a_relation
from .sheet import Sheet
from .truth import is_boolean, marks_false_rows

#: A wrapping is on nearly all labels of a column.
_NEARLY_ALL = 0.8
#: A bracket that the label does not close, and one that it did not open.
_OPENS = r"^[^()]*\([^()]*(\([^()]*\)[^()]*)*$|^\[[^\]]*$|^\{[^}]*$|^<[^>]*$"
_CLOSES = r"^[^()]*(\([^()]*\)[^()]*)*\)[ .,;]*$|^[^\[]*\][ .,;]*$|^[^{]*\}[ .,;]*$|^[^<]*>[ .,;]*$"
#: What ends a statement. A sentence ends in a full stop too, but has spaces before.
_TERMINATED = r"[;,]$|^[^ .]+\.$"


def check_long_rows(sheet: Sheet, width: int, roles: Roles, request: Request) -> None:
    """Refuse a row with more cells than the table has columns, unless `columns` says to pass over them."""
    long = sheet.extents > width
    if not long.any():
        return
    row = int(long.argmax())
    problem = f"{sheet.place(row)} has more than {width} cells: {sheet.cells(row)}"
    if sheet.names or _has_split_labels(sheet, long, roles):
        raise ValueError(f"{problem}. Put a label that holds the delimiter in quotes")
    if request.columns is None:
        raise ValueError(
            f"{problem}. Put a label that holds the delimiter in quotes, "
            f"or set {sheet.advice(*roles.found)} if the further cells are no part of the triple"
        )
    sheet.notes.append(f"passed over further cells in {long.sum():,} row(s), the first at {sheet.place(row)}")


def _has_split_labels(sheet: Sheet, long: np.ndarray, roles: Roles) -> bool:
    """Say whether the long rows seem to have a label that was cut in two at the delimiter."""
    table = sheet.table
    if table.delimiter in (None, "\t"):
        return False
    # "Smith, John" leaves a cell that starts with a space.
    spaced = np.array(pc.starts_with(table.labels, " "))
    has_space = spaced[table.grid[sheet.rows[long]]].any() and not spaced[table.grid[sheet.rows[long.argmin()]]].any()
    relations = sheet.column(roles.relation)
    return bool(table.delimiter == " " or has_space or not np.isin(relations[long], relations[~long]).all())


def check_cells(sheet: Sheet, roles: Roles, request: Request) -> None:
    """Refuse an empty cell, unless these are queries, and a cell that is no label."""
    nested = sheet.code(NESTED)
    problems = []
    for name, position in zip(COLUMNS, roles, strict=True):
        column = sheet.column(position)
        if position is not None and not request.queries and not column.all():
            problems.append((int(column.argmin()), f"has no {name}"))
        if nested > 0 and (column == nested).any():
            problems.append((int((column == nested).argmax()), f"has a list or a record as its {name}, not one label"))
    if problems:
        row, problem = min(problems, key=lambda found: found[0])
        cells = ["..." if cell == NESTED else cell for cell in sheet.cells(row)]
        raise ValueError(f"{sheet.place(row)} {problem}: {cells}")


def check_wrapping(sheet: Sheet, roles: Roles, request: Request) -> None:
    """Refuse labels that still carry the brackets or the ending of the statement around them."""
    first, last = min(roles.found), max(roles.found)
    cells = sheet.cells(0)
    if last >= len(cells) or request.is_known(cells[first]) or request.is_known(cells[last]):
        return
    if _nearly_all(sheet, first, _OPENS) and _nearly_all(sheet, last, _CLOSES):
        raise ValueError(
            f"its labels carry the brackets around each row, as in {cells[first]!r} and {cells[last]!r}. "
            "Remove the brackets, so that a row has only its labels"
        )
    problem = f"its last labels carry the mark that ends each row, as in {cells[last]!r}. Remove it"
    if _nearly_all(sheet, last, r'[ >"]\.$'):
        raise ValueError(f"{problem}. RDF is read as it is, from a file and with no `delimiter`")
    is_terminated = _nearly_all(sheet, last, _TERMINATED) and not _nearly_all(sheet, first, "[.;,]$")
    if is_terminated and request.columns is None and len(sheet.values(last)) > 2:
        raise ValueError(f"{problem}, or if it is part of the labels, name the three `columns`")


def _nearly_all(sheet: Sheet, position: int, pattern: str) -> bool:
    top = sheet.labels.take(np.unique(sheet.column(position)[:1000]))
    return pc.mean(pc.match_substring_regex(top, pattern)).as_py() >= _NEARLY_ALL


def check_truth(sheet: Sheet, others: list[int]) -> None:
    """Refuse to take rows as facts that one of the other columns calls false."""
    for position in others:
        if marks_false_rows(sheet, position):
            raise ValueError(f"its {describe_truth(sheet, position)}")


def check_relations(sheet: Sheet, positions: list[int], others: list[int], by_name: bool) -> None:
    """Refuse a relation column that holds something else."""
    head, relation, tail = positions
    as_it_is = f"If column {sheet.describe(relation)} does hold the relations, set {sheet.advice(*positions)}"
    if order := likelier_order(sheet, positions, trusted=by_name):
        problem = f"its column {sheet.describe(relation)} seems to hold entities"
        if sheet.is_numeric(order[1]) and sheet.share(order[1], r"\.") > 0:
            remedy = f"If it is an edge list with weights, set {sheet.advice(order[0], order[2])} and {EDGE_LIST}"
            raise ValueError(f"{problem}. {remedy}. {as_it_is}")
        problem += f", and column {sheet.describe(order[1])} the relations"
        raise ValueError(f"{problem}. If so, set {sheet.advice(*order)}. {as_it_is}")
    if by_name and (better := _better_relation(sheet, relation, others)) is not None:
        example = sheet.values(relation)[:3].to_pylist()
        raise ValueError(
            f"its column {sheet.describe(relation)} has only {example}, and column {sheet.describe(better)} seems to "
            f"hold the relations. If so, set {sheet.advice(head, better, tail)}. {as_it_is}"
        )
    if by_name and not names_a_relation(sheet.names[relation], surely=True) and _is_row_id(sheet, relation):
        raise ValueError(
            f"its column {sheet.describe(relation)} is different in each row. Set `columns` to the three that you "
            f"want, or for an edge list, {sheet.advice(head, tail)} and {EDGE_LIST}. {as_it_is}"
        )


def _is_row_id(sheet: Sheet, position: int) -> bool:
    return len(sheet.values(position)) == len(sheet) >= 20


def _better_relation(sheet: Sheet, relation: int, others: list[int]) -> int | None:
    """Return a column that tells the rows apart where the chosen one does not, as Gephi's Label beside its Type."""
    values = sheet.values(relation)
    is_direction = len(values) <= 3 and sheet.share(relation, "(?i)^(directed|undirected|mutual)$") == 1
    if len(values) > 1 and not is_direction:
        return None
    varied = [other for other in others if len(sheet.values(other)) > 1 and not is_boolean(sheet, other)]
    named = [other for other in varied if names_a_relation(sheet.names[other]) and not _is_row_id(sheet, other)]
    if names_a_relation(sheet.names[relation], surely=True):
        # A graph may well have one relation, and a column for where each fact comes from.
        return next((other for other in named if names_a_relation(sheet.names[other], surely=True)), None)
    words = [other for other in varied if not sheet.is_numeric(other) and 2 * len(sheet.values(other)) <= len(sheet)]
    return next(iter(named + words), None)


def check_spelling(sheet: Sheet, head: int, relation: int, tail: int) -> None:
    """Refuse ids that are 7 at one end and 7.0 at the other, and point out relations that look like slips."""
    for floats, integers in ((head, tail), (tail, head)):
        if _nearly_all(sheet, floats, r"^\d+\.0$") and sheet.share(floats, r"^\d+\.0$") == 1:
            whole = pc.utf8_slice_codeunits(sheet.values(floats), 0, -2)
            if both := whole.filter(pc.is_in(whole, sheet.values(integers)))[:1].to_pylist():
                raise ValueError(
                    f"its column {sheet.describe(floats)} has '{both[0]}.0' where column {sheet.describe(integers)} "
                    f"has '{both[0]}'. Save both as integers, or if these are two entities, name the three `columns`"
                )
    spellings: dict[str, str] = {}
    for label in sheet.values(relation).to_pylist():
        first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().removesuffix("."), label)
        if first != label:
            sheet.notes.append(f"{min(first, label)!r} and {max(first, label)!r} count as two relations")
            return
