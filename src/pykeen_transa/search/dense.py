"""The search in torch, which holds a few queries' scores for all candidates. It filters and counts on their device."""

import torch
from torch import Tensor

from ..core.tables import Tables
from .known import IdLists
from .model_scores import exact_scores, score_bounds
from .problem import Search, widen

#: Scores held at a time.
_CPU_SCORES, _DEVICE_SCORES = 2**20, 2**25
#: But never fewer queries than this, as each batch reads all candidates from memory.
_MIN_QUERIES = 4


def batch_size(search: Search) -> int:
    """Return how many queries to score at a time."""
    scores = _CPU_SCORES if search.candidates.is_cpu else _DEVICE_SCORES
    return max(_MIN_QUERIES, scores // max(1, len(search.candidates)))


class _Scores:
    """Every pair's whole score lies between `floor` and `ceiling`. Forbidden self-loops have -inf."""

    def __init__(self, search: Search, model_bounds: list[Tensor], without_known: bool) -> None:
        self._search, self._is_exact = search, len(model_bounds) == 1
        self._is_last = search.loops[:, None] == torch.arange(len(search.candidates), device=search.queries.device)
        if without_known:
            self._is_last |= _known_mask(search)
        if (offsets := search.offsets) is not None:
            self._added = widen(offsets.prior[offsets.prior_rows]).add_(offsets.constants[:, None])
            self._scales = offsets.scale[:, None].expand_as(self._added).clone()
            queries, positions, places = _entries(search, offsets.listed)
            self._added[queries, positions] = widen(offsets.listed_scores[places])
            self._scales[queries, positions] = 0
        bounds = [self.whole(bound, (slice(None), slice(None))) for bound in model_bounds]
        self.floor, self.ceiling = bounds[0], bounds[-1]

    def exact(self, queries: Tensor, positions: Tensor) -> Tensor:
        """Return the whole scores of some pairs."""
        if self._is_exact:
            return self.floor[queries, positions]
        return self.whole(exact_scores(self._search, queries, positions), (queries, positions))

    def whole(self, model_scores: Tensor, pairs: tuple[Tensor, Tensor] | tuple[slice, slice]) -> Tensor:
        """Return the scores that these pairs have, given the model's."""
        if self._search.offsets is not None:
            model_scores = widen(model_scores) * self._scales[pairs] + self._added[pairs]
        return model_scores.masked_fill(self._is_last[pairs], -torch.inf)


def first_copies(search: Search) -> Tensor:
    """Return, for each candidate, the position of the first one with the same vector."""
    positions = torch.arange(len(search.candidates), device=search.candidates.device)
    if not isinstance(search.model, Tables):
        return positions
    _, groups = search.model.entity_vectors[search.candidates].unique(dim=0, return_inverse=True)
    return positions.scatter_reduce(0, groups, positions, "amin", include_self=False)[groups]


def count_better(search: Search, copies: Tensor) -> Tensor:
    """Count the candidates ahead of each true answer, as (queries, [all, known], [above, at least as high]).

    :param copies: The `first_copies`. A matrix product rounds by position, so equal vectors tie only if scored as one.
    """
    model_bounds = score_bounds(search)
    if is_exact := len(model_bounds) == 1:
        model_bounds = [model_bounds[0][:, copies]]
    scores = _Scores(search, model_bounds, without_known=False)
    every, truths = torch.arange(len(search.queries), device=copies.device), search.positions[search.queries[:, 2]]
    true_model_scores = model_bounds[0][every, truths] if is_exact else exact_scores(search, every, truths)
    true_scores = scores.whole(true_model_scores, (every, truths))[:, None]
    above, at_least = scores.floor > true_scores, scores.ceiling >= true_scores

    if not is_exact:
        queries, positions = (at_least & ~above & (scores.floor < scores.ceiling)).nonzero().unbind(dim=1)
        model_scores, differs = true_model_scores[queries], copies[positions] != copies[truths[queries]]
        model_scores[differs] = exact_scores(search, queries[differs], positions[differs])
        exact = scores.whole(model_scores, (queries, positions))
        above[queries, positions] = exact > true_scores[queries, 0]
        at_least[queries, positions] = exact >= true_scores[queries, 0]

    is_known = _known_mask(search)
    counts = [better.sum(dim=1) for better in (above, at_least, above & is_known, at_least & is_known)]
    return torch.stack(counts, dim=1).view(-1, 2, 2)


def best(search: Search, k: int) -> tuple[Tensor, Tensor]:
    """Return the (queries, k) ids and scores of the best candidates that are not left out, padded with -1 and -inf."""
    scores = _Scores(search, score_bounds(search), without_known=True)
    assured = scores.floor.topk(k, dim=1).values[:, -1:].clamp_min(torch.finfo(scores.floor.dtype).min)
    queries, positions = (scores.ceiling >= assured).nonzero().unbind(dim=1)
    exact = scores.exact(queries, positions)

    # Sort these contenders by query and then by score, and take each query's first k.
    order = exact.argsort(descending=True, stable=True)
    order = order[queries[order].argsort(stable=True)]
    starts = torch.searchsorted(queries.contiguous(), torch.arange(len(search.queries) + 1, device=queries.device))
    places = starts[:-1, None] + torch.arange(k, device=queries.device)
    places = places.where(places < starts[1:, None], -1)
    return _pick(search.candidates[positions[order]], places, -1), _pick(exact[order], places, -torch.inf)


def all_scores(search: Search) -> Tensor:
    """Return the (queries, candidates) scores, with -inf for those that are left out."""
    return _Scores(search, [torch.stack(score_bounds(search)).mean(dim=0)], without_known=True).floor


def _entries(search: Search, lists: IdLists) -> tuple[Tensor, Tensor, Tensor]:
    """Return the entries that are candidates: their queries, their positions, and their places in the lists."""
    queries, places = lists.entries()
    positions = search.positions[lists.ids[places]]
    kept = (positions >= 0).nonzero()[:, 0]
    return queries[kept], positions[kept], places[kept]


def _known_mask(search: Search) -> Tensor:
    mask = search.irreflexive.new_zeros(len(search.queries), len(search.candidates))
    mask[_entries(search, search.known)[:2]] = True
    return mask


def _pick(values: Tensor, chosen: Tensor, missing: float) -> Tensor:
    """Return `values[chosen]`, where -1 chooses `missing`."""
    return torch.cat([values, values.new_full((1,), missing)])[chosen]
