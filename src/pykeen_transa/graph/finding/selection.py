"""The one step that finds head, relation and tail in a table, whatever format it came in."""

from dataclasses import dataclass

import numpy as np

from . import checks
from .columns import given_columns, locate, named_columns, placed_columns, table_width
from .header import refuse_stray_header, settle_first_row, take_header
from .request import Request
from .roles import Roles
from .sheet import Sheet
from .truth import read_truth


@dataclass(frozen=True)
class Selection:
    roles: Roles
    #: Whether each row is true, if a column says so.
    truth: np.ndarray | None = None


def select(sheet: Sheet, request: Request) -> Selection:
    """Drop the sheet's rows that are no triples, and choose its columns."""
    take_header(sheet, request)
    if not len(sheet):
        # With a model at hand, a program may ask about nothing.
        if sheet.table.in_memory and request.model:
            return Selection(Roles(0, 1, 2))
        raise ValueError("it holds no triples" + "".join(f" ({note})" for note in sheet.notes))
    if sheet.table.is_graph:
        return Selection(Roles(0, 1, 2))

    truth = _truth_position(sheet, request)
    width = max(table_width(sheet, request), 0 if truth is None else truth + 1)
    free = [position for position in range(width) if position != truth]
    given = given_columns(sheet, request)
    named = None if given else named_columns(sheet, free, request)
    roles = given or named or placed_columns(sheet, free, request)
    if truth in roles.found:
        raise ValueError("`truth_column` cannot be one of `columns`")
    others = [position for position in free if position not in roles.found]

    checks.check_long_rows(sheet, max(width, max(roles.found) + 1), roles, request)
    checks.check_cells(sheet, roles, request)
    checks.check_wrapping(sheet, roles, request)
    settle_first_row(sheet, roles.found, request)
    if not request.queries:
        if truth is None and request.truth_column is not False:
            checks.check_truth(sheet, others)
        if roles.relation is not None and request.header is None and not request.model:
            refuse_stray_header(sheet, roles.relation)
        if roles.relation is not None and not given and not request.model:
            checks.check_relations(sheet, roles.found, others, by_name=bool(named))
            checks.check_spelling(sheet, *roles.found)
    return Selection(roles, None if truth is None else read_truth(sheet, truth))


def _truth_position(sheet: Sheet, request: Request) -> int | None:
    if request.truth_column is None or request.truth_column is False:
        return None
    position = locate(sheet, request.truth_column)
    if position is None and not request.truth_optional:
        raise ValueError(
            f"it has no column for `truth_column={request.truth_column!r}`: {sheet.names or sheet.cells(0)}"
        )
    return position
