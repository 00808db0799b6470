"""Notes on answers that a hierarchy implies already, or that contradict a known or a likelier one."""

import re
from functools import lru_cache

import numpy as np
from torch import Tensor

from ..core.inverses import row_of
from ..graph.index import GraphIndex
from ..graph.labels import Labels
from ..io.roles import plain
from .group_counts import answers_of

#: No graph shows that a relation is transitive, as most state only the direct links. So these go by their names.
_KIND_OF = "isa|subclass(of)?|subtypeof|kindof|hypernym|p279"
_UPWARD = f"{_KIND_OF}|subpropertyof|(is)?partof|broader(transitive)?|p361|bfo0000050"
_DOWNWARD = "superclassof|hassubclass|hyponym|haspart|narrower(transitive)?|p527|bfo0000051"
#: Any other relation goes one way if this many of its triples end at one of its heads, and none holds backwards.
_CHAINED = 50


class Hierarchies:
    """A graph's relations that go one way. It is false if there are none."""

    def __init__(self, graph: GraphIndex, labels: Labels) -> None:
        def named(pattern: str) -> list[int]:
            return [relation for relation, own in names.items() if any(re.fullmatch(pattern, name) for name in own)]

        names = {
            relation: [plain(re.split("[/#:]", name)[-1]) for name in (label, labels.name("relation", relation))]
            for relation, label in enumerate(labels.relations)
            if label not in labels.symmetric
        }
        self._graph, self._labels = graph, labels
        self._ancestors = lru_cache(2**15)(self._find_ancestors)
        #: For each transitive relation, the row that leads up.
        self._upward = {r: row_of(r) for r in named(_UPWARD)} | {r: row_of(r, inverse=True) for r in named(_DOWNWARD)}
        #: The rows that lead from a class to a wider one. What holds of such a tail holds of the wider one too.
        self._widening = tuple(map(row_of, named(_KIND_OF)))
        self._one_way = {r for r in names if r in self._upward or _goes_one_way(graph, row_of(r))}

    def __bool__(self) -> bool:
        return bool(self._one_way)

    def notes(self, triples: Tensor) -> list[str | None]:
        """Return a note or None for each of (n, 3) triples, of which the likeliest come first."""
        notes, likelier = [], set()
        for head, relation, tail in triples.tolist():
            note = self._by_chains(head, relation, tail)
            if relation in self._one_way and head != tail:
                if head in answers_of(self._graph, tail, row_of(relation)):
                    note = "contradicts a known fact"
                elif (tail, relation, head) in likelier:
                    note = note or "contradicts a likelier answer"
                else:
                    likelier.add((head, relation, tail))
            notes.append(note)
        return notes

    def _by_chains(self, head: int, relation: int, tail: int) -> str | None:
        row = self._upward.get(relation, row_of(relation))
        lower, upper = (head, tail) if row == row_of(relation) else (tail, head)
        rows = (row,) if relation in self._upward else self._widening
        for middle in answers_of(self._graph, lower, row).tolist() if rows else ():
            if upper in self._ancestors(middle, rows):
                return f"implied through {self._labels.name('head', middle)}"
        closes_cycle = relation in self._upward and lower in self._ancestors(upper, rows)
        return "contradicts a chain of known facts" if closes_cycle else None

    def _find_ancestors(self, entity: int, rows: tuple[int, ...]) -> set[int]:
        found, latest = set[int](), {entity}
        while latest:  # Leaving out those already found ends the search in a faulty hierarchy with a cycle too.
            latest = {*answers_of(self._graph, each, row).tolist() for each in latest for row in rows} - found
            found |= latest
        return found


def _goes_one_way(graph: GraphIndex, row: int) -> bool:
    sources = graph.sources_of(row)[0].astype(np.int64)
    positions, tails = graph.follow(sources, row)
    chained = np.isin(tails, sources) & (tails != sources[positions])
    heads, tails = sources[positions][chained], tails[chained].astype(np.int64)
    return len(heads) >= _CHAINED and not np.isin(heads << 32 | tails, tails << 32 | heads).any()
