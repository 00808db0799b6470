"""Priors: how well an entity suits one side of a relation, whoever is on the other.

The *type fit* tells types apart without knowing any. It is the mean, over the rows that the entity has, of the log of
how much likelier each makes the row in question.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..graph.index import GraphIndex
from ..ops.backends.numba.memory import empty
from ..ops.backends.numba.simd import kernel
from ..ops.backends.numba.threads import run_in_parts
from .family import Feature

#: Shares below this are not told apart.
_RARE = 1e-3
#: The place of `has_no_facts` among the priors.
NO_FACTS = 4
#: Entities whose type fits are added up at a time, so that the sums stay in the cache.
_BLOCK = 64


class Priors:
    """The priors of all entities for some rows."""

    name, version = "priors", 1
    # Relations differ most in how much popularity tells, so these weights are the cheapest to change.
    features = (
        Feature("has_edges", start=0.3, penalty=1.0),
        Feature("log_edges", penalty=1.0),
        Feature("log_degree", penalty=1.0),
        Feature("type_fit", start=0.5, penalty=1.0),
        Feature("has_no_facts", penalty=1.0),
    )

    def __init__(self, graph: GraphIndex, rows: Tensor) -> None:
        self._graph, rows = graph, rows.unique()
        self._places = np.zeros(graph.row_count, np.int64)
        self._places[rows.numpy()] = np.arange(len(rows))
        holders = np.diff(graph.row_starts).astype(np.float32)
        base_rates = holders[rows.numpy(), None] / graph.entity_count
        together = np.zeros((len(rows), graph.row_count), np.float32)
        run_in_parts(_count_together, graph, rows, together, work=256 * int(holders[rows.numpy()].sum()))
        shares = (together + base_rates) / (holders + 1)
        self._affinities = np.log((shares + _RARE) / (base_rates + _RARE)) / 2
        self._affinities[np.arange(len(rows)), rows.numpy()] = 0

    def of(self, rows: Tensor, entities: Tensor, others: Tensor | None = None) -> Tensor:
        """Return the (features, n) priors of entities, each for its own row, and without its edge to its other."""
        counts, degrees, fits, is_new = self._look_up(
            rows, entities, torch.full_like(rows, -1) if others is None else others
        )
        return torch.stack([*_presence(counts), _size(degrees), fits, is_new])

    def counts(self, rows: Tensor, entities: Tensor) -> Tensor:
        """Return how many edges of its own row each entity has."""
        return self._look_up(rows, entities, torch.full_like(rows, -1))[0]

    def weighted(self, rows: Tensor, weights: Tensor) -> Tensor:
        """Return the (rows, entities) products of all priors with each row's weights, without listing them."""
        presence_weights, size_weights, fit_weights, new_weights = weights.split([2, 1, 1, 1], dim=1)
        graph = self._graph
        affinities = torch.from_numpy(self._affinities[self._places[rows.numpy()]]) * fit_weights
        products, degrees = empty(len(rows), graph.entity_count), torch.from_numpy(graph.degrees()).float()
        run_in_parts(_type_fits, graph, affinities.T, products, work=4 * len(graph.group_rows) * len(rows))
        products.addcmul_(size_weights, _size(degrees))
        products[:, degrees == 0] += new_weights
        for product, row, own in zip(products, rows.tolist(), presence_weights, strict=True):
            sources, counts = graph.sources_of(row)
            product[sources] += own @ torch.stack(_presence(torch.from_numpy(counts).float()))
        return products

    def _look_up(self, *edges: Tensor) -> Tensor:
        arrays = (part.contiguous().numpy() for part in edges)
        return torch.from_numpy(_look_up(self._graph, self._affinities, self._places, *arrays))


def _presence(counts: Tensor) -> tuple[Tensor, Tensor]:
    return counts.sign(), counts.log1p()


def _size(degrees: Tensor) -> Tensor:
    return degrees.log1p() - 3  # Near zero, which makes the weights easier to fit.


@kernel
def _count_together(part: int, parts: int, _: ndarray, graph: GraphIndex, rows: ndarray, counts: ndarray) -> None:
    """Count, for each of these rows and each row of the graph, the entities that have edges of both."""
    for i in range(part, len(rows), parts):
        for group in graph.row_groups[graph.row_starts[rows[i]] : graph.row_starts[rows[i] + 1]]:
            source = graph.group_sources[group]
            for other in graph.group_rows[graph.source_starts[source] : graph.source_starts[source + 1]]:
                counts[i, other] += 1


@kernel
def _type_fits(part: int, parts: int, _: ndarray, graph: GraphIndex, affinities: ndarray, fits: ndarray) -> None:
    """Give each entity, a column of `fits`, the mean of the `affinities` of the rows that it has."""
    asked, entities = fits.shape
    starts, own_rows = graph.source_starts, graph.group_rows
    sums = np.empty((_BLOCK, asked), np.float32)
    for first in range(part * _BLOCK, entities, parts * _BLOCK):
        size = min(_BLOCK, entities - first)
        sums[:] = 0
        for i in range(size):
            start, stop = starts[first + i], starts[first + i + 1]
            for group in range(start, stop):
                row, share = own_rows[group], np.float32(1 / (stop - start))
                for j in range(asked):
                    sums[i, j] += share * affinities[row, j]
        for j in range(asked):
            for i in range(size):
                fits[j, first + i] = sums[i, j]


@kernel
def _look_up(
    graph: GraphIndex, affinities: ndarray, places: ndarray, rows: ndarray, entities: ndarray, others: ndarray
) -> ndarray:
    """Return each entity's number of edges of the row, its degree, its type fit, and whether it has no edge at all.

    :param affinities: For each row that is asked about, at its entry of `places`, a value for each row of the graph.
    """
    found = np.zeros((4, len(rows)), np.float32)
    own, backward, total = -1, -1, 0.0
    for i in range(len(rows)):
        row, entity, place = rows[i], entities[i], places[rows[i]]
        start, stop = graph.source_starts[entity], graph.source_starts[entity + 1]
        if i == 0 or row != rows[i - 1] or entity != entities[i - 1]:
            own, backward, total = -1, -1, 0.0
            for group in range(start, stop):
                total += affinities[place, graph.group_rows[group]]
                own = group if graph.group_rows[group] == row else own
                backward = group if graph.group_rows[group] == row ^ 1 else backward
        first, last = graph.group_starts[max(own, 0)], graph.group_starts[own + 1] - 1
        count = last + 1 - first
        degree, groups, own_total = graph.edge_starts[entity + 1] - graph.edge_starts[entity], stop - start, total
        if count and graph.targets[first + np.searchsorted(graph.targets[first:last], others[i])] == others[i]:
            count, degree, groups = count - 1, degree - 1, groups - (count == 1)
            if others[i] == entity:  # A self-loop is two edges of its entity.
                degree -= 1
                if graph.group_starts[backward + 1] - graph.group_starts[backward] == 1:
                    groups, own_total = groups - 1, total - affinities[place, row ^ 1]
        found[0, i], found[1, i], found[2, i], found[3, i] = count, degree, own_total / max(1, groups), start == stop
    return found
