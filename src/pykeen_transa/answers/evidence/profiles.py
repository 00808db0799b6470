"""How well an entity suits one side of a relation, whoever is on the other.

A *profile* has four numbers: whether the entity has edges of that row, the log of how many, the log of its degree, and
its *fit*. The fit tells types apart without knowing any: it is the mean, over the rows that the entity has, of the log
of how much likelier each makes the row in question.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ...graph.index import GraphIndex

PROFILE = 4
#: Shares below this are not told apart.
_RARE = 1e-3


class Profiles:
    """The profiles of all entities for some rows."""

    def __init__(self, graph: GraphIndex, rows: Tensor) -> None:
        from . import kernels

        self._graph, rows = graph, rows.unique()
        self._places = np.zeros(graph.row_count, np.int64)
        self._places[rows] = np.arange(len(rows))
        holders = np.diff(graph.row_starts).astype(np.float32)
        base_rates = holders[rows.numpy(), None] / graph.entity_count
        shares = (kernels.count_together(graph, rows.numpy()) + base_rates) / (holders + 1)
        self._affinities = np.log((shares + _RARE) / (base_rates + _RARE)) / 2
        self._affinities[np.arange(len(rows)), rows.numpy()] = 0

    def of(self, rows: Tensor, entities: Tensor) -> Tensor:
        """Return the (n, PROFILE) profiles of entities, each for its own row."""
        counts, degrees, fits = self._look_up(rows, entities)
        return torch.stack([*_presence(counts), _size(degrees), fits], dim=1)

    def counts(self, rows: Tensor, entities: Tensor) -> Tensor:
        """Return how many edges of its own row each entity has."""
        return self._look_up(rows, entities)[0]

    def weighed(self, rows: Tensor, weights: Tensor) -> Tensor:
        """Return the (rows, entities) products of all profiles with each row's weights, without listing them."""
        graph = self._graph
        affinities = torch.from_numpy(self._affinities[self._places[rows.numpy()]]) * weights[:, 3:]
        bags = (
            torch.from_numpy(graph.group_rows),
            affinities.T.contiguous(),
            torch.from_numpy(graph.source_starts).int(),
        )
        fits = embedding_bag(*bags, mode="mean", include_last_offset=True)
        products = torch.outer(weights[:, 2], _size(torch.from_numpy(graph.degrees()).float())).add_(fits.T)
        for product, row, own in zip(products, rows.tolist(), weights, strict=True):
            sources, counts = graph.sources_of(row)
            product[sources] += own[:2] @ torch.stack(_presence(torch.from_numpy(counts).float()))
        return products

    def _look_up(self, rows: Tensor, entities: Tensor) -> Tensor:
        from . import kernels

        pairs = rows.contiguous().numpy(), entities.contiguous().numpy()
        return torch.from_numpy(kernels.look_up(self._graph, self._affinities, self._places, *pairs)).T.contiguous()


def _presence(counts: Tensor) -> tuple[Tensor, Tensor]:
    return counts.sign(), counts.log1p()


def _size(degrees: Tensor) -> Tensor:
    return degrees.log1p() - 3  # Near zero, which makes the weights easier to fit.
