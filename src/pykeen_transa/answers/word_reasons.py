"""What the words say for one triple, with exact counts of how often that holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.inverses import opposite
from ..features.family import SMOOTHING
from ..features.texts import Texts
from ..features.tokens import key_of, split_words, stems
from ..graph.index import GraphIndex
from ..graph.labels import Labels
from .pair_counts import Count
from .patterns import answers_of


class WordCount(NamedTuple):
    """The cases that share a word."""

    #: Returns the word as an entity's text has it, which takes longer than the counting.
    spell: Callable[[], str]
    share: Count
    #: The pairs among those cases that have the relation.
    examples: np.ndarray


@dataclass(frozen=True)
class WordCounts:
    """Counts in one graph."""

    graph: GraphIndex
    texts: Texts
    labels: Labels

    def shared(self, head: int, row: int, tail: int) -> WordCount | None:
        """Return the word in both ends' texts whose other pairs most often have the relation."""
        table, found = self.texts.index.text, []
        for stem in np.intersect1d(table.of_entity.own(head), table.of_entity.own(tail)) if head != tail else ():
            bearers = table.entities.own(stem)
            positions, targets = self.graph.follow(bearers, row)
            pairs = np.stack([bearers[positions], targets], axis=1)[np.isin(targets, bearers, kind="table")]
            pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs != [head, tail]).any(axis=1)]
            count = Count(len(pairs), len(bearers) * (len(bearers) - 1) - 1)
            found.append(WordCount(partial(self._spelled, stem, head), count, pairs))
        return _surest(found)

    def namesakes(self, anchor: int, row: int, answer: int) -> WordCount | None:
        """Return the word of the anchor's name whose other bearers most often have the answer, if any two do."""
        table, found = self.texts.index.name, []
        holders = answers_of(self.graph, answer, opposite(row))
        for stem in table.of_entity.own(anchor):
            bearers = table.entities.own(stem)
            bearers = bearers[bearers != anchor]
            if len(examples := np.intersect1d(bearers, holders, assume_unique=True)) > 1:
                count = Count(len(examples), int(np.count_nonzero(self.graph.spans(bearers, row)[1])))
                pairs = np.stack([examples, np.full_like(examples, answer)], axis=1)
                found.append(WordCount(partial(self._spelled, stem, anchor), count, pairs))
        return _surest(found)

    def _spelled(self, stem: int, entity: int) -> str:
        """Return the first word of the entity's text that has this stem."""
        label = self.labels.entities[entity]
        name, description = self.labels.names.get(label) or label, self.labels.descriptions.get(label, "")
        words = [(own, word) for word in split_words([f"{name} {description}"])[2] for own in stems(word)]
        for key, (own, word) in zip(key_of([own for own, _ in words]), words, strict=True):
            if key == self.texts.keys[stem]:
                return word if len(stems(word)) == 1 else own
        return name


def _surest(found: list[WordCount]) -> WordCount | None:
    # The tenth lets a rare word that has no other case beat a common one that seldom holds.
    return max(found, key=lambda each: (each.share.holds + 0.1) / (each.share.cases + SMOOTHING), default=None)
