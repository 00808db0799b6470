"""The search in torch, which holds a few queries' scores for all candidates. It filters and counts on their device."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from .distances import Estimate, estimate, estimate_is_exact, exact_distances
from .known import LeftOut
from .problem import Best, Search, widen

#: Scores held at a time.
_CPU_SCORES, _DEVICE_SCORES = 2**20, 2**25
#: But never fewer queries than this, as each batch reads all candidates from memory.
_MIN_QUERIES = 4


def batch_size(left_out: LeftOut) -> int:
    """Return how many queries to score at a time."""
    scores = _CPU_SCORES if left_out.loops.is_cpu else _DEVICE_SCORES
    return max(_MIN_QUERIES, scores // max(1, left_out.candidates))


class _Scores:
    """Every pair's score lies between `floor` and `ceiling`. Those that are `last` have -inf."""

    def __init__(self, search: Search, distances: Estimate, last: Tensor) -> None:
        self._search, self._distances, self._last = search, distances, last
        self._offsets = None if search.offsets is None else search.offsets.dense()
        every = slice(None), slice(None)
        self.floor = self.ceiling = self.score(distances.low, every)
        if not distances.exact:
            self.floor = self.score(distances.high, every)
            if search.offsets is not None:  # A negative scale turns the bounds around.
                self.floor, self.ceiling = self.floor.minimum(self.ceiling), self.floor.maximum(self.ceiling)

    def distances(self, queries: Tensor, positions: Tensor) -> Tensor:
        """Return the exact distances of some pairs."""
        if self._distances.exact:
            return self._distances.low[queries, positions]
        return exact_distances(self._search, queries, positions)

    def score(self, distances: Tensor, pairs: tuple[Tensor, Tensor] | tuple[slice, slice]) -> Tensor:
        """Return the scores that these pairs have at these distances."""
        scores = -distances if self._search.space.power_norm else distances.sqrt().neg_()
        if self._search.offsets is not None and self._offsets is not None:
            scales = self._search.offsets.scale[:, None].expand_as(self._offsets)
            scores = widen(scores).mul_(scales[pairs]).add_(self._offsets[pairs])
        return scores.masked_fill_(self._last[pairs], -torch.inf)


class Counter:
    """Does `count_better` for batches of one search."""

    def __init__(self, search: Search) -> None:
        # A matrix product rounds by position, so equal candidates tie only if they are scored as one.
        self._distinct, self._places = search.candidates.unique(dim=0, return_inverse=True)

    def __call__(self, search: Search, truths: Tensor) -> Tensor:
        scores = _Scores(search, self._estimate(search), search.left_out.loop_mask())
        every = torch.arange(len(truths), device=truths.device)
        true_distances = scores.distances(every, truths)
        true_scores = scores.score(true_distances, (every, truths))[:, None]
        above = scores.floor > true_scores
        at_least = scores.ceiling >= true_scores

        undecided = at_least & ~above & (scores.floor < scores.ceiling)
        queries, positions = undecided.nonzero().unbind(dim=1)
        distances = true_distances[queries]
        differs = self._places[positions] != self._places[truths[queries]]
        distances[differs] = scores.distances(queries[differs], positions[differs])
        exact = scores.score(distances, (queries, positions))
        above[queries, positions] = exact > true_scores[queries, 0]
        at_least[queries, positions] = exact >= true_scores[queries, 0]

        known = search.left_out.known.mask(len(search.candidates))
        counts = [(better & among).sum(dim=1) for among in (~known, known) for better in (above, at_least)]
        return torch.stack(counts, dim=1).view(-1, 2, 2)

    def _estimate(self, search: Search) -> Estimate:
        if not estimate_is_exact(search):
            return estimate(search)
        distances = estimate(replace(search, candidates=self._distinct)).low[:, self._places]
        return Estimate(distances, distances)


def best(search: Search, k: int) -> Best:
    """Do `best` for one batch."""
    scores = _Scores(search, estimate(search), search.left_out.mask())
    queries, positions = _contenders(scores.floor, scores.ceiling, k)
    distances = scores.distances(queries, positions)
    exact = scores.score(distances, (queries, positions))
    chosen = _first_k(queries, exact, len(search), k)
    return Best(_pick(positions, chosen, -1), _pick(exact, chosen, -torch.inf), _pick(distances, chosen, torch.nan))


def best_by(score: Callable[[Tensor], Tensor], left_out: LeftOut, k: int) -> tuple[Tensor, Tensor]:
    """Return the positions and scores of the k best, by a function from some queries' numbers to all their scores."""
    k = min(k, left_out.candidates)
    all_positions, best_scores = [], []
    for batch in torch.arange(len(left_out.loops), device=left_out.loops.device).split(batch_size(left_out)):
        scores = score(batch).masked_fill(left_out[batch].mask(), -torch.inf)
        queries, positions = _contenders(scores, scores, k)
        scores = scores[queries, positions]
        chosen = _first_k(queries, scores, len(batch), k)
        all_positions.append(_pick(positions, chosen, -1))
        best_scores.append(_pick(scores, chosen, -torch.inf))
    return torch.cat(all_positions), torch.cat(best_scores)


def all_scores(search: Search) -> Tensor:
    """Return the (queries, candidates) scores, with -inf for those that are left out."""
    result = search.candidates.new_empty(len(search), len(search.candidates))
    for queries in torch.arange(len(search), device=result.device).split(batch_size(search.left_out)):
        batch = search[queries]
        low, high = estimate(batch)
        middle = (low + high) / 2
        result[queries] = _Scores(batch, Estimate(middle, middle), batch.left_out.mask()).floor.to(result.dtype)
    return result


def _contenders(floor: Tensor, ceiling: Tensor, k: int) -> tuple[Tensor, ...]:
    """Return the queries and positions of the pairs that may be among a query's k best."""
    if not k:
        return ceiling.nonzero(as_tuple=True)
    assured = floor.topk(k, dim=1).values[:, -1:].clamp_min(torch.finfo(floor.dtype).min)
    return (ceiling >= assured).nonzero(as_tuple=True)


def _first_k(queries: Tensor, scores: Tensor, count: int, k: int) -> Tensor:
    """Return the (count, k) numbers of each query's best pairs, or -1. The pairs are sorted by query."""
    order = scores.argsort(descending=True, stable=True)
    order = order[queries[order].argsort(stable=True)]
    edges = torch.searchsorted(queries.contiguous(), torch.arange(count + 1, device=queries.device))
    places = edges[:-1, None] + torch.arange(k, device=queries.device)
    return _pick(order, places.where(places < edges[1:, None], -1), -1)


def _pick(values: Tensor, chosen: Tensor, missing: float) -> Tensor:
    """Return `values[chosen]`, where -1 chooses `missing`."""
    return torch.cat([values, values.new_full((1,), missing)])[chosen]
