"""Taking facts out of a graph that has been split, and noting the triples that a person has rejected."""

import dataclasses
import logging

import pandas as pd
import torch
from torch import Tensor

from ..io.layout import Layout, Triples
from ..io.reader import read
from .labels import Labels, distinct_triples, is_among, is_seen, only_seen
from .splits import Splits

logger = logging.getLogger(__name__)


def exact_ids(rows: pd.DataFrame, labels: Labels) -> Tensor:
    """Encode an update's rows. The reader has settled which cells are names, so no other is taken for one."""
    return Labels(labels.entities, labels.relations).encode(rows)


def read_retracted(given: Triples, labels: Labels, layout: Layout) -> Tensor:
    """Read rows as an update's new facts are read. Return the ids of all or, if a column marks some, the false ones."""
    reading = read(given, known=labels, update=True, **layout)
    return exact_ids(reading.rows if reading.truth is None else reading.false_rows, labels)


def retract(splits: Splits, removed: Tensor, rejected: Tensor, negatives: Tensor, seed: int) -> Splits:
    """Return the graph without any of these (n, 3) triples. It remembers the last two kinds as false."""
    if absent := int((~is_among(removed, splits.known)).sum()):
        logger.warning("The graph lacks %d of the %d triples to remove.", absent, len(removed))
    if unknown := int((~is_seen(rejected)).sum()):
        logger.warning("Left out %d rejected rows with a label that the model lacks.", unknown)
    gone = splits.labels.both_ways(torch.cat([removed, rejected, negatives]))
    smaller = dataclasses.replace(
        splits,
        training=splits.training[~is_among(splits.training, gone)],
        validation=splits.validation[~is_among(splits.validation, gone)],
        testing=splits.testing[~is_among(splits.testing, gone)],
        rejected=distinct_triples(splits.labels.both_ways(torch.cat([splits.rejected, only_seen(rejected)]))),
    )
    if not len(smaller.training):
        raise ValueError("This update would remove all of the graph's training triples.")
    smaller = smaller.with_negatives(negatives, seed)
    if len(gone):
        fewer, more = len(splits.known) - len(smaller.known), len(smaller.false) - len(splits.false)
        logger.info("Removed %d facts, and noted %d more triples as false.", fewer, more)
    return smaller


def refuse_conflicts(splits: Splits, true: Tensor, others: Tensor) -> None:
    """Refuse an update that both adds a triple and rejects or removes it."""
    if len(both := true[is_among(true, splits.labels.both_ways(others))]):
        example = tuple(splits.labels.decode(both).iloc[0])
        raise ValueError(
            f"{len(both):,} triple(s) are given as true, and also as false or to be removed, such as {example}. "
            "Keep one verdict for each."
        )
