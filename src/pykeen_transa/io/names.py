"""Reads names, descriptions, types and vectors for ids, and gives each to the right label."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .formats import read_file
from .header import drop_comments, repeats
from .ids import label_ids, point_out_lookalikes
from .labels import Annotations, Known, canonical
from .rdf import take_literals
from .roles import ATTRIBUTES, ID, SURE_RELATION, find, plain, stem
from .source import MAX_COLUMNS
from .table import NESTED, NUMERIC, Table, as_table, describe, refusing

logger = logging.getLogger(__name__)

type _Source = str | os.PathLike[str] | Mapping[Any, Any] | pd.Series | pd.DataFrame
#: A file or a DataFrame with a column of ids, a mapping or a Series from ids to names, or a list of those.
type NameSource = _Source | Sequence[_Source]
#: A file or a DataFrame with an id and its numbers in each row, or a mapping from ids to their numbers.
type VectorSource = _Source


def read_names(sources: NameSource, known: Known, *, encoding: str | None = None, update: bool = False) -> Annotations:
    """Return what the sources say, under the graph's own labels. An id that the graph lacks counts as an entity.

    Only in an `update` may all of the ids be new.
    """
    sources = list(sources) if isinstance(sources, list | tuple) else [sources]
    found: dict[str, Any] = {"names": {}, "descriptions": {}, "types": {}, "relation_names": {}}
    for source in sources:
        with refusing(f"names from {describe(source)}"):
            content = _read(source, encoding)
            table = content if isinstance(content, Table) else as_table(_with_ids(content), known)
        with refusing(f"names from {describe(source)}", table):
            texts, id_column = (take_literals(table, 0, 1, 2), "") if table.is_graph else _find_texts(table, known)
            _distribute(texts, id_column, known, found)
    listed, where = {label for said in found.values() for label in said}, ", ".join(map(describe, sources))
    if sources and not update and not any(map(known.has, listed)):
        examples = f"It has {sorted(listed)[:3]}, and the graph {list(known.entities[:3])}"
        raise ValueError(f"Cannot read names from {where}: none of its ids is in the graph. {examples}.")
    point_out_lookalikes(found["types"].values(), "types", where)
    named = sum(label in found["names"] for label in known.entities.tolist())
    logger.info("Read names for %s of %s entities from %s.", f"{named:,}", f"{len(known.entities):,}", where)
    return Annotations(**found)


def _read(source: object, encoding: str | None, max_columns: int = MAX_COLUMNS) -> Table | pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        return read_file(source, {"encoding": encoding}, max_columns)
    if isinstance(source, Mapping | pd.Series):
        return pd.DataFrame(list(source.items()), columns=["id", "name"], dtype=object)
    if not isinstance(source, pd.DataFrame):
        raise ValueError("it is not a file, a DataFrame, a Series or a mapping")
    return source


def _with_ids(frame: pd.DataFrame) -> pd.DataFrame:
    has_ids_in_index = frame.shape[1] == 1 or any(frame.index.names) or frame.index.dtype.kind != "i"
    return frame.reset_index(allow_duplicates=True) if has_ids_in_index else frame


def _find_texts(table: Table, known: Known) -> tuple[pd.DataFrame, str]:
    """Return the columns id, name, description and type, and what the source calls the first."""
    drop_comments(table)
    table.drop(table.filled().sum(axis=1) < 2)  # Neither a title nor an id by itself says anything.
    if not len(table):
        raise ValueError("it needs a column of ids and one of names")
    first = table.row(0)
    has_usual_names = any(find(first, patterns) is not None for patterns in [ID[:2], *ATTRIBUTES.values()])
    if not table.names and has_usual_names and not any(known.has(cell) or cell.isdecimal() for cell in first):
        table.names = first
        table.drop(repeats(table, first))
    width = len(table.names) or int(pd.Series(table.filled().cumsum(axis=1).argmax(axis=1)).median() + 1)
    if table.delimiter not in (None, "\t") and (long := table.filled()[:, width:].any(axis=1)).any():
        raise ValueError(
            f"{table.place(long)} has more than {width} cells. Put a name that holds the delimiter in quotes"
        )
    columns = {role: find(table.names, patterns) for role, patterns in ATTRIBUTES.items()}
    # The ids are in a column of a usual name if it matches the graph at all, and else in the one that matches best.
    named = find(table.names, ID[:1])
    fits = [sum(known.has(known.label(cell)) for cell in table.sample(i)) for i in table.cells]
    ids = max(table.cells, key=lambda i: (i == named and fits[i] > 0, fits[i], i not in columns.values(), i == named))
    # An unusual header would become an entity without facts.
    is_wordy = not table.names and not any(re.search(r"\d", cell) or known.has(cell) for cell in first)
    if is_wordy and Table(table.cells.iloc[1:]).share(ids, r"\d") == 1:
        table.drop(repeats(table, first))
    columns = {role: None if position == ids else position for role, position in columns.items()}
    free = [i for i in table.cells if i != ids and i not in columns.values() and table.sample(i)]
    if set(columns.values()) == {None}:
        words = free if len(free) == 1 else [i for i in free if table.share(i, NUMERIC) < 0.5]
        if not words or (table.names and len(free) > 1):
            raise ValueError("none of its columns is called name or label, description or type. Give it such a header")
        columns["name"] = words[0]
        columns["description"] = next((i for i in words[1:] if table.share(i, r"\S \S") > 0.5), None)
    if unused := [table.describe(i) for i in free if i not in columns.values()]:
        logger.info("Columns of names not used: %s.", ", ".join(unused))
    if (nested := (table[ids].eq(NESTED) | table[columns["name"]].eq(NESTED)).to_numpy(bool)).any():
        raise ValueError(f"{table.place(nested)} has a list or a record, not one name")
    texts = pd.DataFrame({"id": table[ids]} | {role: table[i].replace(NESTED, "") for role, i in columns.items()})
    return texts[texts["id"] != ""], table.name(ids)


def _distribute(texts: pd.DataFrame, id_column: str, known: Known, found: dict[str, dict[str, str]]) -> None:
    """Relations and entities may both be numbered from 0, so a number is a relation's only in a table about those."""
    cells, entities, relations = texts["id"].tolist(), set(known.entities.tolist()), set(known.relations)
    lists_relations = set(cells) >= relations and set(cells) & entities <= relations and not entities <= relations
    is_about_relations = lists_relations or find([id_column], SURE_RELATION) == 0
    if (known.end_types or known.shared_ids) and not is_about_relations:
        usual, kinds = _kind(set(cells), stem(id_column), known), set(known.types.values())
        cells = label_ids(cells, [kind if kind in kinds else usual for kind in texts["type"].tolist()], known)
    spellings = {canonical(label): label for label in entities | relations if not label.isascii()}
    for cell, (name, description, kind) in zip(cells, texts[list(ATTRIBUTES)].to_numpy().tolist(), strict=True):
        label = cell if cell in entities else known.label(spellings.get(canonical(cell), cell))
        is_relation = is_about_relations or plain(kind) == "relation"
        is_relation |= label in relations and label not in entities and not label.isdecimal()
        names = found["relation_names" if is_relation else "names"]
        if name and (label in relations or not is_relation) and names.setdefault(label, name) != name:
            raise ValueError(f"it calls {label!r} {name!r}, but an earlier row calls it {names[label]!r}")
        for said, text in ((found["descriptions"], description), (found["types"], known.types.get(label, kind))):
            if text and not is_relation:
                said.setdefault(label, text)


