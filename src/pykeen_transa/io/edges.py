"""The steps that find the edges in one table, whatever format it came in."""

import re
from dataclasses import dataclass, field, replace

import pandas as pd

from . import checks, header, kinds, rows
from .columns import choose_columns, table_width
from .layout import Layout
from .rdf import take_literals
from .roles import ROLES, plain
from .spelling import undo_spreadsheet
from .table import Request, Table, matches


@dataclass(frozen=True)
class Edges:
    #: Head, relation and tail, and where the table says so, head_type, tail_type, truth, undirected and reviewed.
    cells: pd.DataFrame
    #: Frames with the columns id, name, description and type.
    texts: list[pd.DataFrame] = field(default_factory=list)
    #: The columns that were taken, and those that were not, for people.
    columns: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    #: The column's name for "head" and for "tail", if it holds numbers of which nothing says the type.
    numbered: dict[str, str] = field(default_factory=dict)


def find_edges(table: Table, request: Request) -> Edges:
    """Drop the table's rows that are no triples, and choose its columns."""
    layout = request.layout
    if not table.in_memory and not table.is_graph:
        header.drop_comments(table)
    if len(table) and not table.is_graph:
        header.take_header(table, request)
    if (column := layout.get("truth_column")) is not None and column is not False and table.locate(column) is None:
        table.lacks.add(f"for `truth_column={column!r}`")
        request = replace(request, layout=layout | Layout(truth_column=None))
    if not len(table) or table.is_graph:
        rows.select(table, [0, 1, 2], request)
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

    types = [kinds.type_column(table, end, side) for side, end in enumerate((head, tail))]
    named = chosen if layout.get("columns") is not None else []
    direction = next((i for i in free if i not in named and rows.is_direction(table, i)), None)
    others = [i for i in table.cells if i not in [*roles, *types, truth, direction] and (table[i] != "").any()]
    if truth is None:
        rows.refuse_doubts(table, others, request)
    others = [position for position in others if position not in selected]
    verdicts = {} if truth is None else {"truth": rows.read_truth(table, truth, request)}
    checks.check_cells(table, roles, request)
    if len(table) and not request.asks:
        if relation is not None and layout.get("header") is None:
            header.refuse_stray_header(table, relation)
        if relation is not None and layout.get("columns") is None:
            checks.check_roles(table, chosen, others, request)

    relations = table.constant(layout.get("relation_name") or "") if relation is None else table[relation]
    cells = pd.DataFrame({"head": table[head], "relation": relations, "tail": table[tail], **verdicts})
    numbered = {}
    for side, (end, own) in enumerate({"head": head, "tail": tail}.items()):
        column, name = f"{end}_type", table.name(own)
        if not isinstance(given := layout.get("types"), bool | None):
            cells[column] = table.constant(given[side])
        elif types[side] is not None:
            cells[column] = table[types[side]]
        elif space := re.search(r"_ID\((\w+)\)$", name):  # As in Neo4j's :START_ID(Person).
            cells[column] = table.constant(space[1])
        elif plain(name).isidentifier() and table.share(own, r"^\d+$") == 1:
            numbered[end] = name
    if direction is not None:
        cells["undirected"] = matches(table[direction], "(?i)^(undirected|mutual)$")
    names = set(map(plain, table.names))
    if names >= {"score", "probability", "distance"} or ("verdict" in names and names & {"score", "probability"}):
        cells["reviewed"] = True  # It is a sheet of a model's own answers.
    return Edges(cells, texts, list(map(table.describe, chosen)), list(map(table.describe, others)), numbered)


def _truth_position(table: Table, request: Request) -> int | None:
    if (column := request.layout.get("truth_column")) is not None:
        return None if column is False else table.locate(column)
    found = [position for position, name in enumerate(table.names) if plain(name) == "verdict" and not request.queries]
    if len(found) > 1:
        raise ValueError(f"it has {len(found)} columns of verdicts. Put them into one")
    return found[0] if found else None
