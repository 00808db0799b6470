"""Notes on answers that a hierarchy implies already, or that contradict a known or a likelier one."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..core.inverses import row_of
from ..graph.index import GraphIndex
from ..graph.labels import Labels, is_among
from ..io.roles import plain
from .patterns import answers_of

#: No graph shows that a relation is transitive, as most state only the direct links. So these go by their names.
_KIND_OF = "isa|subclass(of)?|subtypeof|kindof|hypernym|p279"
_UPWARD = f"{_KIND_OF}|subpropertyof|(is)?partof|broader(transitive)?|p361|bfo0000050"
_DOWNWARD = "superclassof|hassubclass|hyponym|haspart|narrower(transitive)?|p527|bfo0000051"
#: Any other relation goes one way if this many of its triples end at one of its heads, and none holds backwards.
_CHAINED = 50
#: Triples whose ancestors are held at a time.
_BATCH = 2048


@dataclass(frozen=True)
class Hierarchies:
    """A graph's relations that go one way. It is false if there are none."""

    graph: GraphIndex
    labels: Labels
    one_way: list[int]
    #: For each transitive relation, the row that leads up.
    upward: dict[int, int]
    #: The rows that lead from a class to a wider one. What holds of such a tail holds of the wider one too.
    widening: list[int]

    @classmethod
    def of(cls, graph: GraphIndex, labels: Labels) -> Self:
        """Find them."""
        one_way, upward, widening = [], {}, []
        for relation, label in enumerate(labels.relations):
            names = [plain(re.split("[/#:]", name)[-1]) for name in (label, labels.name("relation", relation))]
            is_kind, is_up, is_down = (
                any(re.fullmatch(pattern, name) for name in names) for pattern in (_KIND_OF, _UPWARD, _DOWNWARD)
            )
            if label in labels.symmetric:
                continue
            if is_up or is_down:
                upward[relation] = row_of(relation, inverse=is_down)
            if is_kind:
                widening.append(row_of(relation))
            if is_up or is_down or _goes_one_way(graph, row_of(relation)):
                one_way.append(relation)
        return cls(graph, labels, one_way, upward, widening)

    def __bool__(self) -> bool:
        return bool(self.one_way)

    def notes(self, triples: Tensor) -> ndarray:
        """Return a note or None for each of (n, 3) triples, of which the likeliest come first."""
        notes = np.full(len(triples), None)
        places: dict[tuple[int, ...], int] = {}
        for place, (head, relation, tail) in enumerate(triples.tolist()):
            if relation in self.one_way and head != tail:
                if head in answers_of(self.graph, tail, row_of(relation)):
                    notes[place] = "contradicts a known fact"
                elif (tail, relation, head) in places:
                    notes[place] = "contradicts a likelier answer"
                else:
                    places[head, relation, tail] = place
        for relation in triples[:, 1].unique().tolist() if self.upward else ():
            for own in (triples[:, 1] == relation).nonzero()[:, 0].split(_BATCH):
                self._note_chains(notes, own.numpy(), triples[own].numpy(), relation)
        return notes

    def _note_chains(self, notes: ndarray, places: ndarray, triples: ndarray, relation: int) -> None:
        row = self.upward.get(relation, row_of(relation))
        lower, upper = (triples[:, ::2] if row == row_of(relation) else triples[:, ::-2]).T
        if relation in self.upward:
            closes_cycle = self._ways(upper, row, [row], lower) >= 0
            notes[places[closes_cycle]] = "contradicts a chain of known facts"
        ways = self._ways(lower, row, [row] if relation in self.upward else self.widening, upper)
        for place, way in zip(places[ways >= 0], ways[ways >= 0], strict=True):
            notes[place] = f"implied through {self.labels.name('head', way)}"

    def _ways(self, sources: ndarray, first: int, rows: list[int], goals: ndarray) -> ndarray:
        """Return for each source an answer by the `first` row from which `rows` lead on to its goal, or else -1."""
        ways, seen = np.full(len(sources), -1), np.empty(0, np.int64)
        owners, origins = self.graph.follow(sources, first)
        entities = origins
        while rows and len(entities):
            steps = [self.graph.follow(entities, row) for row in rows]
            positions, entities = (np.concatenate(part) for part in zip(*steps, strict=True))
            keys, firsts = np.unique(owners[positions] * self.graph.entity_count + entities, return_index=True)
            is_new = ~np.isin(keys, seen, assume_unique=True)  # A faulty hierarchy may have a cycle.
            seen, kept = np.append(seen, keys[is_new]), firsts[is_new]
            owners, origins, entities = owners[positions[kept]], origins[positions[kept]], entities[kept]
            arrived = (entities == goals[owners]) & (ways[owners] < 0)
            ways[owners[arrived]] = origins[arrived]
        return ways


def _goes_one_way(graph: GraphIndex, row: int) -> bool:
    heads = graph.sources_of(row)[0]
    positions, tails = graph.follow(heads, row)
    chained = np.isin(tails, heads) & (tails != heads[positions])
    triples = torch.from_numpy(np.stack([heads[positions], np.zeros_like(tails), tails], axis=1)[chained]).long()
    return len(triples) >= _CHAINED and not is_among(triples.flip(1), triples).any()
