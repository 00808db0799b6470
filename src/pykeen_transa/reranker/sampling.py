"""A few weighted candidates that stand for all of a query's, so that fitting need not score them all."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..core.inverses import directed, opposite
from ..core.irreflexive import is_forbidden
from ..core.tables import AnyModel
from ..features.extractor import FeatureBatch
from ..graph.index import GraphIndex
from ..search.engine import QueryEngine
from .reranker import Reranker, ScoredBatch

#: Draws among the candidates that the pair families list, and the share of those draws that ignores the score.
_LISTED, _EVEN = 40, 0.2
#: Of the others, these of the best are taken, each for as many as lie between it and the next.
_RANKS = torch.tensor([*range(8), *range(8, 16, 2), *range(16, 32, 4), *range(32, 65, 8)])
_BEST = int(_RANKS[-1])
#: From all the rest, this many are drawn evenly, and as many by their popularity.
_REST = 12
#: The log of no weight. It is finite, so that gradients are.
NOTHING = -1e4


class Sample(NamedTuple):
    """Each query's own candidate, which comes first, and then others that are no known answers."""

    #: The numbers of the queries, and their directed relation ids.
    numbers: Tensor
    rows: Tensor
    #: Of shape (queries, candidates, features).
    features: Tensor
    #: The log of how many candidates each one stands for.
    log_counts: Tensor

    @classmethod
    def joined(cls, samples: Iterable[Sample]) -> Sample:
        """Put samples end to end."""
        return cls(*(torch.cat(parts) for parts in zip(*samples, strict=True)))


class Sampler:
    """Draws the candidates that matter most under a reranker."""

    def __init__(
        self, model: AnyModel, graph: GraphIndex, known: Tensor, irreflexive: Tensor, has_facts: Tensor | None = None
    ) -> None:
        """`has_facts` says which entities count as having some, if not just those with an edge in the graph."""
        self.graph, self._model, self._irreflexive, self._entities = graph, model, irreflexive, graph.entity_count
        self._engine = QueryEngine(model, known, irreflexive, both_directions=True)
        self._has_facts = torch.from_numpy(graph.degrees() > 0) if has_facts is None else has_facts
        self._has_hidden_facts = has_facts is not None
        self._generator = torch.Generator().manual_seed(0)
        self._row_sizes = torch.from_numpy(graph.row_sizes())
        self._edges_by_row = torch.from_numpy(graph.group_sizes()[graph.row_groups].cumsum())

    def sample(self, queries: Tensor, reranker: Reranker) -> Iterator[Sample]:
        """Yield each of the (n, 3) queries (anchor, row, its own candidate) in one sample."""
        for scored in reranker.batches(self._model, self.graph, queries[:, 0], queries[:, 1]):
            numbers, places = scored.batch.queries.numbers, scored.batch.queries.places
            drawn = zip(self._listed(scored), self._unlisted(scored), strict=True)
            others, log_counts = (torch.cat(parts, dim=1)[places] for parts in drawn)
            candidates = torch.cat([queries[numbers, 2:], others], dim=1)
            features = scored.batch.features(places.repeat_interleave(candidates.shape[1]), candidates.flatten())
            if self._has_hidden_facts:
                features[:, reranker.extractor.columns.no_facts] = 0
            features = features.reshape(*candidates.shape, -1).contiguous()
            yield Sample(numbers, queries[numbers, 1], features, pad(log_counts, (1, 0)))

    def _listed(self, scored: ScoredBatch) -> tuple[Tensor, Tensor]:
        batch, owners = scored.batch.queries, scored.batch.queries.owners
        is_open = ~self._is_left_out(scored.batch, owners, batch.ids)
        # Flatter than the softmax, since the weights will change.
        favours = (scored.listed.double() / 1.5).clamp(-25, 25).exp() * is_open
        chances = torch.zeros_like(favours)
        for share, values in ((1 - _EVEN, favours), (_EVEN, is_open.double())):
            totals = values.new_zeros(len(batch.rows)).index_add_(0, owners, values)
            chances += share * values / totals.clamp_min(1e-30)[owners]

        # Evenly spaced points on each query's cumulative chances.
        cumulative = chances.cumsum(0)
        before = pad(cumulative, (1, 0))[batch.starts[:-1], None]
        phases = torch.rand(len(batch.rows), 1, generator=self._generator, dtype=torch.float64)
        drawn = torch.searchsorted(cumulative, before + (torch.arange(_LISTED) + phases) / _LISTED)
        drawn = drawn.clamp(batch.starts[:-1, None], batch.starts[1:, None] - 1)
        return batch.ids[drawn], (-(_LISTED * chances[drawn]).log()).float().where(is_open[drawn], NOTHING)

    def _unlisted(self, scored: ScoredBatch) -> tuple[Tensor, Tensor]:
        batch, count = scored.batch.queries, len(scored.batch.queries.rows)
        offsets = scored.search_offsets(torch.full_like(scored.listed, NOTHING))
        asked = torch.stack([batch.anchors, batch.rows, batch.anchors], dim=1)
        best = self._engine.best(asked, _BEST, offsets=offsets).ids.cpu()
        best = pad(best, (0, _BEST - best.shape[1]), value=-1)

        steps = _RANKS.diff()
        ranks = _RANKS[:-1] + (torch.rand(count, len(steps), generator=self._generator) * steps).long()
        rest, rest_weights = self._rest(scored.batch)
        rest[(rest[:, :, None] == best[:, None]).any(dim=2)] = -1
        candidates = torch.cat([best.gather(1, ranks), rest], dim=1)
        weights = torch.cat([steps.expand(count, -1), rest_weights], dim=1)

        places, flat = torch.arange(count).repeat_interleave(weights.shape[1]), candidates.flatten().clamp_min(0)
        is_out = self._is_left_out(scored.batch, places, flat) | (batch.find(places, flat) >= 0)
        is_open = (candidates >= 0) & ~is_out.view_as(candidates)
        return flat.view_as(candidates), weights.log().where(is_open, NOTHING)

    def _rest(self, batch: FeatureBatch) -> tuple[Tensor, Tensor]:
        """Draw among all entities, and return how many each stands for."""
        graph, rows = self.graph, opposite(batch.queries.rows)[:, None]
        shape, sizes = (len(rows), _REST), self._row_sizes[rows].clamp_min(1)
        even = torch.randint(self._entities, shape, generator=self._generator)
        edges = (self._row_sizes.cumsum(0) - self._row_sizes)[rows]
        edges = edges + torch.randint(2**62, shape, generator=self._generator) % sizes
        groups = torch.searchsorted(self._edges_by_row, edges, right=True).clamp_max(len(graph.row_groups) - 1)
        drawn = torch.cat([even, torch.from_numpy(graph.group_sources[graph.row_groups[groups.numpy()]])], dim=1)
        counts = batch.priors.counts(rows.expand_as(drawn).flatten(), drawn.flatten()).view_as(drawn)
        return drawn, 1 / (_REST / self._entities + _REST * counts / sizes)

    def _is_left_out(self, batch: FeatureBatch, places: Tensor, candidates: Tensor) -> Tensor:
        triples = batch.triples(places, candidates)
        is_out = self._engine.known.contains(directed(triples)) | is_forbidden(triples, self._irreflexive)
        # No held-out triple can show how likely an entity without facts is as an answer.
        return is_out | ~self._has_facts[candidates]
