"""Takes away the rows that are no triples: titles, headers, and triples that were commented out."""

import re

import numpy as np
import pyarrow.compute as pc

from .request import Request
from .roles import Roles, find_roles, is_terse, names_a_relation, plain
from .sheet import Sheet

#: A header is looked for among this many rows that have more than one cell.
_TOP = 100
_RELATION_WORDS = ("relation", "relationship", "predicate")
_ASK = "Set `header=True` if it is one, or `header=False` if it is a triple"


def take_header(sheet: Sheet, request: Request) -> None:
    """Drop the titles and the header, and give the sheet the header's names."""
    if not sheet.names and len(sheet):
        # A title is a lone cell above the table. Above a header that we know, it may have more.
        start = 0 if sheet.table.in_memory else int(np.argmax(sheet.filled > 1))
        known = None if request.header is False else _find_header(sheet, start, request)
        _drop_titles(sheet, start if known is None else known)
        if known is not None or request.header:
            sheet.names = sheet.cells(0)
    # Files that were joined repeat their header.
    could_be_a_triple = sheet.table.names is not None and all(map(is_terse, sheet.names))
    if sheet.names and not sheet.table.is_graph and not could_be_a_triple:
        sheet.keep(~sheet.repeats(sheet.names))
    if sheet.table.delimiter:
        _drop_commented_out(sheet)


def _find_header(sheet: Sheet, start: int, request: Request) -> int | None:
    wanted = set(request.column_names)
    widths_above = set()
    for row in range(start, min(len(sheet), 1 if sheet.table.in_memory else start + _TOP)):
        # Titles do not have the shape of the table below them.
        if sheet.filled[row] not in widths_above:
            cells = sheet.cells(row)
            if wanted <= set(cells) if wanted else _is_header(sheet, row, cells, request):
                return row
        if sheet.filled[row] >= request.width:
            if 2 * np.count_nonzero(sheet.filled == sheet.filled[row]) > len(sheet) or request.queries:
                break
            widths_above.add(sheet.filled[row])
    if wanted:
        missing = [name for name in request.column_names if name not in sheet.cells(start)]
        raise ValueError(f"it has no header with the columns {missing}. Its first row is {sheet.cells(start)}")
    return None


def _is_header(sheet: Sheet, row: int, cells: list[str], request: Request) -> bool:
    # pandas heads its index column with nothing, and unnamed columns with their numbers.
    if len(cells) > request.width and cells == ["", *map(str, range(len(cells) - 1))]:
        return True
    if isinstance(request.truth_column, str) and request.truth_column in cells:
        return True
    roles = find_roles(cells)
    if len(roles.found) < 2:
        return False
    if request.header or (len(roles.found) == 3 and not cells[0]):
        return True
    terse = any(is_terse(cells[position]) for position in roles.found)
    if sheet.table.in_memory and (terse or len(roles.found) < 3):
        return False
    if all(map(request.is_known, filter(None, cells))):
        return False
    if len(roles.found) == min(3, sheet.filled[row]):
        return not _is_triple(sheet, row, cells, roles, terse)
    # With only some of the usual names, nothing may speak against it.
    others = ~sheet.repeats(cells)
    occurs = any(_occurs(sheet, cell, [position], others) for position, cell in enumerate(cells) if cell)
    return bool(others[row:].any()) and not (terse or occurs or any(map(request.is_known, cells)))


def _is_triple(sheet: Sheet, row: int, cells: list[str], roles: Roles, terse: bool) -> bool:
    """Say whether a row of usual names is data all the same, as `e2 r e1` is above `e2 r e3`."""
    entities, relation = _names_in_data(sheet, cells, roles)
    if relation and entities >= (1 if terse else 2):
        return True
    # "head" and "tail" are also parts of an animal, and "type" is also a relation.
    is_unclear = entities == 1 if relation else entities == 2 and terse
    if not is_unclear:
        return False
    if roles.relation is None:
        return True
    if not relation and names_a_relation(cells[roles.relation], surely=True):
        return False
    raise ValueError(f"{sheet.place(row)}, {cells}, looks like a header, but other rows have its labels too. {_ASK}")


def _names_in_data(sheet: Sheet, cells: list[str], roles: Roles) -> tuple[int, bool]:
    """Count the names for head and tail that occur as entities, and say whether that for the relation occurs as one."""
    others = ~sheet.repeats(cells)
    ends = [position for position in (roles.head, roles.tail) if position is not None]
    entities = sum(_occurs(sheet, cells[position], ends, others) for position in ends)
    return entities, roles.relation is not None and _occurs(sheet, cells[roles.relation], [roles.relation], others)


def _occurs(sheet: Sheet, label: str, positions: list[int], rows: np.ndarray) -> bool:
    """Say whether these rows have the label in these columns, or one that differs only in its number."""
    if numbered := re.fullmatch(r"([A-Za-z_ ]+)[0-9]+", label):
        alike = np.array(pc.match_substring_regex(sheet.labels, f"^{numbered[1]}[0-9]+$"))
        return any((alike[sheet.column(position)] & rows).any() for position in positions)
    code = sheet.code(label)
    return any(((sheet.column(position) == code) & rows).any() for position in positions)


