"""The one way in for triples: each source becomes a table, and the edges of all tables become one graph."""

import csv
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from .edges import Edges, find_edges
from .formats import read_file
from .kinds import label_ends, settle_kinds
from .labels import NOTHING, Annotations, Known
from .layout import Layout, Triples, check_layout
from .objects import as_frame, as_table, dataset_parts, factory_table
from .roles import ATTRIBUTES, ROLES, find
from .source import as_utf8, read_bytes
from .spelling import as_categories
from .table import Request, Table, describe, refusing

logger = logging.getLogger(__name__)

_HEADER = "(?i)(candidate|entity|entitie|label|name|id|head|tail|subject|object|source|target|relation|node)s?(_id)?"
_TURNED = {"head": "tail", "tail": "head", "head_type": "tail_type", "tail_type": "head_type"}
#: The name of each source that the current call has read, and what it lacks.
_sources: ContextVar[list[tuple[str, set[str]]] | None] = ContextVar("sources", default=None)


@dataclass(frozen=True)
class Reading(Annotations):
    """Triples as they came in, and what their source says of the labels."""

    #: The categorical columns head, relation and tail: in order, repeats included, numbered from 0. A gap is "".
    #: Head and tail have the same categories.
    rows: pd.DataFrame
    #: Whether each row is true, if a column says so.
    truth: np.ndarray | None
    #: The relations that hold both ways. `rows` has them as the source does.
    undirected: frozenset[str]
    #: The caller's own DataFrame, if there was just one. Its rows and `rows` match one to one.
    frame: pd.DataFrame | None = None
    #: The source, its columns, the counts and an example, for people.
    summary: str = ""

    @property
    def true_rows(self) -> pd.DataFrame:
        return self.rows if self.truth is None else self.rows[self.truth]

    @property
    def false_rows(self) -> pd.DataFrame:
        return self.rows[:0] if self.truth is None else self.rows[~self.truth]


@contextmanager
def one_call() -> Iterator[None]:
    """Refuse a column of `truth_column` or `where` only if none of the sources that are read in here has it."""
    sources: list[tuple[str, set[str]]] = []
    with _sources.set(sources):
        yield
    if sources and (lacking := set.intersection(*(lacks for _, lacks in sources))):
        with refusing(", ".join(dict.fromkeys(name for name, _ in sources))):
            raise ValueError(f"there is no column {min(lacking)}, or more than one")


def read(
    triples: Triples,
    *,
    queries: bool = False,
    known: Known | None = None,
    update: bool = False,
    **layout: Unpack[Layout],
) -> Reading:
    """Find head, relation and tail in any form of triples, and log what was read.

    :param queries: Whether cells may be empty.
    :param update: Whether the rows add to the `known` graph. They are then checked as a new graph is, and a cell
        that means one of the model's labels comes back as that label.
    """
    check_layout(layout)
    request = Request(layout, known or NOTHING, queries, update)
    triples = list(triples) if isinstance(triples, Iterator) and not hasattr(triples, "read") else triples
    is_list = isinstance(triples, list | tuple) and triples and all(map(_is_source, triples))
    sources = triples if is_list else [part for part in dataset_parts(triples) if part is not None] or [triples]
    with nullcontext() if _sources.get() is not None else one_call():
        tables, parts = zip(*(_read_one(source, request) for source in sources), strict=True)
    name = ", ".join(dict.fromkeys(map(describe, sources)))
    with refusing(name, tables[0] if len(tables) == 1 else None):
        settle_kinds([(part.cells, part.numbered) for part in parts], request)
        reading = _join(parts, request)
        # With a model at hand, a program may ask about nothing.
        if reading.rows.empty and not (known and tables[0].in_memory and not tables[0].notes):
            raise ValueError("it holds no triples" + "".join(f" ({note})" for table in tables for note in table.notes))
    if isinstance(triples, pd.DataFrame) and len(reading.rows) == len(kept := tables[0].cells.index):
        reading = replace(reading, frame=triples if len(triples) == len(kept) else triples.iloc[kept])
    prefixes = {prefix: start for table in tables for prefix, start in table.prefixes.items()}
    reading = replace(reading, prefixes=prefixes, summary=_summarize(reading, name, parts, queries))
    logger.info("%s", reading.summary)
    return reading


def read_labels(path: str | os.PathLike[str], known: Known, encoding: str | None = None) -> list[str]:
    """Return a file's labels, one on each line. The `known` labels settle whether quotes and a header are part."""
    with refusing(describe(path)):
        lines = filter(None, map(str.strip, as_utf8(read_bytes(path), encoding).decode().split("\n")))
    labels = [line if line[0] != '"' or known.recognizes(line) else next(csv.reader([line]))[0] for line in lines]
    has_header = bool(labels) and re.fullmatch(_HEADER, labels[0]) is not None and not known.recognizes(labels[0])
    return list(map(known.label, labels[has_header:]))


