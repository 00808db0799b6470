"""Draws batches whose queries share one pool of negatives. On an accelerator, a draw never waits for the device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import torch
from torch import Tensor

from ..core.implications import implied_answers


class SharedBatch(NamedTuple):
    """b queries for each of s sides. Side 0 asks for tails, and side 1, if there is one, for heads."""

    #: (s, b): the entity that a query gives, and its relation by the model's own ids.
    anchors: Tensor
    rows: Tensor
    #: (s, b): the anchor if it is no negative, as under an irreflexive relation, and else -1.
    barred: Tensor
    #: (s, b, 1 + k): the true answer, and then the query's own negatives.
    own: Tensor
    #: (s, b, k): those of its own negatives that do not count.
    own_excluded: Tensor
    #: (n,): the negatives that all queries share, and what a softmax should add to their scores.
    pool: Tensor
    offsets: Tensor

    def excluded(self) -> Tensor:
        """Say which of each query's k + n negatives do not count. In the pool, those are `barred` and the answer."""
        in_pool = (self.pool == self.barred[..., None]) | (self.pool == self.own[..., :1])
        return torch.cat([self.own_excluded, in_pool], dim=2)

    def own_triples(self) -> Tensor:
        """Return the (s, b, 1 + k, 3) triples that the queries make with their own candidates."""
        triples = torch.stack(torch.broadcast_tensors(self.anchors[..., None], self.rows[..., None], self.own), dim=3)
        return torch.cat([triples[:1], triples[1:].flip(3)])

    def part(self, start: int, stop: int) -> SharedBatch:
        """Return some of each side's queries."""
        *by_query, pool, offsets = self
        return SharedBatch._make([*(values[:, start:stop] for values in by_query), pool, offsets])


@dataclass(frozen=True)
class PoolOptions:
    """What a batch's negatives are. Each field is an option of the shared training loop."""

    negatives: int = 256
    by_degree: float = 0.5
    stand_in: float = 0.0
    neighbours: int = 0

    def __post_init__(self) -> None:
        for name, least in (("negatives", 1), ("neighbours", 0)):
            if not isinstance(count := getattr(self, name), Integral) or count < least:
                raise ValueError(f"{name} must be a whole number of at least {least}, but got {count!r}")
        for name in ("by_degree", "stand_in"):
            if not isinstance(share := getattr(self, name), Real) or not 0 <= share <= 1:  # type: ignore[operator]
                raise ValueError(f"{name} must be a number from 0 to 1, but got {share!r}")


class SharedBatches:
    """An epoch's batches, drawn anew by each iteration from torch's generator for the triples' device."""

    def __init__(
        self,
        sides: list[Tensor],
        entities: int,
        irreflexive_rows: Tensor | None,
        options: PoolOptions,
        batch_size: int,
        drop_last: bool,
    ) -> None:
        """`sides` holds the (n, 3) training queries of each side, as (anchor, relation row, answer)."""
        self.queries, self.entities, self.irreflexive_rows = torch.stack(sides), entities, irreflexive_rows
        self.options, self.batch_size, self.drop_last = options, batch_size, drop_last
        self.device = self.queries.device
        anchors, rows, answers = self.queries.unbind(dim=2)
        self.side_ids = torch.arange(len(sides), device=self.device)[:, None]

        # Every edge stands in the queries once from each end, so these are each entity's neighbours in turn.
        self.neighbours = answers.flatten()[anchors.flatten().argsort(stable=True)]
        self.degrees = anchors.flatten().bincount(minlength=entities)
        self.starts = self.degrees.cumsum(0) - self.degrees

        # Walks end on true answers, and on the very ones that the graph still lacks. Both are spared.
        kinds = rows * len(sides) + self.side_ids
        query_keys, self.query_ids = (kinds * entities + anchors).unique(return_inverse=True)
        self._spared = (self.query_ids * entities + answers).flatten()
        if options.neighbours:
            anchors, kinds, answers = implied_answers(anchors.flatten(), kinds.flatten(), answers.flatten())
            keys = kinds * entities + anchors
            implied = torch.searchsorted(query_keys, keys) * entities + answers
            self._spared = torch.cat([self._spared, implied[_holds(query_keys, keys)]]).sort().values

    def __len__(self) -> int:
        batches = self.queries.shape[1] / self.batch_size
        return math.floor(batches) if self.drop_last else math.ceil(batches)

    def __iter__(self) -> Iterator[SharedBatch]:
        sides, count, _ = self.queries.shape
        order = torch.stack([torch.randperm(count, device=self.device) for _ in range(sides)])
        for chosen in order.split(self.batch_size, dim=1)[: len(self)]:
            yield self._draw(self.queries[self.side_ids, chosen], self.query_ids[self.side_ids, chosen])

    def _draw(self, queries: Tensor, query_ids: Tensor) -> SharedBatch:
        anchors, rows, truths = queries.unbind(dim=2)
        pool, offsets = self._draw_pool()
        neighbours = self._draw_neighbours(anchors, truths)
        barred = torch.full_like(anchors, -1)
        if self.irreflexive_rows is not None:
            barred = anchors.where(self.irreflexive_rows[rows], barred)
        spared = _holds(self._spared, query_ids[..., None] * self.entities + neighbours)
        own_excluded = (neighbours == barred[..., None]) | spared
        own = torch.cat([truths[..., None], neighbours], dim=2)
        return SharedBatch(anchors, rows, barred, own, own_excluded, pool, offsets)

    def _draw_pool(self) -> tuple[Tensor, Tensor]:
        size = self.options.negatives
        if size >= self.entities:
            return torch.arange(self.entities, device=self.device), torch.zeros(self.entities, device=self.device)
        weighted = min(round(self.options.by_degree * size), size - 1)
        edges = torch.randint(len(self.neighbours), (weighted,), device=self.device)
        uniform = torch.randint(self.entities, (size - weighted,), device=self.device)
        pool = torch.cat([self.neighbours[edges], uniform])
        # An entity that is drawn more often counts for less each time, or the model would learn to shun hubs.
        share = weighted / size
        frequency = 1 - share + self.degrees[pool] * (share * self.entities / len(self.neighbours))
        return pool, self.options.stand_in * math.log(self.entities / size) - frequency.log()

    def _draw_neighbours(self, anchors: Tensor, truths: Tensor) -> Tensor:
        """Walk one or two steps, from the anchor or from the true answer."""
        shape = (*anchors.shape, self.options.neighbours)
        from_anchor, go_on = torch.rand((2, *shape), device=self.device) < 0.5
        first = self._walk(torch.where(from_anchor, anchors[..., None], truths[..., None]))
        return torch.where(go_on, self._walk(first), first)

    def _walk(self, entities: Tensor) -> Tensor:
        edges = torch.randint(2**62, entities.shape, device=self.device) % self.degrees[entities]
        return self.neighbours[self.starts[entities] + edges]


def _holds(ascending: Tensor, values: Tensor) -> Tensor:
    return ascending[torch.searchsorted(ascending, values).clamp_max(len(ascending) - 1)] == values
