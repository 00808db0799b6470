"""The model's own scores in torch, on any device: bounds for all pairs, and exact values for a few."""

from typing import Any

import torch
from torch import Tensor

from ..core.formula import to_scores
from ..core.tables import Tables
from ..ops.backends.torch.triples import RelationTiles
from ..ops.dispatch import Backend, choose_backend
from ..ops.pairwise import pairwise_distances
from .problem import Direction, Search, product_tolerance, widen

#: Entries of vectors held at a time: what fits a CPU's cache, and what keeps an accelerator busy.
_CPU_TILE, _DEVICE_TILE = 2**17, 2**25
#: Most of PyKEEN's interactions hold a vector for each pair of a query and a candidate, so they get few at a time.
_PAIRS = 2**16


def score_bounds(search: Search) -> list[Tensor]:
    """Return the lowest and the highest (queries, candidates) scores. One tensor alone is the scores themselves."""
    by_direction = [_bounds(search, direction) for direction in search.directions]
    return [_mean(list(bounds)) for bounds in zip(*by_direction, strict=True)]


def exact_scores(search: Search, queries: Tensor, positions: Tensor) -> Tensor:
    """Return a TransA's scores for some pairs of a query and a candidate, by the formula in float64."""
    tables: Any = search.model
    size, by_direction = _rows_per_tile(tables.entity_vectors), []
    for direction in search.directions:
        points = search.points(tables, direction)
        used, slots = direction.rows.unique(return_inverse=True)
        weights, distances = widen(tables.metric_weights[used]), []
        for own, ids in zip(queries.split(size), search.candidates[positions].split(size), strict=True):
            a = (points[own] - tables.entity_vectors[ids]).abs_()
            if weights.ndim == 2:
                products = weights[slots[own]] * a
            else:
                products = RelationTiles(a, slots[own], len(used)).times(weights)
            distances.append((products * a).sum(dim=1))
        by_direction.append(to_scores(torch.cat(distances), tables.power_norm))
    return _mean(by_direction)


def _bounds(search: Search, direction: Direction) -> list[Tensor]:
    if not isinstance(tables := search.model, Tables):
        return [_other_models_scores(search, direction)]
    vectors, weights, points = tables.entity_vectors, tables.metric_weights, search.points(tables, direction)
    if len(search.candidates) < len(vectors):
        vectors = vectors[search.candidates]
    if weights.ndim == 2:
        distances = _diagonal_bounds(points, direction.rows, weights, vectors)
    elif choose_backend(vectors, tables.num_entities) is Backend.TRITON:
        from ..ops.backends.triton.pairwise import bounds

        distances = [*bounds(points.to(vectors), direction.rows, weights, vectors)]
    else:
        distances = [
            pairwise_distances(points.to(vectors), direction.rows, weights, vectors, num_entities=tables.num_entities)
        ]
    return [to_scores(each, tables.power_norm) for each in reversed(distances)]


def _diagonal_bounds(points: Tensor, rows: Tensor, weights: Tensor, candidates: Tensor) -> list[Tensor]:
    """Expand the square. In float64, neither autocast nor TF32 can make the products worse than their bound."""
    used, slots = rows.unique(return_inverse=True)
    weights = widen(weights[used])
    weighted = weights[slots] * points

    products, norms = [], []
    for part in candidates.split(_rows_per_tile(candidates)):
        part = part.to(points.dtype, copy=True)
        products.append(weighted @ part.T)
        norms.append(weights @ part.square_().T)
    squares = torch.cat(norms, dim=1)[slots].add_((weighted * points).sum(dim=1, keepdim=True))
    distances = torch.cat(products, dim=1).mul_(-2).add_(squares)

    errors = squares.mul_(product_tolerance(points.shape[1], points.dtype))
    return [(distances - errors).clamp_min_(0), distances.add_(errors)]


def _other_models_scores(search: Search, direction: Direction) -> Tensor:
    model: Any = search.model
    scores = torch.empty(len(search.queries), len(search.candidates), dtype=torch.float32, device=model.device)
    pairs, size = torch.stack([search.queries[:, 0], direction.rows], dim=1), max(1, _PAIRS // model.num_entities)
    for sign, score, columns in ((1, model.score_t, [0, 1]), (-1, model.score_h, [1, 0])):
        queries = (direction.signs == sign).nonzero()[:, 0]
        for own in queries.split(size) if len(queries) else ():
            scores[own] = score(pairs[own][:, columns])[:, search.candidates].float()
    if scores.isnan().any():  # Comparisons with NaN would win every query rank 1.
        raise RuntimeError("The model gives scores of NaN: its training diverged.")
    return scores


def _mean(scores: list[Tensor]) -> Tensor:
    return scores[0] if len(scores) == 1 else widen(torch.stack(scores)).mean(dim=0)


def _rows_per_tile(vectors: Tensor) -> int:
    return max(1, (_CPU_TILE if vectors.is_cpu else _DEVICE_TILE) // vectors.shape[1])