def _kind(ids: set[str], column: str, known: Known) -> str:
    """Return the type that the column of ids is named after, or else the only one whose ids are nearly just these."""
    members: dict[str, set[str]] = {}
    for label, kind in known.types.items():
        members.setdefault(kind, set()).add(label.removeprefix(f"{kind}:"))
    fitting = [kind for kind in members if plain(kind) == column]
    if not fitting and ids & known.shared_ids:
        fitting = [kind for kind, own in members.items() if len(own & ids) > 0.9 * len(own | ids)]
    return fitting[0] if len(fitting) == 1 else ""


def read_vectors(source: VectorSource, known: Known, encoding: str | None = None, update: bool = False) -> pd.DataFrame:
    """Return float32 vectors, indexed by label, from a file, a DataFrame or a mapping. Labels may be new."""
    with refusing(f"vectors from {describe(source)}"):
        content = _read(source, encoding, max_columns=10_000)
        frame = _without_header(content) if isinstance(content, Table) else content
        if frame.empty:
            raise ValueError("it has no labels with their numbers")
        # The labels are in the first column that has neither fractions nor lists, or else in the index.
        first = frame[:1].astype(object).iloc[0]
        is_label = [not isinstance(cell, float | np.floating | list | np.ndarray) for cell in first]
        frame = frame.set_index(frame.columns[is_label.index(True)]) if any(is_label) else frame
        labels = pd.Index(map(known.label, as_table(frame.index.to_frame(), known)[0].tolist()), dtype=object)
        try:
            numbers = [np.array(column.tolist(), np.float32) for _, column in frame.items()]
            vectors = pd.DataFrame(np.column_stack(numbers), labels)
        except (ValueError, TypeError) as error:
            raise ValueError(f"each label must be followed by as many numbers, and nothing else: {error}") from None
        if (is_bad := labels.duplicated() | ~np.isfinite(vectors.to_numpy()).all(axis=1)).any():
            raise ValueError(f"{labels[is_bad][0]!r} occurs twice, or lacks some of its numbers")
        if not update and not labels.isin(known.entities).any():
            raise ValueError(f"none of its labels, such as {labels[0]!r}, is in the graph")
    return vectors


def _without_header(table: Table) -> pd.DataFrame:
    """A header has words or counts its columns, and word2vec's has just two counts."""
    drop_comments(table)
    table.drop(np.cumsum(table.filled().sum(axis=1) > 1) == 0)  # Titles are lone cells above the table.
    first = table.row(0)[1:] if len(table) else []
    counts_up = first == list(map(str, range(len(first)))) or (len(first) == 1 < len(table.row(-1)) - 1)
    has_header = counts_up or not all(re.match(NUMERIC, cell) for cell in first)
    return table.cells.iloc[int(has_header) :, table.filled().any(axis=0)]
