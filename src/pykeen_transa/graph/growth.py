"""New triples for a graph that has been split."""

import dataclasses
import logging
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..io.reader import Reading
from .hold_out import hold_out
from .labels import Labels, distinct_ids, is_among, only_seen
from .overlap import first_statements, have_twins
from .reading import Symmetric, symmetric_in
from .splits import FALSE_PARTS, Splits

logger = logging.getLogger(__name__)

#: Once a graph has grown by this share, what was fitted on its held-out triples no longer suits it.
MUCH_GROWTH = 0.1


def grow(
    splits: Splits, reading: Reading, symmetric: Symmetric = False, seed: int | None = None
) -> tuple[Splits, Tensor]:
    """Return the larger graph, and the triples that training has gained. Old ids stay, and so do held-out triples.

    :param seed: If given, and the new triples are many, some are held out as `fit` would with this seed.
    """
    old = splits.labels
    labels = _extended(old, Labels.of_rows(reading.true_rows)).annotated(reading)
    mutual = labels.with_symmetric(symmetric_in(reading, symmetric))
    if directed := sorted((mutual.symmetric - old.symmetric).intersection(old.relations)):
        # The reversals of its old triples would give away those that are held out.
        raise ValueError(f"The model has {directed[0]!r} as a directed relation. To make it `symmetric`, fit again.")
    labels = mutual
    given = labels.both_ways(distinct_ids(reading.true_rows, labels))
    new = given[~is_among(given, splits.known)]
    if len(revived := new[is_among(new, splits.false)]):
        message = "%d triple(s) that were given as false before are now facts, such as %s."
        logger.warning(message, len(revived), tuple(labels.decode(revived).iloc[0]))
    logger.info(
        "New to the model: %d of the %d triples, %d entities and %d relations.",
        *(len(new), len(given), len(labels.entities) - len(old.entities), len(labels.relations) - len(old.relations)),
    )

    validating, testing = _parts_of(new, splits, labels, seed)
    gained = new[~validating & ~testing]
    false: dict[str, Any] = {part: getattr(splits, part) for part in FALSE_PARTS}
    grown = dataclasses.replace(
        splits,
        labels=labels,
        training=torch.cat([splits.training, gained]),
        validation=torch.cat([splits.validation, new[validating]]),
        testing=torch.cat([splits.testing, new[testing]]),
        **{part: triples[~is_among(triples, new)] for part, triples in false.items()},
    )
    return grown, gained


def _extended(old: Labels, found: Labels) -> Labels:
    """Add the new labels. The reader has already turned the names of old ones into their labels."""

    def extended(column: str) -> pd.Index:
        own, labels = old.of_column(column), found.of_column(column)
        return pd.Index([*own, *labels[own.get_indexer(labels) < 0]], dtype=object)

    return dataclasses.replace(old, entities=extended("head"), relations=extended("relation"))


def _parts_of(new: Tensor, splits: Splits, labels: Labels, seed: int | None) -> tuple[Tensor, Tensor]:
    """Say which new triples join the validation triples, and which the test triples."""
    parts = [splits.training, only_seen(splits.validation), only_seen(splits.testing), new]
    statements = first_statements(torch.cat(parts), len(labels.relations))
    training, validation, testing, added = statements.split([len(part) for part in parts])
    # The twin of a held-out triple would give it away.
    is_validation = is_among(added, validation)
    is_test = is_among(added, testing) | have_twins(new, parts[2], len(labels.relations), others=torch.cat(parts[:2]))
    if seed is not None and len(new) >= MUCH_GROWTH * len(splits.training):
        is_open = ~(is_validation | is_test | is_among(added, training))
        drawn = hold_out(
            torch.cat([splits.training, new[~is_validation & ~is_test]]), labels, seed, splits.testing_drawn
        )
        is_validation |= is_open & is_among(new, drawn.validation)
        is_test |= is_open & is_among(new, drawn.testing)
    return is_validation & ~is_test, is_test
