"""Which triples are held out.

Each triple has a hash of its labels and the seed, as a number from 0 to 1. So a triple's part does not depend on the
order of the file or on its other triples, but for two rules: all statements of a fact share one hash, and each label's
highest hash stays in training.
"""

import numpy as np
import pandas as pd
from torch import Tensor

from .labels import Labels
from .overlap import first_statements

#: Hashes below this are for testing, and the next as many for validation. Only a share that is the same at every size
#: lets a graph grow without moving its triples.
SHARE = 0.05
#: The most validation triples, and the most test triples that are ranked by default.
MOST = 10_000
#: The fewest triples that a part needs to say anything.
FEWEST = 10


def hold_out(triples: Tensor, labels: Labels, seed: int, with_testing: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the validation and the test triples, or none if the graph cannot spare enough.

    They are in the order of their hashes, so any first few are a fair sample. The triples must be distinct.
    """
    hashes = split_hashes(first_statements(triples, len(labels.relations)), labels, seed)
    spare = np.flatnonzero((hashes < 2 * SHARE) & ~np.isin(hashes, _highest_hashes(triples.numpy(), hashes)))
    spare = spare[np.argsort(hashes[spare], kind="stable")]
    testing, validation = spare[(hashes[spare] < SHARE) & with_testing], spare[hashes[spare] >= SHARE]
    if len(validation) > MOST:
        # By hash and not by position, which could part a fact from its twin.
        validation = validation[hashes[validation] < hashes[validation[MOST]]]
    if len(validation) < FEWEST or (with_testing and len(testing) < FEWEST):
        return spare[:0], spare[:0]
    return validation, testing


def split_hashes(triples: Tensor, labels: Labels, seed: int) -> np.ndarray:
    """Return each triple's hash, which is the same in every graph that has the triple."""
    entities, relations = (
        pd.util.hash_array(x.to_numpy(), categorize=False) for x in (labels.entities, labels.relations)
    )
    heads, kinds, tails = triples.numpy().T
    state = pd.util.hash_array(np.array([seed], dtype=np.uint64))
    for part in (entities[heads], relations[kinds], entities[tails]):
        state = pd.util.hash_array(state ^ part)
    return (state >> np.uint64(11)) / 2.0**53


def _highest_hashes(triples: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Return the highest hash of each label that would otherwise be missing from training.

    A new triple can take this place from an old one, but never hands it to an old one. So a test triple stays one.
    """
    entities, relations = np.zeros((2, triples.max() + 1))
    np.maximum.at(entities, triples[:, 0], hashes)
    np.maximum.at(relations, triples[:, 1], hashes)
    np.maximum.at(entities, triples[:, 2], hashes)
    highest = np.concatenate([entities, relations])
    return np.unique(highest[highest < 2 * SHARE])