def _is_source(item: object) -> bool:
    is_graph = hasattr(item, "mapped_triples") or hasattr(item, "is_multigraph")
    return is_graph or isinstance(item, str | os.PathLike | pd.DataFrame)


def _read_one(source: Any, request: Request) -> tuple[Table, Edges]:
    is_file = isinstance(source, str | os.PathLike)
    with refusing(describe(source)):
        convert = factory_table if hasattr(source, "mapped_triples") else as_frame
        content = read_file(source, request.layout) if is_file else convert(source)
        table = content if isinstance(content, Table) else as_table(content, request.known)
    if isinstance(content, pd.DataFrame) and not is_file:
        table.in_memory = True
        # As in pandas, a number is a column's name if there is such a column.
        if table.names and (columns := request.layout.get("columns")) and all(name in content for name in columns):
            request = replace(request, layout=request.layout | Layout(columns=list(map(str, columns))))
    with refusing(describe(source), table):
        edges = find_edges(table, request)
    if hasattr(source, "is_multigraph") and len(source):
        nodes = as_table(pd.DataFrame([data | {"id": node} for node, data in source.nodes(data=True)], dtype=object))
        attributes = {role: nodes[find(nodes.names, patterns)] for role, patterns in ATTRIBUTES.items()}
        edges.texts.append(pd.DataFrame({"id": nodes[nodes.names.index("id")], **attributes}))
    if (sources := _sources.get()) is not None:
        sources.append((describe(source), table.lacks))
    for note in [*table.notes, *(f"it has no column {option}, and is read without that" for option in table.lacks)]:
        logger.warning("%s: %s.", describe(source), note)
    return table, edges


def _join(parts: tuple[Edges, ...], request: Request) -> Reading:
    edges, undirected = pd.concat([part.cells for part in parts], ignore_index=True), set()
    if "undirected" in edges and not request.asks:
        both_ways = edges["undirected"].eq(True)
        undirected = set(edges["relation"][both_ways].unique()) - set(edges["relation"][~both_ways].unique())
        undirected -= set(request.known.relations)
        # Where a relation has directed rows too, or the model has it already, the others are read both ways.
        turned = edges[both_ways & ~edges["relation"].isin(undirected)].rename(columns=_TURNED)
        edges = pd.concat([edges, turned], ignore_index=True)
    is_review = "reviewed" in edges
    has_types = request.known.types or "head_type" in edges or "tail_type" in edges
    types, end_types = label_ends(edges, request) if has_types else ({}, {})
    ends = as_categories(pd.concat([edges["head"], edges["tail"]], ignore_index=True), "head", request, is_review)
    relations = as_categories(edges["relation"], "relation", request, is_review)
    rows = pd.DataFrame({"head": ends[: len(edges)], "relation": relations, "tail": ends[len(edges) :]}, copy=False)

    def said(column: str, *labels: pd.Index) -> dict[str, str]:
        pairs = (pair for part in parts for texts in part.texts for pair in texts[["id", column]].to_numpy().tolist())
        return {label: text for label, text in pairs if text and any(label in own for own in labels)}

    entities = ends.categories, request.known.entities
    return Reading(
        rows,
        edges["truth"].ne(False).to_numpy(bool) if "truth" in edges else None,
        frozenset(undirected),
        names=said("name", *entities),
        descriptions=said("description", *entities),
        types=said("type", *entities) | {label: kind for label, kind in types.items() if label in ends.categories},
        relation_names=said("name", relations.categories, request.known.relations),
        end_types=end_types,
    )


def _summarize(reading: Reading, source: str, parts: tuple[Edges, ...], queries: bool) -> str:
    """Say what was read, so that a user sees at once if it is not what they meant."""
    rows = reading.rows
    summary = f"Read {_count(len(rows), 'query' if queries else 'triple')} from {source}"
    if columns := "; ".join(dict.fromkeys(", ".join(part.columns) for part in parts if part.columns)):
        summary += f" (columns {columns})"
    if not queries:
        entities, relations = (len(rows[role].cat.categories) for role in ("head", "relation"))
        summary += f": {_count(entities, 'entity')}, {_count(relations, 'relation')}"
    if reading.truth is not None:
        summary += f"; {np.count_nonzero(~reading.truth):,} marked as false"
    if unused := ", ".join(dict.fromkeys(name for part in parts for name in part.unused)):
        summary += f".\nColumns not used: {unused}"
    if len(rows):
        summary += ".\nThe first: " + ", ".join(f"{role} {rows[role].iloc[0][:80] or '?'!r}" for role in ROLES)
    return f"{summary}."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else noun.replace('y', 'ie') + 's'}"
