"""What the words say for one triple, with exact counts of how often that holds."""

from typing import NamedTuple

import numpy as np

from ..features.family import SMOOTHING
from ..features.texts import Texts, TwoWay
from ..features.tokens import key_of, split_words, stems
from ..graph.index import GraphIndex
from .patterns import Count


class WordCount(NamedTuple):
    """A word as an entity's text has it, and the cases that share it."""

    word: str
    share: Count
    #: The pairs among those cases that have the relation.
    examples: np.ndarray


def shared_word(graph: GraphIndex, texts: Texts, text: str, head: int, row: int, tail: int) -> WordCount | None:
    """Return the word in both ends' texts whose other pairs most often have the relation. `text` is the head's."""
    table, found = texts.index.text, []
    for stem, word in _words(texts, table, text, head).items():
        bearers = table.entities.own(stem)
        if head != tail and tail in bearers:
            positions, targets = graph.follow(bearers, row)
            pairs = np.stack([bearers[positions], targets], axis=1)
            pairs = pairs[np.isin(targets, bearers) & (pairs[:, 0] != targets) & (pairs != [head, tail]).any(axis=1)]
            found.append(WordCount(word, Count(len(pairs), len(bearers) * (len(bearers) - 1) - 1), pairs))
    return _surest(found)


def namesakes(graph: GraphIndex, texts: Texts, text: str, anchor: int, row: int, answer: int) -> WordCount | None:
    """Return the word of the anchor's name whose other bearers most often have the answer, if any two do."""
    table, found = texts.index.name, []
    for stem, word in _words(texts, table, text, anchor).items():
        bearers = np.setdiff1d(table.entities.own(stem), [anchor])
        positions, targets = graph.follow(bearers, row)
        pairs = np.stack([bearers[positions], targets], axis=1)[targets == answer]
        if len(pairs) > 1:
            found.append(WordCount(word, Count(len(pairs), len(np.unique(positions))), pairs))
    return _surest(found)


def _words(texts: Texts, table: TwoWay, text: str, entity: int) -> dict[int, str]:
    """Return the entity's stems in this table, each with a word of its text."""
    own = table.of_entity.own(entity)
    by_key = dict(zip(texts.keys[own].tolist(), own.tolist(), strict=True))
    spelled = [
        (stem, word if len(stems(word)) == 1 else stem) for word in split_words([text])[2][::-1] for stem in stems(word)
    ]
    keys = key_of([stem for stem, _ in spelled]).tolist()
    return {by_key[key]: word for key, (_, word) in zip(keys, spelled, strict=True) if key in by_key}


def _surest(found: list[WordCount]) -> WordCount | None:
    # The tenth lets a rare word that has no other case beat a common one that seldom holds.
    return max(found, key=lambda each: (each.share.holds + 0.1) / (each.share.cases + SMOOTHING), default=None)
