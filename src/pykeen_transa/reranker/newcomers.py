"""Learning to answer for an entity without facts, from entities that are hidden whole."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..core.inverses import both_directions, opposite, relation_of
from ..core.tables import AnyModel, Tables
from ..features.new_entities import with_vectors_from_words
from ..features.texts import Texts
from ..graph.index import GraphIndex
from .calibration import MISSING_SHARE
from .reranker import Reranker
from .sampling import Sample, Sampler
from .weights import Weights

#: The share of the entities that is hidden, and the most of them.
_SHARE, _ENTITIES = 0.04, 1500
#: The most queries, as a share of those about held-out triples.
_QUERIES = 0.3
#: A row's own intercept is trusted as far as its queries outnumber this.
_PRIOR_QUERIES = 10
_CALIBRATION_STEPS = 3


class Newcomers(NamedTuple):
    """Queries about hidden entities, and a sampler of the graph without them."""

    #: (n, 3), as (hidden anchor, row, answer).
    queries: Tensor
    #: How many answers each has in all.
    answers: Tensor
    sampler: Sampler

    @classmethod
    def hide(
        cls, model: AnyModel, training: Tensor, known: Tensor, texts: Texts, irreflexive: Tensor, asked: int
    ) -> Self | None:
        """Hide some entities with words, and place them by those alone. `asked` is the number of other queries."""
        if (tables := Tables.of(model)) is None:
            return None
        generator = torch.Generator().manual_seed(0)
        has_facts = training[:, ::2].flatten().bincount(minlength=model.num_entities) > 0
        has_similar = torch.from_numpy(np.diff((texts.nearest_by_vectors or texts.nearest).starts) > 0)
        choices = (has_facts & has_similar).nonzero()[:, 0]
        count = min(_ENTITIES, int(_SHARE * len(choices)))
        hidden = choices[torch.randperm(len(choices), generator=generator)[:count]]
        others = training[~torch.isin(training[:, ::2], hidden).any(dim=1)]
        graph = GraphIndex.of(others, model.num_entities, len(irreflexive))
        has_facts = torch.from_numpy(graph.degrees() > 0)

        edges = both_directions(training)
        edges = edges[torch.isin(edges[:, 0], hidden) & has_facts[edges[:, 2]]]
        if not len(edges):
            return None
        _, places, sizes = edges[:, :2].unique(dim=0, return_inverse=True, return_counts=True)
        # A hidden hub would otherwise have all the queries, and new entities are seldom hubs.
        count = min(len(edges), int(_QUERIES * asked) + 1)
        chosen = torch.multinomial(sizes[places].float().rsqrt(), count, generator=generator)
        sampler = Sampler(with_vectors_from_words(tables, texts, has_facts), graph, known, irreflexive)
        return cls(edges[chosen], sizes[places[chosen]], sampler)

    def calibrated(self, reranker: Reranker, sample: Sample) -> Weights:
        """Set the weights for having no facts, so that such an entity lacks the usual share of a usual entity's facts.

        :param sample: That of these queries.
        """
        rows, answers = sample.rows, self.answers[sample.numbers]
        extractor, weights = reranker.extractor, reranker.weights
        scores, counts = weights.scores(sample.features, relation_of(rows), extractor.columns), sample.log_counts.exp()
        counts[:, 0] = answers  # The sample has one true answer in place of all.
        # Each row is shifted so that the odds of its typical query add up to its number of answers.
        shifts = answers.log() - (scores + counts.log()).logsumexp(dim=1)
        row_count = 2 * len(weights.linear)
        totals = rows.bincount(shifts, row_count) + _PRIOR_QUERIES * shifts.mean()
        by_row = totals / (rows.bincount(minlength=row_count) + _PRIOR_QUERIES)
        # Then all are, until the probabilities add up to the answers in all. Those with many were drawn more often.
        evened = answers.rsqrt()
        for _ in range(_CALIBRATION_STEPS):
            promised = (counts * (scores + by_row[rows, None]).sigmoid()).sum(dim=1)
            by_row += ((evened * answers).sum() / (evened * promised).sum()).log()
        # These entities were asked only about rows that they have. Any other entity has a row only by some chance.
        by_row += (MISSING_SHARE * self.sampler.graph.row_shares()).log()

        linear, leading = weights.linear.clone(), extractor.leading_rows
        linear[:, extractor.columns.no_facts] += torch.stack([by_row[leading], by_row[opposite(leading)]], dim=1)
        return replace(weights, linear=linear)
