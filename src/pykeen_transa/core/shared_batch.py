"""A training batch whose queries share one pool of negatives."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class SharedBatch:
    """b queries for each of s sides. Side 0 asks for tails, and side 1, if there is one, for heads."""

    #: (s, b): the entity that a query gives, and its relation by the model's own ids.
    anchors: Tensor
    rows: Tensor
    #: (s, b, 1 + k): the true answer, and then the query's own negatives.
    own: Tensor
    #: (n,): the negatives that all queries share, and what a softmax should add to their scores.
    pool: Tensor
    offsets: Tensor
    #: (s, b, k) and (s, b, n): the negatives that do not count, such as the true answer and the anchor itself.
    own_excluded: Tensor
    pool_excluded: Tensor

    def part(self, start: int, stop: int) -> SharedBatch:
        """Return some of each side's queries."""
        names = "anchors", "rows", "own", "own_excluded", "pool_excluded"
        return replace(self, **{name: getattr(self, name)[:, start:stop] for name in names})

    def listed(self) -> tuple[Tensor, SharedBatch]:
        """Return a list of the entities in all their places, and the batch with positions in that list for its ids."""
        parts = self.anchors, self.own, self.pool
        ids = torch.cat([part.flatten() for part in parts])
        anchors, own, pool = torch.arange(len(ids), device=ids.device).split([part.numel() for part in parts])
        return ids, replace(self, anchors=anchors.view_as(self.anchors), own=own.view_as(self.own), pool=pool)
