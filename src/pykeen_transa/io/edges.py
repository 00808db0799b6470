"""The steps that find the edges in one table, whatever format it came in."""

import re
from dataclasses import dataclass, field

import pandas as pd

from . import checks, header, kinds, rows
from .columns import choose_columns, locate, table_width
from .labels import NOTHING
from .rdf import take_literals
from .roles import ROLES, plain
from .spelling import undo_spreadsheet
from .table import Request, Table, matches


@dataclass(frozen=True)
class Edges:
    #: Head, relation and tail, and where the table says so, head_type, tail_type, truth and undirected.
    cells: pd.DataFrame
    #: Frames with the columns id, name, description and type.
    texts: list[pd.DataFrame] = field(default_factory=list)
    #: The columns that were taken, and those that were not, for people.
    columns: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)


def find_edges(table: Table, request: Request) -> Edges:
    """Drop the table's rows that are no triples, and choose its columns."""
    layout = request.layout
    if not table.in_memory and not table.is_graph:
        header.drop_comments(table)
    if len(table) and not table.is_graph:
        header.take_header(table, request)
    if not len(table) or table.is_graph:
        texts = [take_literals(table, 0, 1, 2)] if len(table) and not table.in_memory else []
        return Edges(pd.DataFrame({role: table[position] for position, role in enumerate(ROLES)}), texts)

    truth = _truth_position(table, request)
    width = max(table_width(table), 0 if truth is None else truth + 1)
    free = [position for position in range(width) if position != truth]
    head, relation, tail = roles = choose_columns(table, free, request)
    chosen = [position for position in roles if position is not None]
    if truth in chosen:
        raise ValueError("`truth_column` cannot be one of `columns`")
    checks.check_long_rows(table, max(width, max(chosen) + 1), chosen, request)
    checks.check_wrapping(table, min(chosen), max(chosen), request)
    for position in chosen:
        undo_spreadsheet(table, position, request.known)
    selected = rows.select(table, roles, request)
    texts = [take_literals(table, *chosen)] if len(chosen) == 3 else []

    types = [kinds.type_column(table, end) for end in (head, tail)]
    direction = next((position for position in free if rows.is_direction(table, position)), None)
    others = [
        i for i in table.cells if i not in [*roles, *types, truth, direction, *selected] and (table[i] != "").any()
    ]
    if truth is None:
        rows.refuse_doubts(table, others, request)
    verdicts = {} if truth is None else {"truth": rows.read_truth(table, truth)}
    checks.check_cells(table, roles, request)
    if len(table) and not request.asks:
        if relation is not None and layout.get("header") is None:
            header.refuse_stray_header(table, relation)
        if relation is not None and layout.get("columns") is None:
            checks.check_roles(table, chosen, others, request)
        if None in types:
            kinds.check_kinds(table, chosen[0], chosen[-1], request)

    relations = table.constant(layout.get("relation_name") or "") if relation is None else table[relation]
    cells = pd.DataFrame({"head": table[head], "relation": relations, "tail": table[tail], **verdicts})
    for side, column in enumerate(("head_type", "tail_type")):
        if not isinstance(given := layout.get("types"), bool | None):
            cells[column] = table.constant(given[side])
        elif types[side] is not None:
            cells[column] = table[types[side]]
        elif space := re.search(r"_ID\((\w+)\)$", table.name(roles[2 * side])):  # As in Neo4j's :START_ID(Person).
            cells[column] = table.constant(space[1])
    if direction is not None:
        cells["undirected"] = matches(table[direction], "(?i)^(undirected|mutual)$")
    return Edges(cells, texts, list(map(table.describe, chosen)), list(map(table.describe, others)))


def _truth_position(table: Table, request: Request) -> int | None:
    column = request.layout.get("truth_column")
    if column is None or column is False:
        names = list(map(plain, table.names)) if column is None and not request.queries else []
        return names.index("verdict") if "verdict" in names else None
    if (position := locate(table, column)) is None and not request.truth_optional and request.known is NOTHING:
        raise ValueError(f"it has no column for `truth_column={column!r}`")
    return position
