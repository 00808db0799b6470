"""Which triples are held out.

Each triple has a lot, a number from 0 to 1 that a hash of its labels and the seed decides. So a triple's part does not
depend on the order of the file or on its other triples, but for two rules: all statements of a fact share one lot,
and each label's highest lot stays in training.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .labels import Labels
from .overlap import first_statements

#: Lots below this are for testing, and the next as many for validation. Only a share that is the same at every size
#: lets a graph grow without moving its triples.
SHARE = 0.05
#: The most validation triples, and the most test triples that are ranked by default.
MOST = 10_000
#: The fewest triples that a part needs to say anything.
FEWEST = 10


class Parts(NamedTuple):
    """Disjoint (n, 3) ids. The held-out ones are in the order of their lots, so any first few are a fair sample."""

    training: Tensor
    validation: Tensor
    testing: Tensor


def hold_out(triples: Tensor, labels: Labels, seed: int, with_testing: bool) -> Parts:
    """Split distinct triples. The held-out parts are empty if the graph cannot spare enough."""
    lots = draw_lots(first_statements(triples, len(labels.relations)), labels, seed)
    spare = ~np.isin(lots, _highest_lots(triples.numpy(), lots))
    testing = _by_lot(spare & (lots < SHARE) & with_testing, lots)
    validation = _by_lot(spare & (lots >= SHARE) & (lots < 2 * SHARE), lots)
    if len(validation) > MOST:
        # By lot and not by position, which could part a fact from its twin.
        validation = validation[lots[validation] < lots[validation[MOST]]]
    if len(validation) < FEWEST or (with_testing and len(testing) < FEWEST):
        return Parts(triples, triples[:0], triples[:0])
    training = np.ones(len(triples), dtype=bool)
    training[validation] = training[testing] = False
    return Parts(triples[torch.from_numpy(training)], triples[validation], triples[testing])


def draw_lots(triples: Tensor, labels: Labels, seed: int) -> np.ndarray:
    """Return each triple's lot, which is the same in every graph that has the triple."""
    entities, relations = (
        pd.util.hash_array(x.to_numpy(), categorize=False) for x in (labels.entities, labels.relations)
    )
    heads, kinds, tails = triples.numpy().T
    state = pd.util.hash_array(np.array([seed], dtype=np.uint64))
    for part in (entities[heads], relations[kinds], entities[tails]):
        state = pd.util.hash_array(state ^ part)
    return (state >> np.uint64(11)) / 2.0**53


def _highest_lots(triples: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Return the highest lot of each label that would otherwise be missing from training.

    A new triple can take this place from an old one, but never hands it to an old one. So a test triple stays one.
    """
    entities, relations = np.zeros((2, triples.max() + 1))
    np.maximum.at(entities, triples[:, 0], lots)
    np.maximum.at(relations, triples[:, 1], lots)
    np.maximum.at(entities, triples[:, 2], lots)
    highest = np.concatenate([entities, relations])
    return np.unique(highest[highest < 2 * SHARE])


def _by_lot(chosen: np.ndarray, lots: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(chosen)
    return places[np.argsort(lots[places], kind="stable")]
