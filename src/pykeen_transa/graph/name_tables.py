"""Reads names for ids from a mapping, a Series, a DataFrame or a file."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from .finding.roles import plain
from .finding.sheet import Sheet
from .formats import read_file
from .formats.frames import read_frame
from .formats.table import NESTED, Table
from .labels import UNKNOWN, Labels
from .names import Names

logger = logging.getLogger(__name__)

#: A file or a DataFrame with a column of ids and one of names, or a mapping or a Series from ids to names.
NameSource: TypeAlias = (
    str | os.PathLike[str] | Mapping[str, str] | Mapping[int, str] | pd.Series | pd.DataFrame | Names
)

#: Column names, from the surest to the least sure.
_ID_COLUMNS = ("(node|entity)?(id|identifier|curie|uri|iri)", "node|entity|key|code|qid|index", ".+id")
_NAME_COLUMNS = ("(node|entity|display|preferred)?name", "(node|entity|pref)?label|title|symbol", ".+name")


def read_names(source: NameSource, labels: Labels | None = None, encoding: str | None = None) -> Names:
    """Return the names. A graph's `labels` settle which column has the ids, and only their names are kept.

    :raises ValueError: If an id has two names, or no label of the graph has one.
    """
    where = os.fspath(source) if isinstance(source, str | os.PathLike) else f"the {type(source).__name__}"
    try:
        names = source if isinstance(source, Names) else _from_table(_table(source, labels, encoding), labels)
        if labels is None:
            return names
        own = names.among([*labels.entities, *labels.relations])
        if not own:
            examples = f"It has {list(names.by_id)[:3]}, and the graph {list(labels.entities[:3])}"
            raise ValueError(f"none of its ids is in the graph. {examples}")
    except ValueError as error:
        raise ValueError(f"Cannot read names from {where}: {error}.") from None
    named = sum(label in own.by_id for label in labels.entities.tolist())
    logger.info("Read names for %s of %s entities from %s.", f"{named:,}", f"{len(labels.entities):,}", where)
    return own


def _table(source: NameSource, labels: Labels | None, encoding: str | None) -> Table:
    content: Table | pd.DataFrame
    if isinstance(source, str | os.PathLike):
        content = read_file(source, {"encoding": encoding})
    elif isinstance(source, Mapping | pd.Series):
        content = pd.DataFrame(list(source.items()), columns=["id", "name"], dtype=object)
    elif isinstance(source, pd.DataFrame):
        has_ids_in_index = source.shape[1] == 1 or any(source.index.names) or source.index.dtype.kind != "i"
        content = source.reset_index(allow_duplicates=True) if has_ids_in_index else source
    else:
        raise ValueError("it is not a file, a DataFrame, a Series or a mapping")
    if isinstance(content, Table):
        return content
    return replace(read_frame(content, None, labels.has if labels else _knows_nothing), in_memory=True)


def _knows_nothing(_label: str) -> bool:
    return False


def _from_table(table: Table, labels: Labels | None) -> Names:
    sheet = Sheet(table, labels.has if labels else _knows_nothing)
    sheet.keep(sheet.filled > 1)  # Neither a title nor an id without a name says anything.
    if not len(sheet):
        raise ValueError("it needs a column of ids and one of names")
    first = sheet.cells(0)
    is_header = _column(first, _NAME_COLUMNS) is not None and not (labels and any(map(labels.has, first)))
    if not sheet.names and is_header:
        sheet.names = first
        sheet.keep(~sheet.repeats(first))
    width = len(sheet.names) or int(np.median(sheet.extents))
    if table.delimiter not in (None, "\t") and (long := sheet.extents > width).any():
        row = int(long.argmax())
        raise ValueError(
            f"{sheet.place(row)} has more than {width} cells. Put a name that holds the delimiter in quotes"
        )
    ids, names = _choose_columns(sheet, width, labels)
    sheet.keep((sheet.column(ids) > 0) & (sheet.column(names) > 0))
    by_id: dict[str, str] = {}
    pairs = zip(*(sheet.labels.take(sheet.column(column)).to_pylist() for column in (ids, names)), strict=True)
    for row, (label, name) in enumerate(pairs):
        if name == NESTED:
            raise ValueError(f"{sheet.place(row)} has a list or a record, not one name")
        if by_id.setdefault(label, name) != name:
            raise ValueError(f"{sheet.place(row)} calls {label!r} {name!r}, but an earlier one {by_id[label]!r}")
    return Names(by_id)


def _choose_columns(sheet: Sheet, width: int, labels: Labels | None) -> tuple[int, int]:
    """Return the positions of the ids and of the names."""
    names = _column(sheet.names, _NAME_COLUMNS)
    candidates = [position for position in range(width) if position != names]
    ids = _column(sheet.names, _ID_COLUMNS)
    ids = ids if ids in candidates and ids is not None else candidates[0]
    if labels:
        # On a tie, the first choice stays.
        ids = max([ids, *candidates], key=lambda position: _count_known(sheet, position, labels))
    if names is None:
        names = next(position for position in (ids + 1, ids - 1) if 0 <= position < width)
        if sheet.names and width > 2:
            raise ValueError(f"none of its columns, {sheet.names}, is called name or label")
    return ids, names


def _column(names: list[str], patterns: tuple[str, ...]) -> int | None:
    words = [plain(name.partition(":")[0] or name) for name in names]
    matches = (position for pattern in patterns for position, word in enumerate(words) if re.fullmatch(pattern, word))
    return next(matches, None)


def _count_known(sheet: Sheet, position: int, labels: Labels) -> int:
    values = sheet.values(position).to_pylist()
    return sum(int((labels.ids(column, values) != UNKNOWN).sum()) for column in ("head", "relation"))
