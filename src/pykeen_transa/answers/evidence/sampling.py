"""A few weighted candidates that stand for all of a query's, so that fitting need not score them all."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...core.inverses import opposite, undirected
from ...search.engine import QueryEngine
from ...search.known import KnownAnswers
from ...search.offsets import Terms
from ..scoring import ask_by_rows, is_forbidden
from .evidence import Evidence, Weighed
from .weights import Weights

#: Draws among the candidates with signs, and the share of those that ignores the score.
_TOUCHED, _EVEN = 40, 0.2
#: Of the others, these of the best are taken, each for as many as lie between it and the next.
_RANKS = torch.tensor([*range(8), *range(8, 16, 2), *range(16, 32, 4), *range(32, 65, 8)])
#: From all the rest, this many are drawn evenly, and as many by their popularity.
_REST = 12
#: The log of no weight. It is finite, so that gradients are.
NOTHING = -1e4


class Sample(NamedTuple):
    """Each query's own candidate, which comes first, and then others that are no known answers."""

    #: The numbers of the queries.
    numbers: Tensor
    #: Of shape (queries, candidates, FEATURES).
    features: Tensor
    #: The log of how many candidates each one stands for.
    log_weights: Tensor


class Sampler:
    """Draws the candidates that matter most under some weights."""

    def __init__(self, evidence: Evidence, known: Tensor, irreflexive: Tensor) -> None:
        self._evidence, self.irreflexive = evidence, irreflexive
        self._entities = evidence.graph.entity_count
        self._engine = QueryEngine(evidence.model, known, irreflexive, both_directions=True)
        self.known = KnownAnswers(known, 2, self._entities, len(irreflexive))
        self._generator = torch.Generator().manual_seed(0)
        graph = evidence.graph
        self._row_sizes = torch.from_numpy(graph.row_sizes())
        self._edges_by_row = torch.from_numpy(graph.group_sizes()[graph.row_groups].cumsum())

    def sample(self, queries: Tensor, weights: Weights) -> Iterator[Sample]:
        """Yield each of the (n, 3) queries (anchor, row, its own candidate) in one sample."""
        evidence = replace(self._evidence, weighing=replace(self._evidence.weighing, weights=weights))
        for weighed in evidence.batches(queries[:, 0], queries[:, 1]):
            batch = weighed.batch
            terms = weighed.terms()[0]
            others, log_weights = (
                torch.cat(parts, dim=1)[batch.places]
                for parts in zip(self._touched(weighed), self._untouched(weighed, terms), strict=True)
            )
            candidates = torch.cat([queries[batch.numbers, 2:], others], dim=1)
            places, flat = batch.places.repeat_interleave(candidates.shape[1]), candidates.flatten()
            features = weighed.features(places, flat, batch.signs_of(places, flat)).reshape(*candidates.shape, -1)
            yield Sample(batch.numbers, features.contiguous(), torch.nn.functional.pad(log_weights, (1, 0)))

    def _touched(self, weighed: Weighed) -> tuple[Tensor, Tensor]:
        batch, owners = weighed.batch, weighed.batch.owners
        is_open = ~self._is_left_out(weighed, owners, batch.ids)
        # Flatter than the softmax, since the weights will change.
        favours = (weighed.touched_scores[0].double() / 1.5).clamp(-25, 25).exp() * is_open
        chances = torch.zeros_like(favours)
        for share, values in ((1 - _EVEN, favours), (_EVEN, is_open.double())):
            totals = values.new_zeros(len(batch.rows)).index_add_(0, owners, values)
            chances += share * values / totals.clamp_min(1e-30)[owners]

        # Evenly spaced points on each query's cumulative chances.
        cumulative = chances.cumsum(0)
        before = torch.nn.functional.pad(cumulative, (1, 0))[batch.starts[:-1], None]
        phases = torch.rand(len(batch.rows), 1, generator=self._generator, dtype=torch.float64)
        drawn = torch.searchsorted(cumulative, before + (torch.arange(_TOUCHED) + phases) / _TOUCHED)
        drawn = drawn.clamp(batch.starts[:-1, None], batch.starts[1:, None] - 1)
        return batch.ids[drawn], (-(_TOUCHED * chances[drawn]).log()).float().where(is_open[drawn], NOTHING)

    def _untouched(self, weighed: Weighed, terms: Terms) -> tuple[Tensor, Tensor]:
        batch, count = weighed.batch, len(weighed.batch.rows)
        assert terms.bonus is not None
        terms = replace(terms, bonus=replace(terms.bonus, values=torch.full_like(terms.bonus.values, NOTHING)))
        best = torch.full((count, int(_RANKS[-1])), -1)
        asked = torch.stack([batch.anchors, batch.rows, batch.anchors], dim=1)
        for numbers, queries in ask_by_rows(self._engine, asked, terms):
            ids = queries.best(best.shape[1]).ids.cpu()
            best[numbers, : ids.shape[1]] = ids

        steps = _RANKS.diff()
        ranks = _RANKS[:-1] + (torch.rand(count, len(steps), generator=self._generator) * steps).long()
        rest, rest_weights = self._rest(weighed)
        rest[(rest[:, :, None] == best[:, None]).any(dim=2)] = -1
        candidates = torch.cat([best.gather(1, ranks), rest], dim=1)
        weights = torch.cat([steps.expand(count, -1), rest_weights], dim=1)

        places, flat = torch.arange(count).repeat_interleave(weights.shape[1]), candidates.flatten().clamp_min(0)
        is_out = self._is_left_out(weighed, places, flat) | batch.signs_of(places, flat).any(dim=1)
        is_open = (candidates >= 0) & ~is_out.view_as(candidates)
        return flat.view_as(candidates), weights.log().where(is_open, NOTHING)

    def _rest(self, weighed: Weighed) -> tuple[Tensor, Tensor]:
        """Draw among all entities, and return how many each stands for."""
        graph, rows = self._evidence.graph, opposite(weighed.batch.rows)[:, None]
        shape, sizes = (len(rows), _REST), self._row_sizes[rows].clamp_min(1)
        even = torch.randint(self._entities, shape, generator=self._generator)
        edges = (self._row_sizes.cumsum(0) - self._row_sizes)[rows]
        edges = edges + torch.randint(2**62, shape, generator=self._generator) % sizes
        groups = torch.searchsorted(self._edges_by_row, edges, right=True).clamp_max(len(graph.row_groups) - 1)
        drawn = torch.cat([even, torch.from_numpy(graph.group_sources[graph.row_groups[groups.numpy()]])], dim=1)
        counts = weighed.describe.profiles.counts(rows.expand_as(drawn).flatten(), drawn.flatten()).view_as(drawn)
        return drawn, 1 / (_REST / self._entities + _REST * counts / sizes)

    def _is_left_out(self, weighed: Weighed, places: Tensor, candidates: Tensor) -> Tensor:
        batch = weighed.batch
        triples = undirected(torch.stack([batch.anchors[places], batch.rows[places], candidates], dim=1))
        return self.known.contain(triples) | is_forbidden(triples, self.irreflexive)
