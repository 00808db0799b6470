"""What the reader has read, as labels and ids."""

from collections.abc import Iterable
from typing import Unpack

from pykeen.triples import TriplesFactory
from torch import Tensor

from ..io.layout import Layout, Triples
from ..io.reader import Reading, read
from .labels import Labels, distinct_ids, distinct_triples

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
    labels, true, _ = number(read(path, **layout), symmetric)
    return labels.factory(true, create_inverse_triples)


def number(reading: Reading, symmetric: Symmetric) -> tuple[Labels, Tensor, Tensor]:
    """Return a new graph's labels, its distinct true triples, and its false ones."""
    if reading.true_rows.empty:
        raise ValueError(f"All {len(reading.rows):,} rows are marked as false, so there is no graph.")
    labels = Labels.of_rows(reading.true_rows).annotated(reading)
    labels = labels.with_symmetric(symmetric_in(reading, symmetric))
    true = distinct_ids(reading.true_rows, labels)
    if labels.symmetric:  # Sorting again makes the graph the same whichever way round the file has an edge.
        true = distinct_triples(labels.both_ways(true))
    return labels, true, labels.encode(reading.false_rows)


def symmetric_in(reading: Reading, symmetric: Symmetric) -> list[str]:
    """Return the relations that hold both ways, by the source's word or by the caller's."""
    if symmetric is False and not reading.undirected:
        return []
    stated = reading.true_rows["relation"].unique().tolist()
    if isinstance(symmetric, bool | None):
        symmetric = stated if symmetric else []
    is_one = isinstance(symmetric, str) or not isinstance(symmetric, Iterable)
    return [*reading.undirected.intersection(stated), *([str(symmetric)] if is_one else symmetric)]
