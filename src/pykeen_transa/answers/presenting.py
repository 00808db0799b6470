"""Scored triples as a table for people: labels, names, probabilities and distances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..graph.labels import COLUMNS, Labels, is_seen, is_unknown
from ..graph.overlap import symmetric_relations
from ..reranker.calibration import MISSING_SHARE
from .classification import Classifier
from .scorer import Scorer


@dataclass(frozen=True)
class Presenter:
    """Presents the answers of one scorer."""

    scorer: Scorer
    classifier: Classifier
    labels: Labels

    def table(self, triples: Tensor, scores: Tensor, given: Tensor) -> pd.DataFrame:
        """Return the triples' labels, ``score``, ``probability``, ``distance`` and any names.

        :param given: For each triple, or for all, which of head, relation and tail the question has named.
        """
        log_odds = self.log_odds(triples[:, 1], scores) + self._for_asking(triples, given)
        return self.labels.decode(triples).assign(
            score=scores.double().numpy(),
            probability=log_odds.sigmoid().numpy(),
            distance=distance_column(self.scorer, triples),
            **name_columns(self.labels, triples),
        )

    def log_odds(self, relations: Tensor, scores: Tensor) -> Tensor:
        """Return the log-odds that triples with these scores are missing facts. They rise with the score."""
        if self.scorer.reranker is not None:
            return scores.double()
        return self.classifier.log_odds(relations, scores) + self._log_shares[relations]

    @cached_property
    def mostly_symmetric(self) -> Tensor:
        """Which relations have most of their triples both ways, so that a list needs only one of the two."""
        return symmetric_relations(self.scorer.triples, len(self.labels.relations))

    def _for_asking(self, triples: Tensor, given: Tensor) -> Tensor:
        """Return what a question adds to the log-odds by naming an entity without facts.

        A score supposes that an entity may have the relation, and lacks a few of its facts. This one has it, and lacks
        them all.
        """
        starts, ends = torch.from_numpy(self.scorer.graph.edge_starts), triples[:, ::2]
        is_new = (starts[ends] == starts[ends + 1]) & given[..., ::2]
        if not is_new.any():
            return torch.zeros(len(triples))
        shares = self.scorer.graph.row_shares().view(-1, 2)[triples[:, 1]]
        return (-(MISSING_SHARE * shares).log() * is_new).amax(dim=1)

    @cached_property
    def _log_shares(self) -> Tensor:
        """The share of missing facts among each relation's pairs of the right types, which thresholds take as half."""
        graph = self.scorer.graph
        pairs = np.diff(graph.row_starts).reshape(-1, 2).prod(axis=1, dtype=float)
        return torch.from_numpy(np.log(MISSING_SHARE * (graph.row_sizes()[::2] + 1) / (pairs + 1)))


def distance_column(scorer: Scorer, triples: Tensor) -> np.ndarray:
    """Return the triples' distances, with NaN where a label is unknown."""
    return scorer.distances(triples.clamp_min(0)).double().where(is_seen(triples), torch.nan).numpy()


def name_columns(labels: Labels, triples: Tensor) -> dict[str, np.ndarray]:
    """Return ``head_name`` and the like, for the columns that have names. An unknown label has None."""
    return {
        f"{column}_name": names_of(labels, column, ids)
        for column, ids in zip(COLUMNS, triples.T, strict=True)
        if labels.names_of(column)
    }


def names_of(labels: Labels, column: str, ids: Tensor) -> np.ndarray:
    """Return the names of a column's ids. One without a name goes by its label."""
    distinct, places = ids.unique(return_inverse=True)
    names = np.array([*map(labels.names_of(column).name, labels.of_column(column)[distinct.numpy()])], object)
    names[is_unknown(distinct).numpy()] = None
    return names[places.numpy()]
