"""The one way in for triples: a format's reader gives a table, and one step finds head, relation and tail in it."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, Unpack

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pykeen.triples import TriplesFactory

from .finding.request import Request
from .finding.roles import Roles, find_roles
from .finding.selection import select
from .finding.sheet import Sheet
from .formats import read_file
from .formats.frames import column_names, read_frame
from .formats.source import STANDARD_INPUT
from .formats.table import Table
from .labels import COLUMNS, Labels, distinct_ids
from .layout import Layout, check_layout
from .lists import read_labels as read_labels
from .reading import Reading, summarize

logger = logging.getLogger(__name__)

#: A file, "-" for standard input, a `TriplesFactory`, a DataFrame, or rows of labels.
Triples: TypeAlias = str | os.PathLike[str] | TriplesFactory | pd.DataFrame | np.ndarray | Iterable[Sequence[object]]


def read_triples(path: Triples, *, create_inverse_triples: bool = False, **layout: Unpack[Layout]) -> TriplesFactory:
    """Read triples. Labels come back exactly, but for spaces around them; duplicate rows are reported.

    :param path: A file of delimited text, JSON Lines, Parquet, xlsx or RDF, packed or not; ``"-"`` for standard input;
        a DataFrame; or rows of labels.
    :param create_inverse_triples: Passed to the factory.
    :param columns: The head, relation and tail columns, by name or by position from 0. Needed only where the file
        has further columns, or another order, and no header with the usual names.
    :param header: Whether the first row holds column names. Needed only if they are unusual ones.
    :param delimiter: The character between cells, if it is an unusual one or the file is ambiguous.
    :param encoding: The encoding of a text that is not UTF-8 and has no byte order mark, such as ``"cp1252"``.
    :param relation_name: The relation of an edge list, which has only heads and tails. ``columns`` are then two.
    :param truth_column: The column that marks rows as true or false; the false ones are left out. False ignores it.
    :param sheet: The name or position of a workbook's sheet, if it has several.
    :raises ValueError: If the file is malformed or ambiguous. The message names the line and the remedy.
    """
    rows = read(path, **layout).true_rows
    if rows.empty:
        raise ValueError(f"Cannot read {_name(path)}: all its rows are marked as false.")
    labels = Labels.of_rows(rows)
    return labels.factory(distinct_ids(rows, labels), create_inverse_triples)


def read(
    triples: Triples,
    *,
    queries: bool = False,
    labels: Labels | None = None,
    truth_optional: bool = False,
    **layout: Unpack[Layout],
) -> Reading:
    """Find head, relation and tail in any form of triples, and log what was read.

    :param queries: Whether cells may be empty.
    :param labels: A trained model's labels, which settle what a small file means.
    :param truth_optional: Whether the `truth_column` may be absent, as it always may with `labels`.
    """
    check_layout(layout)
    name = _name(triples)
    if isinstance(triples, TriplesFactory):
        rows = _factory_rows(triples)
        reading = Reading(rows, None, None, summarize(name, rows, None, "", queries))
    else:
        try:
            request = Request(
                columns=_columns(triples, layout),
                header=layout.get("header"),
                relation_name=layout.get("relation_name"),
                truth_column=layout.get("truth_column"),
                truth_optional=truth_optional or labels is not None,
                queries=queries,
                model=labels,
            )
            reading = _read_table(triples, name, request, layout)
        except ValueError as error:
            raise ValueError(f"Cannot read {name}: {error}.") from None
    logger.info("%s", reading.summary)
    return reading


def _factory_rows(factory: TriplesFactory) -> pd.DataFrame:
    labels, ids = Labels.of_factory(factory), factory.mapped_triples.cpu().numpy()
    columns = {name: pd.Categorical.from_codes(ids[:, i], labels.of_column(name)) for i, name in enumerate(COLUMNS)}
    return pd.DataFrame(columns)


def _name(triples: Triples) -> str:
    if isinstance(triples, str | os.PathLike):
        return "standard input" if os.fspath(triples) == STANDARD_INPUT else os.fspath(triples)
    return f"the {type(triples).__name__}" if isinstance(triples, pd.DataFrame | TriplesFactory) else "the rows"


def _columns(triples: Triples, layout: Layout) -> Sequence[str | int] | None:
    columns = layout.get("columns")
    if columns is not None and not isinstance(columns, str):
        columns = list(columns)
        # As in pandas, a number is a column's name if there is such a column.
        if isinstance(triples, pd.DataFrame) and column_names(triples) and all(name in triples for name in columns):
            columns = list(map(str, columns))
    return columns


def _read_table(triples: Triples, name: str, request: Request, layout: Layout) -> Reading:
    if isinstance(triples, str | os.PathLike):
        content = read_file(triples, layout)
        table = content if isinstance(content, Table) else _table_of(content, request)
    else:
        table = replace(_table_of(_as_frame(triples), request), in_memory=True)
    sheet = Sheet(table, request.is_known)
    selection = select(sheet, request)
    for note in sheet.notes:
        logger.warning("%s: %s.", name, note)
    rows = _rows(sheet, selection.roles, request.relation_name)
    frame = None
    if isinstance(triples, pd.DataFrame):
        frame = triples if len(sheet) == len(triples) else triples.iloc[sheet.rows]
    columns = "" if table.is_graph else ", ".join(map(sheet.describe, selection.roles.found))
    return Reading(rows, selection.truth, frame, summarize(name, rows, selection.truth, columns, request.queries))


def _as_frame(rows: object) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows
    if not isinstance(rows, Iterable) or hasattr(rows, "read"):
        raise ValueError(f"a {type(rows).__name__} is not a path, a DataFrame, a TriplesFactory or rows of labels")
    if hasattr(rows, "columns"):
        raise ValueError(f"a {type(rows).__name__} of another library must first become a pandas DataFrame")
    return pd.DataFrame(rows if isinstance(rows, np.ndarray | Mapping) else list(rows), dtype=object)


def _table_of(frame: pd.DataFrame, request: Request) -> Table:
    names = column_names(frame) or []
    asked = [*(request.columns or find_roles(names).found), request.truth_column]
    needed = [position for position, name in enumerate(names) if position in asked or name.strip() in asked]
    return read_frame(frame, needed if names and len(asked) > 3 else None, request.is_known)


def _rows(sheet: Sheet, roles: Roles, relation_name: str | None) -> pd.DataFrame:
    heads, tails = _as_categories(sheet, sheet.column(roles.head), sheet.column(roles.tail))
    if relation_name and roles.relation is None:
        relations = pd.Categorical.from_codes(np.zeros(len(sheet), np.int8), pd.Index([relation_name], dtype=object))
    else:
        (relations,) = _as_categories(sheet, sheet.column(roles.relation))
    return pd.DataFrame(dict(zip(COLUMNS, (heads, relations, tails), strict=True)), copy=False)


def _as_categories(sheet: Sheet, *columns: np.ndarray) -> list[pd.Categorical]:
    """Give the columns one set of categories: their labels, sorted here since Arrow does it far sooner than Python."""
    used = np.zeros(len(sheet.labels), bool)
    for column in columns:
        used[column] = True
    codes = np.flatnonzero(used)
    codes = codes[pc.sort_indices(sheet.labels.take(codes)).to_numpy()]
    ranks = np.zeros(len(used), np.int32)
    ranks[codes] = np.arange(len(codes))
    kind = pd.CategoricalDtype(pd.Index(sheet.labels.take(codes).to_numpy(zero_copy_only=False), dtype=object))
    return [pd.Categorical.from_codes(ranks[column], dtype=kind, validate=False) for column in columns]