def _drop_titles(sheet: Sheet, count: int) -> None:
    if count:
        sheet.notes.append(f"skipped {count:,} title line(s), the first at {sheet.place(0)}: {sheet.cells(0)}")
        sheet.keep(np.arange(len(sheet)) >= count)


def _drop_commented_out(sheet: Sheet) -> None:
    """Drop rows that start with "# " and then a label of the graph. "# of wheels" and "#metoo" are labels."""
    marked = np.array(pc.starts_with(sheet.labels, "# "))
    if not marked.any():
        return
    for position in range(1, sheet.table.grid.shape[1]):
        marked &= ~sheet.occurs(position)
    unmarked = pc.utf8_ltrim(sheet.labels.filter(marked), "# ")
    marked[marked] = np.array(pc.is_in(unmarked, sheet.labels[1:]))
    if (rows := marked[sheet.column(0)]).any():
        first = sheet.place(int(rows.argmax()))
        sheet.notes.append(f"skipped {rows.sum():,} row(s) that are commented out, the first at {first}")
        sheet.keep(~rows)


def settle_first_row(sheet: Sheet, positions: list[int], request: Request) -> None:
    """Deal with a header of unusual names, and with names that are really the first triple."""
    if request.header is not None or len(sheet) < 2:
        return
    if sheet.table.in_memory:
        if sheet.names and not request.model and not request.column_names and len(positions) == 3:
            _refuse_triple_as_names(sheet, positions)
        return
    if sheet.names:
        return
    cells = sheet.cells(0)
    others = ~sheet.repeats(cells)
    if not others.any():
        return
    if request.model:
        reason = "the model knows none of its labels" if _is_foreign(sheet, request) else None
    else:
        reason = _reason_for_header(sheet, positions, others)
    if reason:
        sheet.notes.append(f"took {sheet.place(0)}, {cells}, as a header, since {reason}")
        sheet.names = cells
        sheet.keep(others)


def _is_foreign(sheet: Sheet, request: Request) -> bool:
    """Say whether the first row is whole and unknown to the model, in a file that the model otherwise knows."""
    first, last = sheet.cells(0), sheet.cells(len(sheet) - 1)
    is_whole = sum(cell not in ("", "?") for cell in first) >= request.width
    return is_whole and not any(map(request.is_known, first)) and sum(map(request.is_known, last)) >= 2


def _reason_for_header(sheet: Sheet, positions: list[int], others: np.ndarray) -> str | None:
    """Return why the first row is a header, or None if it is a triple. Refuse where it could be either."""
    cells = sheet.cells(0)
    middle = cells[positions[1]] if len(positions) == 3 and positions[1] < len(cells) else ""
    says_relation = plain(middle) in _RELATION_WORDS and not _occurs(sheet, middle, positions[1:2], others)
    if _is_alone(sheet, positions, others):
        if says_relation:
            return f"it has {middle!r} above the relations"
        if cells[0].startswith("# "):
            return "it starts with #"
        problem = "shares no label with the other rows"
    elif says_relation:
        problem = f"is the only one with the relation {middle!r}"
    else:
        return None
    raise ValueError(f"{sheet.place(0)}, {cells}, {problem}, so it may be a header. {_ASK}")


def _is_alone(sheet: Sheet, positions: list[int], others: np.ndarray) -> bool:
    """Say whether the first row shares no label with the others, in a graph where that is not usual."""
    columns = [sheet.column(position) for position in positions]
    first = [column[0] for column in columns]
    if others.sum() < 2 or any(((column == code) & others).any() for column in columns for code in first):
        return False
    counts = sum(np.bincount(column[others], minlength=len(sheet.labels)) for column in columns)
    alone = np.all([np.take(counts, column[others]) == 1 for column in columns], axis=0)
    has_digit = np.array(pc.match_substring_regex(sheet.labels, "[0-9]"))
    words_above_ids = not has_digit[first].any() and all(has_digit[columns[end][others]].all() for end in (0, -1))
    return bool(alone.sum() < max(1, len(sheet) // 100) or (words_above_ids and len(sheet) > 5))


def _refuse_triple_as_names(sheet: Sheet, positions: list[int]) -> None:
    if len(find_roles(sheet.names).found) > 1 or any(sheet.names[position].isdecimal() for position in positions):
        return
    entities, relation = _names_in_data(sheet, sheet.names, Roles(*positions))
    if entities and relation:
        raise ValueError(
            f"its column names, {sheet.names}, occur in its rows, so they may be its first triple. "
            "Have pandas read the file with header=None, or set `header=True` if they are names"
        )


def refuse_stray_header(sheet: Sheet, relation: int) -> None:
    """Refuse a header among the rows, below which the columns may come in another order."""
    values = sheet.values(relation)
    words = "(?i)^[^a-z]*(relation|predicate|head|tail|subject|object|source|target)"
    for word in values.filter(pc.match_substring_regex(values, words))[:_TOP].to_pylist():
        rows = sheet.column(relation) == sheet.code(word)
        row = int(rows.argmax())
        cells = sheet.cells(row)
        if row and len(find_roles(cells).found) == 3 and (sheet.repeats(cells) == rows).all():
            raise ValueError(
                f"{sheet.place(row)}, {cells}, looks like a header, but there are rows above it. "
                f"If files were joined, give all the same header. If it is a triple, set `header={bool(sheet.names)}`"
            )
