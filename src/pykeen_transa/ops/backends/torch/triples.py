"""Distances of residuals, grouped by relation so that no matrix is gathered per triple."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class RelationTiles:
    """Rows packed into zero-padded tiles of one relation each, so that one `bmm` serves all relations.

    Off the CPU, all shapes follow from those of the arguments, so nothing waits for the device.
    """

    def __init__(self, rows: Tensor, relations: Tensor, num_relations: int) -> None:
        """Pack the (n, d) `rows`, each of which belongs to one of the (n,) `relations`."""
        relations, device = relations.long(), rows.device
        counts = relations.new_zeros(num_relations).index_add_(0, relations, torch.ones_like(relations))
        present = int(counts.count_nonzero()) if rows.is_cpu else min(num_relations, len(rows))
        # At the mean group size there are at most twice as many tiles as relations, and padding doubles the rows.
        height = max(1, -(-len(rows) // max(1, present)))
        tile_counts = (counts + (height - 1)) // height
        num_tiles = int(tile_counts.sum()) if rows.is_cpu else min(len(rows), len(rows) // height + present)

        padding = tile_counts * height - counts
        padding_before = padding.cumsum(0) - padding
        ordered, order = relations.sort(stable=True)
        positions = torch.arange(len(rows), device=device) + padding_before[ordered]
        #: Each row's place among the tiles' rows.
        self.slots = torch.empty_like(order).index_copy_(0, order, positions)
        owners = torch.searchsorted(tile_counts.cumsum(0), torch.arange(num_tiles, device=device), right=True)
        #: Each tile's relation. Spare tiles hold zeros, so any will do for them.
        self.relations = owners.clamp_max_(num_relations - 1)
        self.tiles = rows.new_zeros(num_tiles, height, rows.shape[1])
        self.tiles.flatten(0, 1).index_copy_(0, self.slots, rows)

    def times(self, matrices: Tensor) -> Tensor:
        """Return each row times its relation's matrix."""
        # With `out`, autocast leaves the product in full precision.
        products = torch.bmm(self.tiles, matrices.index_select(0, self.relations), out=torch.empty_like(self.tiles))
        return products.flatten(0, 1).index_select(0, self.slots)

    def add_outer_products(self, totals: Tensor, weights: Tensor) -> None:
        """Add each row's weight * a a' to its relation's total."""
        padded = weights.new_zeros(*self.tiles.shape[:2], 1)
        padded.view(-1).index_copy_(0, self.slots, weights)
        outer = totals.new_empty(len(self.tiles), *totals.shape[1:])
        totals.index_add_(0, self.relations, torch.bmm((self.tiles * padded).mT, self.tiles, out=outer))


class ResidualDistances(torch.autograd.Function):
    """f for (n, d) residuals, whose slope is 2 sign(x) W a."""

    @staticmethod
    def forward(ctx: Any, residuals: Tensor, rows: Tensor, matrices: Tensor, metric_gradient: Tensor | None) -> Tensor:
        a = residuals.abs()
        ctx.tiles, ctx.metric_gradient = RelationTiles(a, rows, len(matrices)), metric_gradient
        products = ctx.tiles.times(matrices)
        ctx.save_for_backward(residuals, products)
        return a.mul_(products).sum(dim=1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        residuals, products = ctx.saved_tensors
        if ctx.metric_gradient is not None:
            ctx.tiles.add_outer_products(ctx.metric_gradient, weights)
        return residuals.sign().mul_(products).mul_(2 * weights[:, None]), None, None, None
