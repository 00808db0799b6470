"""The one way in for triples: each source becomes a table, and the edges of all tables become one graph."""

import csv
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from . import columns, header, ids, rows
from .formats import read_file, read_object
from .labels import NOTHING, Annotations, Known
from .layout import Layout, Triples, check_layout
from .rdf import take_literals
from .roles import ATTRIBUTES, ROLES, Roles, find, plain
from .source import as_utf8, read_bytes
from .table import Request, Table, as_table, describe, matches, refusing

logger = logging.getLogger(__name__)

_LIST_HEADER = "(?i)(candidate|entit(y|ie)|label|name|id|head|tail|subject|object|source|target|relation|node)s?(_id)?"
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

    @property
    def true_rows(self) -> pd.DataFrame:
        return self.rows if self.truth is None else self.rows[self.truth]

    @property
    def false_rows(self) -> pd.DataFrame:
        return self.rows[:0] if self.truth is None else self.rows[~self.truth]


@dataclass(frozen=True)
class _Edges:
    """What one table holds."""

    #: Head, relation and tail, and where the table says so, head_type, tail_type, truth, undirected and reviewed.
    cells: pd.DataFrame
    #: Frames with the columns id, name, description and type.
    texts: list[pd.DataFrame] = field(default_factory=list)
    #: The columns that were taken, and those that were not, for people.
    columns: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    #: The column's name for "head" and for "tail", if it holds numbers of which nothing says the type.
    numbered: dict[str, str] = field(default_factory=dict)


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
        ids.settle_numbered([(part.cells, part.numbered) for part in parts], request)
        reading = _join(parts, request)
        # With a model at hand, a program may ask about nothing.
        if reading.rows.empty and not (known and tables[0].in_memory and not tables[0].notes):
            raise ValueError("it holds no triples" + "".join(f" ({note})" for table in tables for note in table.notes))
    if isinstance(triples, pd.DataFrame) and len(reading.rows) == len(kept := tables[0].cells.index):
        reading = replace(reading, frame=triples if len(triples) == len(kept) else triples.iloc[kept])
    if not request.asks:
        relations = reading.rows["relation"].cat.categories
        ids.point_out_lookalikes([*relations, *request.known.relations], "relations", name)
        ids.point_out_lookalikes([*reading.types.values(), *request.known.types.values()], "types", name)
    logger.info("%s", _summarize(reading, name, parts, queries))
    return replace(reading, prefixes={prefix: start for table in tables for prefix, start in table.prefixes.items()})


def read_labels(path: str | os.PathLike[str], known: Known, encoding: str | None = None) -> list[str]:
    """Return a file's labels, one on each line. The `known` labels settle whether quotes and a header are part."""
    with refusing(describe(path)):
        lines = filter(None, map(str.strip, as_utf8(read_bytes(path), encoding).decode().split("\n")))
    labels = [line if line[0] != '"' or known.recognizes(line) else next(csv.reader([line]))[0] for line in lines]
    has_header = bool(labels) and re.fullmatch(_LIST_HEADER, labels[0]) is not None and not known.recognizes(labels[0])
    return list(map(known.label, labels[has_header:]))


def dataset_parts(triples: Any) -> tuple[Any, Any, Any]:
    """Return a PyKEEN `Dataset`'s training, validation and testing triples. Anything else is all for training."""
    is_dataset = any(kind.__module__ == "pykeen.datasets.base" for kind in type(triples).__mro__)
    return (triples.training, triples.validation, triples.testing) if is_dataset else (triples, None, None)


def _is_source(item: object) -> bool:
    is_graph = hasattr(item, "mapped_triples") or hasattr(item, "is_multigraph")
    return is_graph or isinstance(item, str | os.PathLike | pd.DataFrame)


def _read_one(source: Any, request: Request) -> tuple[Table, _Edges]:
    is_file = isinstance(source, str | os.PathLike)
    with refusing(describe(source)):
        content = read_file(source, request.layout) if is_file else read_object(source)
        table = content if isinstance(content, Table) else as_table(content, request.known)
    if isinstance(content, pd.DataFrame) and not is_file:
        table.in_memory = True
        # As in pandas, a number is a column's name if there is such a column.
        if table.names and (given := request.layout.get("columns")) and all(name in content for name in given):
            request = replace(request, layout=request.layout | Layout(columns=list(map(str, given))))
    with refusing(describe(source), table):
        edges = _find_edges(table, request)
    if hasattr(source, "is_multigraph") and len(source):
        nodes = as_table(pd.DataFrame([data | {"id": node} for node, data in source.nodes(data=True)], dtype=object))
        attributes = {role: nodes[find(nodes.names, patterns)] for role, patterns in ATTRIBUTES.items()}
        edges.texts.append(pd.DataFrame({"id": nodes[nodes.names.index("id")], **attributes}))
    if (sources := _sources.get()) is not None:
        sources.append((describe(source), table.lacks))
    for note in [*table.notes, *(f"it has no column {option}, and is read without that" for option in table.lacks)]:
        logger.warning("%s: %s.", describe(source), note)
    return table, edges


