"""A graph laid out for walking."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
lazy from scipy import sparse

from ..core.arrays import distinct, ranges
from ..core.inverses import both_directions, directed, opposite, undirected


class GraphIndex(NamedTuple):
    """Each triple as two edges, one under its relation's row and one backwards under the inverse's.

    Edges are distinct and sorted by source, row and target. Those with the same source and row form a *group*, so a
    group's targets are the answers to one query. It is a tuple of arrays so that a kernel can take it whole.
    """

    #: Entity e has the edges from `edge_starts[e]` up to `edge_starts[e + 1]`.
    edge_starts: ndarray
    #: Each edge's row.
    rows: ndarray
    #: Each edge's target.
    targets: ndarray
    #: For each edge, the group of its backward twin: all entities with such an edge to the same target.
    peer_groups: ndarray
    #: Group g has the edges from `group_starts[g]` up to `group_starts[g + 1]`.
    group_starts: ndarray
    #: Each group's source.
    group_sources: ndarray
    #: Each group's row.
    group_rows: ndarray
    #: Entity e has the groups from `source_starts[e]` up to `source_starts[e + 1]`.
    source_starts: ndarray
    #: Row r has the groups `row_groups[row_starts[r]:row_starts[r + 1]]`, in the order of their sources.
    row_groups: ndarray
    row_starts: ndarray

    @classmethod
    def of(cls, triples: Tensor, entities: int, relations: int) -> Self:
        """Index (n, 3) triples. Repeats count once."""
        row_count = 2 * relations
        shape = entities, row_count, entities
        keys = distinct(np.ravel_multi_index(tuple(both_directions(triples.cpu()).numpy().T), shape))
        queries, targets = np.divmod(keys, entities)
        group_starts = np.flatnonzero(np.diff(queries, prepend=-1))
        sources, rows = (part.astype(np.int32) for part in np.divmod(queries, row_count))
        del keys, queries

        # Sorting the edges by their twins' queries lines each one up with its twin's group.
        sizes = np.diff(group_starts, append=len(targets))
        peer_groups = np.empty(len(targets), np.int32)
        by_twin = np.argsort(targets * row_count + opposite(rows))
        peer_groups[by_twin] = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        return cls(
            edge_starts=_starts(sources, entities),
            rows=rows,
            targets=targets.astype(np.int32),
            peer_groups=peer_groups,
            group_starts=np.append(group_starts, len(targets)),
            group_sources=sources[group_starts],
            group_rows=rows[group_starts],
            source_starts=_starts(sources[group_starts], entities),
            row_groups=np.argsort(rows[group_starts], kind="stable").astype(np.int32),
            row_starts=_starts(rows[group_starts], row_count),
        )

    @property
    def entity_count(self) -> int:
        return len(self.edge_starts) - 1

    @property
    def row_count(self) -> int:
        return len(self.row_starts) - 1

    def triples(self) -> Tensor:
        """Return the distinct (n, 3) triples."""
        edges = np.stack([self.group_sources.repeat(self.group_sizes()), self.rows, self.targets], axis=1)
        return undirected(torch.from_numpy(edges[self.rows % 2 == 0]).long())

    def from_cheaper_end(self, triples: Tensor) -> Tensor:
        """Return (n, 3) triples as (anchor, row, candidate), each from the end that has fewer edges."""
        degrees = torch.from_numpy(self.degrees())
        from_tail = degrees[triples[:, 2]] < degrees[triples[:, 0]]
        return directed(triples, inverse=True).where(from_tail[:, None], directed(triples))

    def degrees(self) -> ndarray:
        """Return how many edges each entity has."""
        return np.diff(self.edge_starts)

    def group_sizes(self) -> ndarray:
        """Return how many edges each group has."""
        return np.diff(self.group_starts)

    def row_sizes(self) -> ndarray:
        """Return how many edges each row has."""
        return np.bincount(self.rows, minlength=self.row_count)

    def row_shares(self) -> Tensor:
        """Return which share of the entities with edges has some of each row."""
        return (torch.from_numpy(np.diff(self.row_starts)) / int(np.count_nonzero(self.degrees()))).clamp_min(1e-9)

    def edges_of(self, entity: int) -> slice:
        """Return where an entity's edges are."""
        return slice(self.edge_starts[entity], self.edge_starts[entity + 1])

    def sources_of(self, row: int) -> tuple[ndarray, ndarray]:
        """Return the ascending entities that have edges of this row, and how many each has."""
        groups = self.row_groups[self.row_starts[row] : self.row_starts[row + 1]]
        return self.group_sources[groups], self.group_starts[groups + 1] - self.group_starts[groups]

    def follow(self, sources: ndarray, row: int) -> tuple[ndarray, ndarray]:
        """Return the edges of this row that leave `sources`: each one's position among these, and its target."""
        positions, edges = ranges(*self.spans(sources, row))
        return positions, self.targets[edges]

    def adjacency(self, row: int) -> sparse.csr_array:
        """Return a matrix with a 1 for each edge of this row."""
        sources, sizes = self.sources_of(row)
        starts, targets = _starts(sources.repeat(sizes), self.entity_count), self.follow(sources, row)[1]
        return sparse.csr_array((np.ones(len(targets)), targets, starts), shape=(self.entity_count, self.entity_count))

    def spans(self, sources: ndarray, row: int) -> tuple[ndarray, ndarray]:
        """Return each source's first edge of this row, and how many it has."""
        groups = self.row_groups[self.row_starts[row] : self.row_starts[row + 1]]
        if not len(groups):
            return np.zeros(len(sources), np.int64), np.zeros(len(sources), np.int64)
        groups = groups[np.searchsorted(self.group_sources[groups], sources).clip(max=len(groups) - 1)]
        starts = self.group_starts[groups]
        return starts, np.where(self.group_sources[groups] == sources, self.group_starts[groups + 1] - starts, 0)


def _starts(ids: ndarray, count: int) -> ndarray:
    return np.concatenate([[0], np.bincount(ids, minlength=count).cumsum()])
