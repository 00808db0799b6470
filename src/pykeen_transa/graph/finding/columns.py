"""Chooses the columns of head, relation and tail: by an option, else by their names, else by their places."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..formats.vocabulary import TEXT
from ..labels import COLUMNS
from .order import likelier_order, order_by_model
from .request import Request
from .roles import Roles, find_roles, plain
from .sheet import Sheet
from .truth import is_boolean, marks_false_rows

EDGE_LIST = "`relation_name='linked_to'`, or another name for its relation"


def table_width(sheet: Sheet, request: Request) -> int:
    """Return how many columns the table has. A few rows may have more cells."""
    if sheet.table.in_memory or sheet.table.names:
        return int(sheet.table.grid.shape[1])
    if not sheet.names:
        mostly = int(np.searchsorted(np.bincount(sheet.extents).cumsum(), len(sheet) / 2))
        return max(request.width, mostly)
    # R writes row numbers, but no name above them.
    if (sheet.extents == len(sheet.names) + 1).all() and _counts_up(sheet, 0):
        sheet.names = ["", *sheet.names]
    return max(request.width, len(sheet.names))


def locate(sheet: Sheet, column: str | int) -> int | None:
    """Return the position of a column that an option names, or None if there is no such column."""
    if not isinstance(column, str):
        return column if 0 <= column < max(sheet.extents.max(initial=0), len(sheet.names), 3) else None
    if sheet.names.count(column) > 1:
        raise ValueError(f"it has several columns called {column!r}. Give their positions")
    return sheet.names.index(column) if column in sheet.names else None


def given_columns(sheet: Sheet, request: Request) -> Roles | None:
    """Return the columns that `columns` asks for."""
    if request.columns is None:
        return None
    positions: list[int] = []
    for column in request.columns:
        position = locate(sheet, column)
        if position is None and isinstance(column, str):
            raise ValueError(f"it has no column {column!r}, but only {sheet.names}")
        if position is None:
            raise ValueError(f"it has only {sheet.extents.max(initial=0)} columns, and `columns` asks for another")
        positions.append(position)
    if len(set(positions)) < len(positions):
        raise ValueError("`columns` has one column twice, by its name and by its position")
    return _as_roles(positions)


def named_columns(sheet: Sheet, free: list[int], request: Request) -> Roles | None:
    """Return the columns that the usual names point to, among the `free` ones."""
    names = [name if position in free else "" for position, name in enumerate(sheet.names)]
    roles = find_roles(names)
    if roles.relation is not None and plain(names[roles.relation]) == "label" and is_boolean(sheet, roles.relation):
        roles = roles._replace(relation=None)
    if len(roles.found) < 2:
        return None
    if request.relation_name:
        return _edge_list(sheet, roles)
    if len(roles.found) == 3:
        return roles
    columns = [position for position in free if position in roles.found or not _is_index(sheet, position)]
    others = [position for position in columns if position not in roles.found and sheet.column(position).any()]
    # Queries may lack the column that they ask for.
    is_ours = all(names[position] in COLUMNS for position in roles.found)
    if request.queries and (is_ours or not any(_has_known_labels(sheet, other, request) for other in others)):
        return roles
    # A third column of any name will do, if it stands where the missing one belongs.
    if len(columns) == 3 and all(role in (None, column) for role, column in zip(roles, columns, strict=True)):
        return Roles(*columns)
    raise ValueError(_describe_missing(sheet, roles, others))


def _has_known_labels(sheet: Sheet, position: int, request: Request) -> bool:
    return any(map(request.is_known, sheet.values(position)[:100].to_pylist()))


def _edge_list(sheet: Sheet, roles: Roles) -> Roles | None:
    if roles.head is None or roles.tail is None:
        return None
    if roles.relation is not None and len(sheet.values(roles.relation)) > 1:
        raise ValueError(
            f"it has relations of its own in column {sheet.describe(roles.relation)}. Leave out `relation_name`, "
            f"or add {sheet.advice(roles.head, roles.tail)} to give all rows that one"
        )
    return roles._replace(relation=None)


def _describe_missing(sheet: Sheet, roles: Roles, others: list[int]) -> str:
    missing = COLUMNS[roles.index(None)]
    problem = f"none of its columns, {[name for name in sheet.names if name]}, has a usual name for the {missing}"
    words = [position for position in others if not sheet.is_numeric(position) and not is_boolean(sheet, position)]
    choices = [sheet.advice(*(other if role is None else role for role in roles)) for other in words[:4]]
    if missing != "relation":
        return f"{problem}. Set {' or '.join(choices) or '`columns` to the three that you want'}"
    if not choices:
        return f"{problem}. If it is an edge list, set {EDGE_LIST}" + (". Else set `columns`" if others else "")
    return f"{problem}. Set {' or '.join(choices)}. If it is an edge list, set {EDGE_LIST}"


def placed_columns(sheet: Sheet, free: list[int], request: Request) -> Roles:
    """Return the columns of a table that has no usual names, which must then have no further ones."""
    used = free
    if len(used) > request.width:
        used = [position for position in used if sheet.column(position).any()]
    if len(used) > request.width and _is_index(sheet, used[0], used[1:]):
        used = used[1:]
    if len(used) > request.width and request.truth_column is False:
        used = used[: request.width] + [other for other in used[request.width :] if not is_boolean(sheet, other)]
    if len(used) < request.width and request.queries and not sheet.table.in_memory:
        used = free[: request.width]
    if request.model and not request.relation_name and len(used) >= 3:
        has_verdicts = request.truth_column is not False and any(marks_false_rows(sheet, other) for other in used[3:])
        used = used if has_verdicts else order_by_model(sheet, used, request.model) or used
    has_two = not request.queries and len(sheet) > 0 and sheet.filled.max() == 2
    if len(used) == request.width and (request.relation_name or not has_two):
        return _as_roles(used)
    raise ValueError(_describe_width(sheet, [position for position in used if sheet.column(position).any()], request))


def _describe_width(sheet: Sheet, used: list[int], request: Request) -> str:
    example = sheet.names or sheet.cells(0)
    if len(used) == 2:
        return f"it has only two columns, {example}. If it is an edge list, set {EDGE_LIST}"
    if len(used) < 2:
        return f"it has only one column, {example}, and a triple needs the three columns head, relation and tail"
    problem = f"it has {len(used)} columns, {example}"
    verdicts = [position for position in used if marks_false_rows(sheet, position)]
    if len(verdicts) == 1 and len(used) == request.width + 1:
        return f"{problem}, and {describe_truth(sheet, verdicts[0])}"
    if request.relation_name:
        return f"{problem}. Set `columns` to the two that you want, or leave out `relation_name`"
    words = [position for position in used if not sheet.is_numeric(position) and sheet.share(position, r"[\pL\pN]")]
    if len(words) == 3:
        guess = likelier_order(sheet, words) or words
        return f"{problem}. Set `columns` to the three that you want, which seem to be {sheet.advice(*guess)}"
    return f"{problem}. Set `columns` to the three that you want"


def describe_truth(sheet: Sheet, position: int) -> str:
    return (
        f"column {sheet.describe(position)} seems to mark rows as true or false. "
        f"Set `truth_column={sheet.reference(position)!r}` if so, or `truth_column=False` if all rows are facts"
    )


def _as_roles(positions: list[int]) -> Roles:
    return Roles(*positions) if len(positions) == 3 else Roles(positions[0], None, positions[1])


def _is_index(sheet: Sheet, position: int, following: list[int] | None = None) -> bool:
    """Say whether a column is the row numbers that pandas writes."""
    if position == 0 and sheet.names[:1] in ([""], ["Unnamed: 0"], ["index"]):
        return True
    if not following or len(following) not in (2, 3) or not _counts_up(sheet, position):
        return False
    # Numbered heads count up too, but then the relations come next, and are fewer than what follows them.
    return len(following) == 3 and len(sheet.values(following[1])) <= len(sheet.values(following[0]))


def _counts_up(sheet: Sheet, position: int) -> bool:
    labels = sheet.labels.take(sheet.column(position))
    start = labels[0].as_py() if len(labels) else None
    return start in ("0", "1") and labels.equals(pc.cast(pa.array(np.arange(len(labels)) + int(start)), TEXT))
