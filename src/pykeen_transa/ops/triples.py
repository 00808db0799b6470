"""Distances of a batch of triples, grouped by relation so that no matrix is gathered per triple.

W gets no gradient. Where `sums` is given, the backward pass adds dLoss/dW_r to it in place instead, for the relations
in the batch. Only the upper triangles of `sums` are meaningful.
"""

from typing import Any, ClassVar
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding

from .backends import numba as kernels

#: Residual entries held at a time when no gradient is needed.
_CHUNK = 2**21


def triple_distances(
    entities: Tensor,
    relations: Tensor,
    matrices: Tensor,
    triples: Tensor,
    sums: Tensor | None = None,
    sparse: bool = False,
) -> Tensor:
    """Return f for (n, 3) `triples` of ids into the tables. With `sparse`, the tables get row-sparse gradients."""
    rows = max(1, _CHUNK // entities.shape[1])
    if len(triples) > rows and not torch.is_grad_enabled():
        return torch.cat([triple_distances(entities, relations, matrices, chunk) for chunk in triples.split(rows)])
    if kernels.suit(entities):
        scored = _score_compiled(entities, relations, matrices, triples)
        if not torch.is_grad_enabled():
            return scored.distances
        return _CompiledDistances.apply(_TableGradients.token(entities, relations, sparse), scored, sums)
    return _TiledDistances.apply(_residuals(entities, relations, triples, sparse), triples[:, 1], matrices, sums)


@torch.no_grad()
def add_outer_products_(
    sums: Tensor, entities: Tensor, relations: Tensor, matrices: Tensor, triples: Tensor, weights: Tensor
) -> None:
    """Add each triple's weight * a a' to its own relation's sum."""
    rows = max(1, _CHUNK // entities.shape[1])
    for chunk, chunk_weights in zip(triples.split(rows), weights.to(sums).split(rows), strict=True):
        if kernels.suit(entities):
            _score_compiled(entities, relations, matrices, chunk).add_outer_products(sums, chunk_weights)
        else:
            tiles = _RelationTiles(chunk[:, 1], _residuals(entities, relations, chunk, sparse=False).abs_())
            tiles.add_outer_products(sums, chunk_weights)


def _residuals(entities: Tensor, relations: Tensor, triples: Tensor, sparse: bool) -> Tensor:
    heads, tails = embedding(triples[:, ::2].T, entities, sparse=sparse)
    return heads + embedding(triples[:, 1], relations, sparse=sparse) - tails


def _score_compiled(*arguments: Tensor) -> Any:
    from .backends.numba.triples import ScoredTriples

    return ScoredTriples(*arguments)


class _TableGradients(torch.autograd.Function):
    """One graph node behind all of a step's batches, so that they yield one gradient per table, not one each.

    Its output is only a token. The batches hang on it, and their backward passes queue their work on its node.
    """

    _tokens: ClassVar[WeakValueDictionary[tuple[int, int, bool], Tensor]] = WeakValueDictionary()

    @classmethod
    def token(cls, entities: Tensor, relations: Tensor, sparse: bool) -> Tensor:
        key = id(entities), id(relations), sparse
        token = cls._tokens.get(key)
        if token is None or token.grad_fn is None:
            token = cls._tokens[key] = cls.apply(entities, relations, sparse)
        return token

    @classmethod
    def queue(cls, token: Any, scored: Any, weights: Tensor) -> None:
        # The next step starts a node of its own, and cannot inherit the queue of an interrupted one.
        cls._tokens.clear()
        token.grad_fn.batches.append((scored, weights))

    @staticmethod
    def forward(ctx: Any, entities: Tensor, relations: Tensor, sparse: bool) -> Tensor:
        ctx.batches, ctx.rows, ctx.sparse = [], (len(entities), len(relations)), sparse
        return entities.new_zeros(())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        from .backends.numba.triples import table_gradient

        batches, ctx.batches = ctx.batches, []
        entities = table_gradient(batches, slice(0, 3, 2), ctx.rows[0], ctx.sparse)
        return entities, table_gradient(batches, slice(1, 2), ctx.rows[1], ctx.sparse), None


class _CompiledDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, token: Tensor, scored: Any, sums: Tensor | None) -> Tensor:
        ctx.token, ctx.scored, ctx.sums = token, scored, sums
        # A copy, or the output would keep its own graph alive in a cycle.
        return scored.distances.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.sums is not None:
            ctx.scored.add_outer_products(ctx.sums, weights)
        _TableGradients.queue(ctx.token, ctx.scored, weights)
        return ctx.token.detach(), None, None


class _RelationTiles:
    """Rows packed into zero-padded tiles of one relation each, so that one `bmm` serves all relations."""

    def __init__(self, relations: Tensor, rows: Tensor) -> None:
        ordered, order = relations.sort(stable=True)
        present, groups, counts = ordered.unique_consecutive(return_inverse=True, return_counts=True)
        # At the mean group size there are at most twice as many tiles as relations, and padding doubles the rows.
        size = max(1, -(-len(rows) // max(1, len(present))))
        tile_counts = (counts + (size - 1)) // size
        padding = tile_counts * size - counts
        positions = torch.arange(len(rows), device=rows.device) + (padding.cumsum(0) - padding)[groups]
        self.slots = torch.empty_like(order).index_copy_(0, order, positions)
        self.relations = present.repeat_interleave(tile_counts)
        self.tiles = rows.new_zeros(len(self.relations), size, rows.shape[1])
        self.tiles.flatten(0, 1).index_copy_(0, self.slots, rows)

    def times(self, matrices: Tensor) -> Tensor:
        # With `out`, autocast leaves the product in full precision.
        products = torch.bmm(self.tiles, matrices.index_select(0, self.relations), out=torch.empty_like(self.tiles))
        return products.flatten(0, 1).index_select(0, self.slots)

    def add_outer_products(self, sums: Tensor, weights: Tensor) -> None:
        padded = weights.new_zeros(*self.tiles.shape[:2], 1)
        padded.view(-1).index_copy_(0, self.slots, weights)
        outer = sums.new_empty(len(self.tiles), *sums.shape[1:])
        sums.index_add_(0, self.relations, torch.bmm((self.tiles * padded).mT, self.tiles, out=outer))


class _TiledDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, residuals: Tensor, relations: Tensor, matrices: Tensor, sums: Tensor | None) -> Tensor:
        a = residuals.abs()
        ctx.tiles, ctx.sums = _RelationTiles(relations, a), sums
        products = ctx.tiles.times(matrices)
        ctx.save_for_backward(residuals, products)
        return a.mul_(products).sum(dim=1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        residuals, products = ctx.saved_tensors
        if ctx.sums is not None:
            ctx.tiles.add_outer_products(ctx.sums, weights)
        return residuals.sign().mul_(products).mul_(2 * weights[:, None]), None, None, None
