"""The numbers that describe a triple: its signs, the profiles of its two entities, and TransA's score.

They are the same from whichever end the triple was reached. To let relations share weights, each is read along its
*leading* row, the one that goes from the many to the few.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...core.inverses import opposite, relation_of, row_of, undirected
from ...graph.index import GraphIndex
from ...plugin.model import TransA
from ..scoring import distances
from .profiles import PROFILE, Profiles
from .signs import ANCHOR_PEERS, CANDIDATE_PEERS, ONE_STEP, RESTATED

#: The columns: whether it is a self-loop or linked; five highest confidences; their logs; and the logs of five sums.
FLAGS, CONFIDENCES, LOG_CONFIDENCES, LOG_SUMS = slice(0, 2), slice(2, 7), slice(7, 12), slice(12, 17)
#: Then the profiles of the leading row's source and target, and the standardised score.
SOURCE, TARGET = slice(17, 17 + PROFILE), slice(17 + PROFILE, 17 + 2 * PROFILE)
MODEL = TARGET.stop
FEATURES = MODEL + 1

#: Scores are standardised on this many pairs for each relation, and on this many in all.
_PAIRS, _ALL_PAIRS = 1024, 2**18


@dataclass(frozen=True)
class Standard:
    """The usual distance between a head and a tail of the right types. It lets weights serve another model too."""

    #: Its mean for each relation, and its standard deviation around those.
    centres: Tensor
    spread: Tensor

    @classmethod
    def of(cls, model: TransA, graph: GraphIndex) -> Self:
        """Measure it on random heads and tails of each relation's triples."""
        relations, generator = graph.row_count // 2, np.random.default_rng(0)
        count = int(np.clip(_ALL_PAIRS // relations, 16, _PAIRS))
        ends = np.zeros((graph.row_count, count), np.int64)
        for row in range(graph.row_count):
            sources, sizes = graph.sources_of(row)
            if len(sources):
                ends[row] = generator.choice(sources, count, p=sizes / sizes.sum())
        heads, tails = torch.from_numpy(ends).view(relations, 2, count).unbind(dim=1)
        triples = torch.stack([heads, torch.arange(relations)[:, None].expand_as(heads), tails], dim=2)
        found = distances(model, triples.flatten(0, 1)).float().view(relations, count)
        centres = found.mean(dim=1)
        spread = (found - centres[:, None]).std()
        return cls(centres, spread if spread > 1e-6 * centres.mean() else torch.ones_like(spread))


def leading_rows(graph: GraphIndex) -> Tensor:
    """Return each relation's leading row."""
    relations, holders = torch.arange(graph.row_count // 2), torch.from_numpy(np.diff(graph.row_starts))
    forward = row_of(relations)
    return torch.where(holders[forward] >= holders[opposite(forward)], forward, opposite(forward))


@dataclass(frozen=True)
class Describer:
    """Describes triples of the rows that its profiles cover, in both directions."""

    model: TransA
    standard: Standard
    leading_rows: Tensor
    profiles: Profiles

    def __call__(self, anchors: Tensor, rows: Tensor, candidates: Tensor, signs: Tensor) -> Tensor:
        """Return the (n, FEATURES) description of each (anchor, row, candidate)."""
        relations = relation_of(rows)
        leading = self.leading_rows[relations]
        along = rows == leading
        # Columns are contiguous here, so that each step is vectorised.
        features, signs = signs.new_empty(FEATURES, len(rows)), signs.T.contiguous()
        peers = signs[ANCHOR_PEERS:]
        peers.copy_(peers.where(along, peers.roll(CANDIDATE_PEERS - ANCHOR_PEERS, dims=0)))
        highest, sums = signs[ONE_STEP::2], signs[ONE_STEP + 1 :: 2]
        features[FLAGS] = signs[:RESTATED]
        features[CONFIDENCES] = 2 * highest
        features[LOG_CONFIDENCES] = (1 + 100 * highest).log() / 2
        features[LOG_SUMS] = (1 + 100 * sums).log() / 2
        features[SOURCE] = self.profiles.of(leading, anchors.where(along, candidates)).T
        features[TARGET] = self.profiles.of(opposite(leading), candidates.where(along, anchors)).T
        found = distances(self.model, undirected(torch.stack([anchors, rows, candidates], dim=1)))
        features[MODEL] = (self.standard.centres[relations] - found) / self.standard.spread
        return features.T
