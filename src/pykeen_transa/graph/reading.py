"""What the reader has read, as labels and ids."""

import logging
from collections.abc import Iterable
from typing import Unpack

from torch import Tensor
lazy from pykeen.triples import TriplesFactory

from ..io.labels import Annotations
from ..io.layout import Layout, Triples
from ..io.names import NameSource, VectorSource, read_names, read_vectors
from ..io.reader import Reading, read
from .labels import Labels, distinct_triples

logger = logging.getLogger(__name__)

#: True for all relations, or those that hold both ways.
type Symmetric = bool | str | Iterable[str]


def read_triples(
    path: Triples, *, create_inverse_triples: bool = False, symmetric: Symmetric = False, **layout: Unpack[Layout]
) -> TriplesFactory:
    """Read triples. Labels come back exactly, but for spaces around them; duplicate rows are reported.

    :param path: A file of delimited text, JSON, Parquet, xlsx or RDF, packed or not; ``"-"`` for standard input; a
        DataFrame, a ``TriplesFactory``, a PyKEEN ``Dataset`` or a networkx graph; a list of those; or rows of labels.
    :param create_inverse_triples: Passed to the factory.
    :param symmetric: True, or the relations that hold both ways. The factory has their triples in both directions,
        as it has those of a file that says it is undirected.
    :param columns: The head, relation and tail columns, by name or by position from 0. Needed only where the file
        has further columns, or another order, and no header with the usual names.
    :param header: Whether the first row holds column names. Needed only if they are unusual ones.
    :param delimiter: The character between cells, if it is an unusual one or the file is ambiguous.
    :param encoding: The encoding of a text that is not UTF-8 and has no byte order mark, such as ``"cp1252"``.
    :param relation_name: The relation of an edge list, which has only heads and tails. ``columns`` are then two.
    :param truth_column: The column that marks rows as true or false; the false ones are left out. False ignores it.
    :param sheet: The name or position of a workbook's sheet, if it has several.
    :param types: The heads' type and the tails', if they number different things. False says that an id is one
        entity wherever it stands, and True that each type in a column of types has ids of its own.
    :param where: The rows to take, such as ``"status = curated and year >= 2020"``.
    :raises ValueError: If the file is malformed or ambiguous. The message names the line and the remedy.
    """
    labels, true = number(read(path, **layout), symmetric)
    return labels.factory(true, create_inverse_triples)


def number(reading: Reading, symmetric: Symmetric, old: Labels | None = None) -> tuple[Labels, Tensor]:
    """Return a graph's labels and its distinct true triples. The ids of the `old` labels stay."""
    rows = reading.true_rows
    if rows.empty and old is None:
        raise ValueError(f"All {len(reading.rows):,} rows are marked as false, so there is no graph.")
    labels = Labels.of_rows(rows)
    if old is not None:  # The reader has already turned the names of old labels into those.
        labels = old.extended(labels.entities, labels.relations)
    labels = labels.annotated(reading).with_symmetric(_symmetric_in(reading, symmetric))
    true = distinct_triples(labels.encode(rows))
    if len(true) < len(rows):
        logger.warning("Dropped %d duplicate triples of %d.", len(rows) - len(true), len(rows))
    # Sorting again makes the graph the same whichever way round the file has an edge.
    return labels, distinct_triples(labels.both_ways(true)) if labels.symmetric else true


def described(
    labels: Labels,
    reading: Reading | None,
    names: NameSource | None,
    vectors: VectorSource | None,
    new_entities: bool,
    layout: Layout,
    update: bool = False,
) -> Labels:
    """Add names, descriptions, types and vectors. With `new_entities`, an id that only they have becomes an entity."""
    encoding = layout.get("encoding")
    sources: list[Annotations] = [] if reading is None else [reading]
    if names is not None:
        sources.append(read_names(names, labels, encoding=encoding, update=update))
    if new_entities:
        listed = {label for said in sources for label in (*said.names, *said.descriptions)}
        labels = labels.extended(listed.difference(labels.relations))
    for said in sources:
        labels = labels.annotated(said)
    return labels if vectors is None else labels.with_vectors(read_vectors(vectors, labels, encoding, update=update))


def _symmetric_in(reading: Reading, symmetric: Symmetric) -> list[str]:
    """Return the relations that hold both ways, by the source's word or by the caller's."""
    if symmetric is False and not reading.undirected:
        return []
    stated = reading.true_rows["relation"].unique().tolist()
    if isinstance(symmetric, bool | None):
        symmetric = stated if symmetric else []
    is_one = isinstance(symmetric, str) or not isinstance(symmetric, Iterable)
    return [*reading.undirected.intersection(stated), *([str(symmetric)] if is_one else symmetric)]