def _find_edges(table: Table, request: Request) -> _Edges:
    """Drop the table's rows that are no triples, and choose its columns."""
    if not table.in_memory and not table.is_graph:
        header.drop_comments(table)
    if len(table) and not table.is_graph:
        header.take_header(table, request)
    column = request.layout.get("truth_column")
    if column is not None and column is not False and table.locate(column) is None:
        table.lacks.add(f"for `truth_column={column!r}`")
        request = replace(request, layout=request.layout | Layout(truth_column=None))
    if not len(table) or table.is_graph:
        rows.select(table, [0, 1, 2], request)
        texts = [take_literals(table, 0, 1, 2)] if len(table) and not table.in_memory else []
        return _Edges(pd.DataFrame({role: table[position] for position, role in enumerate(ROLES)}), texts)

    truth = rows.truth_column(table, request)
    head, relation, tail = roles = columns.choose(table, truth, request)
    chosen = [position for position in roles if position is not None]
    for position in chosen:
        ids.undo_spreadsheet(table, position, request.known)
    selected = rows.select(table, roles, request)
    texts = [take_literals(table, *chosen)] if len(chosen) == 3 else []

    types = ids.type_columns(table, [head, tail], request)
    # A column that an option names holds labels or verdicts, even if they read "directed".
    named = [truth, *(chosen if request.layout.get("columns") is not None else [])]
    direction = next((i for i in table.cells if i not in named and rows.is_direction(table, i)), None)
    others = [i for i in table.cells if i not in [*roles, *types, truth, direction] and (table[i] != "").any()]
    if truth is None:
        rows.refuse_unnamed_truth(table, others, request)
    others = [position for position in others if position not in selected]
    verdicts = {} if truth is None else {"truth": rows.read_truth(table, truth, request)}
    columns.check_cells(table, roles, request)
    if len(table) and relation is not None and not request.asks:
        if request.layout.get("header") is None:
            header.refuse_stray_header(table, relation)
        if request.layout.get("columns") is None:
            columns.check_roles(table, chosen, others, request)

    cells, numbered = _edge_cells(table, roles, types, request.layout)
    if direction is not None:
        cells["undirected"] = matches(table[direction], "(?i)^(undirected|mutual)$")
    taken, unused = list(map(table.describe, chosen)), list(map(table.describe, others))
    return _Edges(cells.assign(**verdicts), texts, taken, unused, numbered)


def _edge_cells(table: Table, roles: Roles, types: Roles, layout: Layout) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the triples with their ends' types, and the names of the columns of numbers that have none."""
    head, relation, tail = roles
    relations = table.constant(layout.get("relation_name") or "") if relation is None else table[relation]
    cells, numbered = pd.DataFrame({"head": table[head], "relation": relations, "tail": table[tail]}), {}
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
    names = set(map(plain, table.names))
    if names >= {"score", "probability", "distance"} or ("verdict" in names and names & {"score", "probability"}):
        cells["reviewed"] = True  # It is a sheet of a model's own answers.
    return cells, numbered


def _join(parts: tuple[_Edges, ...], request: Request) -> Reading:
    """Make one graph of all tables' edges, whose ids get their labels together."""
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
    types, end_types = ids.label_ends(edges, request) if has_types else ({}, {})
    ends = ids.as_categories(pd.concat([edges["head"], edges["tail"]], ignore_index=True), "head", request, is_review)
    relations = ids.as_categories(edges["relation"], "relation", request, is_review)
    roles = {"head": ends[: len(edges)], "relation": relations, "tail": ends[len(edges) :]}

    def said(column: str, *labels: pd.Index) -> dict[str, str]:
        pairs = (pair for part in parts for texts in part.texts for pair in texts[["id", column]].to_numpy().tolist())
        return {label: text for label, text in pairs if text and any(label in own for own in labels)}

    entities = ends.categories, request.known.entities
    return Reading(
        pd.DataFrame(roles, copy=False),
        edges["truth"].ne(False).to_numpy(bool) if "truth" in edges else None,
        frozenset(undirected),
        names=said("name", *entities),
        descriptions=said("description", *entities),
        types=said("type", *entities) | {label: kind for label, kind in types.items() if label in ends.categories},
        relation_names=said("name", relations.categories, request.known.relations),
        end_types=end_types,
    )


def _summarize(reading: Reading, source: str, parts: tuple[_Edges, ...], queries: bool) -> str:
    """Say what was read, so that a user sees at once if it is not what they meant."""
    triples = reading.rows
    summary = f"Read {_count(len(triples), 'query' if queries else 'triple')} from {source}"
    if taken := "; ".join(dict.fromkeys(", ".join(part.columns) for part in parts if part.columns)):
        summary += f" (columns {taken})"
    if not queries:
        entities, relations = (len(triples[role].cat.categories) for role in ("head", "relation"))
        summary += f": {_count(entities, 'entity')}, {_count(relations, 'relation')}"
    if reading.truth is not None:
        summary += f"; {np.count_nonzero(~reading.truth):,} marked as false"
    if unused := ", ".join(dict.fromkeys(name for part in parts for name in part.unused)):
        summary += f".\nColumns not used: {unused}"
    if len(triples):
        summary += ".\nThe first: " + ", ".join(f"{role} {triples[role].iloc[0][:80] or '?'!r}" for role in ROLES)
    return f"{summary}."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else noun.replace('y', 'ie') + 's'}"
