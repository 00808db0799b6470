"""A search's distances in torch, on any device: estimates for all pairs, and exact values for a few."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.backends.torch.triples import RelationTiles
from ..ops.dispatch import Backend, choose_backend
from ..ops.pairwise import pairwise_distances
from .bounds import product_tolerance
from .problem import Direction, Search, widen

#: Entries of vectors held at a time: what fits a CPU's cache, and what keeps an accelerator busy.
_CPU_TILE, _DEVICE_TILE = 2**17, 2**25


class Estimate(NamedTuple):
    """The (queries, candidates) distances lie between `low` and `high`. If those are one tensor, it is exact."""

    low: Tensor
    high: Tensor

    @property
    def exact(self) -> bool:
        return self.low is self.high


def estimate(search: Search) -> Estimate:
    """Bound the distance of every query to every candidate."""
    bound = _diagonal_estimate if search.space.diagonal else _full_estimate
    estimates = [bound(search, direction) for direction in search.directions]
    low = _merge([each.low for each in estimates], search.space.power_norm)
    if estimates[0].exact:
        return Estimate(low, low)
    return Estimate(low, _merge([each.high for each in estimates], search.space.power_norm))


def estimate_is_exact(search: Search) -> bool:
    """Say whether `estimate` gives the distances themselves, as `score_t` rounds them."""
    backend = choose_backend(search.candidates, len(search.space.entities))
    return not search.space.diagonal and backend is not Backend.TRITON


def exact_distances(search: Search, queries: Tensor, positions: Tensor) -> Tensor:
    """Return the distances of some pairs of a query and a candidate, by the formula in float64."""
    size = max(1, _tile(queries) // search.candidates.shape[1])
    by_direction = []
    for direction in search.directions:
        points = search.points(direction)
        used, slots = direction.rows.unique(return_inverse=True)
        weights = widen(search.space.weights[used])
        parts = []
        for own, chosen in zip(queries.split(size), positions.split(size), strict=True):
            a = (points[own] - search.candidates[chosen]).abs_()
            if search.space.diagonal:
                products = weights[slots[own]] * a
            else:
                products = RelationTiles(a, slots[own], len(used)).times(weights)
            parts.append((products * a).sum(dim=1))
        by_direction.append(torch.cat(parts))
    return _merge(by_direction, search.space.power_norm)


def _diagonal_estimate(search: Search, direction: Direction) -> Estimate:
    """Expand the square. In float64, neither autocast nor TF32 can make the products worse than their bound."""
    points = search.points(direction)
    used, slots = direction.rows.unique(return_inverse=True)
    weights = widen(search.space.weights[used])
    weighted = weights[slots] * points

    products, norms = [], []
    for part in search.candidates.split(max(1, _tile(points) // points.shape[1])):
        part = part.to(points.dtype, copy=True)
        products.append(weighted @ part.T)
        norms.append(weights @ part.square_().T)
    squares = torch.cat(norms, dim=1)[slots].add_((weighted * points).sum(dim=1, keepdim=True))
    distances = torch.cat(products, dim=1).mul_(-2).add_(squares)

    errors = squares.mul_(product_tolerance(points.shape[1], points.dtype))
    return Estimate((distances - errors).clamp_min_(0), distances.add_(errors))


def _full_estimate(search: Search, direction: Direction) -> Estimate:
    space = search.space
    points = search.points(direction).to(space.entities.dtype)
    if not estimate_is_exact(search):
        from ..ops.backends.triton.pairwise import bounds

        return Estimate(*bounds(points, direction.rows, space.weights, search.candidates))
    distances = pairwise_distances(
        points, direction.rows, space.weights, search.candidates, num_entities=len(space.entities)
    )
    return Estimate(distances, distances)


def _merge(distances: list[Tensor], power_norm: bool) -> Tensor:
    """Return the distance whose score is the mean of these distances' scores."""
    if len(distances) == 1:
        return distances[0]
    stacked = widen(torch.stack(distances))
    return stacked.mean(dim=0) if power_norm else stacked.sqrt_().mean(dim=0).square_()


def _tile(like: Tensor) -> int:
    return _CPU_TILE if like.is_cpu else _DEVICE_TILE
