"""An update's changes to a graph that has been split: new facts, removed ones, and false triples."""

import logging
from collections.abc import Sized
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from ..io.layout import Layout, Triples
from ..io.names import NameSource, VectorSource
from ..io.reader import Reading, one_call, read
from .hold_out import hold_out
from .labels import Labels, distinct_triples, is_among, is_seen, only_seen
from .overlap import Overlaps, first_statements, have_twins
from .reading import Symmetric, described, number
from .splits import FALSE_PARTS, Splits, no_triples

logger = logging.getLogger(__name__)

#: Once a graph has grown by this share, what was fitted on its held-out triples no longer suits it.
MUCH_GROWTH = 0.1


class Changes(NamedTuple):
    """What `TrainedTransA.update` was given."""

    triples: Triples
    remove: Triples | None
    negatives: Triples | None
    names: NameSource | None
    vectors: VectorSource | None
    symmetric: Symmetric
    layout: Layout

    @one_call()
    def apply(self, old: Splits, words: bool, seed: int, may_hold_out: bool) -> tuple[Splits, Tensor]:
        """Return the changed graph, and the triples that training has gained."""
        if self.vectors is not None and not words:
            raise ValueError("`vectors` serve beside the words, and this model goes without those.")
        splits, gained, reading = old, no_triples(), None
        if not (isinstance(self.triples, Sized) and len(self.triples) == 0):
            reading = read(self.triples, known=old.labels, update=True, **self.layout)
            splits, gained = grow(old, reading, self.symmetric, seed if may_hold_out else None)
        labels = described(splits.labels, reading, self.names, self.vectors, words, self.layout, update=True)

        true, rejected = no_triples(), no_triples()
        if reading is not None:
            true, rejected = _exact_ids(reading.true_rows, labels), _exact_ids(reading.false_rows, labels)
        removed, negatives = self._read_false(self.remove, labels), self._read_false(self.negatives, labels)
        if len(both := true[is_among(true, labels.both_ways(torch.cat([removed, rejected, negatives])))]):
            raise ValueError(
                f"{len(both):,} triple(s) are given as true, and also as false or to be removed, such as "
                f"{tuple(labels.decode(both).iloc[0])}. Keep one verdict for each."
            )
        splits = _retract(replace(splits, labels=labels), removed, rejected, negatives, seed)

        is_same = all(torch.equal(getattr(splits, part), getattr(old, part)) for part in ("known", "false", "rejected"))
        if is_same and self.names is None and self.vectors is None:
            count = sum(map(len, (true, rejected, removed, negatives)))
            raise ValueError(f"None of these {count:,} triples is new to the model, so there is nothing to update.")
        return splits, gained

    def _read_false(self, given: Triples | None, labels: Labels) -> Tensor:
        """Read rows as new facts are read. Return the ids of all or, if a column marks some, of the false ones."""
        if given is None:
            return no_triples()
        reading = read(given, known=labels, update=True, **self.layout)
        return _exact_ids(reading.rows if reading.truth is None else reading.false_rows, labels)


def grow(
    splits: Splits, reading: Reading, symmetric: Symmetric = False, seed: int | None = None
) -> tuple[Splits, Tensor]:
    """Return the larger graph, and the triples that training has gained. Old ids stay, and so do held-out triples.

    :param seed: If given, and the new triples are many, some are held out as `fit` would with this seed.
    """
    old = splits.labels
    labels, given = number(reading, symmetric, old)
    if directed := sorted((labels.symmetric - old.symmetric).intersection(old.relations)):
        # The reversals of its old triples would give away those that are held out.
        raise ValueError(f"The model has {directed[0]!r} as a directed relation. To make it `symmetric`, fit again.")
    new = given[~is_among(given, splits.known)]
    if len(revived := new[is_among(new, splits.false)]):
        message = "%d triple(s) that were given as false before are now facts, such as %s."
        logger.warning(message, len(revived), tuple(labels.decode(revived).iloc[0]))
    logger.info(
        "New to the model: %d of the %d triples. New entities: %d. New relations: %d.",
        *(len(new), len(given), len(labels.entities) - len(old.entities), len(labels.relations) - len(old.relations)),
    )

    splits = replace(splits.without(new, *FALSE_PARTS), labels=labels)
    is_validation, is_test = _parts_of(new, splits, seed)
    gained = new[~is_validation & ~is_test]
    training = torch.cat([splits.training, gained])
    validation = torch.cat([splits.validation, new[is_validation]])
    testing = torch.cat([splits.testing, new[is_test]])
    return replace(splits, training=training, validation=validation, testing=testing), gained


def _parts_of(new: Tensor, splits: Splits, seed: int | None) -> tuple[Tensor, Tensor]:
    """Say which new triples join the validation triples, and which the test triples."""
    parts = [splits.training, only_seen(splits.validation), only_seen(splits.testing), new]
    relations = len(splits.labels.relations)
    overlaps = Overlaps.of(torch.cat(parts), relations)
    training, validation, testing, added = (first_statements(part, relations, overlaps) for part in parts)
    # The twin of a held-out triple would give it away.
    is_validation = is_among(added, validation)
    is_test = is_among(added, testing) | have_twins(new, parts[2], relations, overlaps)
    if seed is not None and len(new) >= MUCH_GROWTH * len(splits.training):
        is_open = ~(is_validation | is_test | is_among(added, training))
        pool = torch.cat([splits.training, new[~is_validation & ~is_test]])
        for_validation, for_testing = hold_out(pool, splits.labels, seed, splits.testing_drawn)
        is_validation |= is_open & is_among(new, pool[for_validation])
        is_test |= is_open & is_among(new, pool[for_testing])
    return is_validation & ~is_test, is_test


def _retract(splits: Splits, removed: Tensor, rejected: Tensor, negatives: Tensor, seed: int) -> Splits:
    """Return the graph without any of these (n, 3) triples. It remembers the last two kinds as false."""
    if absent := int((~is_among(removed, splits.known)).sum()):
        logger.warning("The graph lacks %d of the %d triples to remove.", absent, len(removed))
    if unknown := int((~is_seen(rejected)).sum()):
        logger.warning("Left out %d rejected rows with a label that the model lacks.", unknown)
    gone = splits.labels.both_ways(torch.cat([removed, rejected, negatives]))
    smaller = splits.without(gone, "training", "validation", "testing")
    if not len(smaller.training):
        raise ValueError("This update would remove all of the graph's training triples.")
    rejected = distinct_triples(splits.labels.both_ways(torch.cat([splits.rejected, only_seen(rejected)])))
    smaller = replace(smaller, rejected=rejected).with_negatives(negatives, seed)
    if len(gone):
        fewer, more = len(splits.known) - len(smaller.known), len(smaller.false) - len(splits.false)
        logger.info("Removed %d facts, and noted %d more triples as false.", fewer, more)
    return smaller


def _exact_ids(rows: pd.DataFrame, labels: Labels) -> Tensor:
    """Encode an update's rows. The reader has settled which cells are names, so no other is taken for one."""
    return Labels(labels.entities, labels.relations).encode(rows)
