"""The entities' names and descriptions, indexed by their words, with each entity's nearest others by text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy import ndarray
from scipy import sparse
from torch import Tensor

from ..graph.labels import Labels
from ..ops.backends.numba.simd import kernel
from ..ops.backends.numba.threads import run_in_parts
from .tokens import grams, key_of, split_words, stems, words_in_labels

#: A word or a run of letters that more entities have is ignored. It says little, and would match nearly everything.
MOST_BEARERS = 1000
#: How many nearest others each entity has, and the least similarity of one.
_NEAREST, _LEAST_SIMILARITY = 32, 0.03
#: What `match` adds up for two entities: the cosines of their texts and of their names' runs of letters, and how much
#: of each one's name is in the other's text, and how much weight it has there.
TEXT, LETTERS, OWN_NAME, OTHER_NAME, OWN_WEIGHT, OTHER_WEIGHT = range(6)
MEASURES = 6
#: A word at this place in a description counts half as much as the first.
_HALVED_AT = 6


class Lists(NamedTuple):
    """List i has the ascending `ids[starts[i]:starts[i + 1]]`, each with a value."""

    starts: ndarray
    ids: ndarray
    values: ndarray

    @classmethod
    def of(cls, matrix: sparse.sparray) -> Self:
        """List each row's entries."""
        rows = sparse.csr_array(matrix).sorted_indices()
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data.astype(np.float32))

    def matrix(self, columns: int | None = None) -> sparse.csr_array:
        """Undo `of`."""
        columns = int(self.ids.max(initial=0)) + 1 if columns is None else columns
        return sparse.csr_array((self.values, self.ids, self.starts), shape=(len(self.starts) - 1, columns))

    def own(self, number: int) -> ndarray:
        """Return one list's ids."""
        return self.ids[self.starts[number] : self.starts[number + 1]]


class TwoWay(NamedTuple):
    """A sparse table with a row for each entity, listed by its rows and by its columns."""

    of_entity: Lists
    entities: Lists

    @classmethod
    def of(cls, rows: Lists, columns: int | None = None) -> Self:
        """Add the columns' lists."""
        return cls(rows, Lists.of(rows.matrix(columns).T))


class WordIndex(NamedTuple):
    """What `match` reads."""

    #: TF-IDF of unit length: of the stems in name and description, and of the name's runs of letters.
    text: TwoWay
    letters: TwoWay
    #: The name's stems, each with its share of the name's IDF.
    name: TwoWay


@dataclass(frozen=True)
class Texts:
    """All that is known of the entities from their words."""

    index: WordIndex
    #: Each stem's key.
    keys: ndarray
    #: Each entity's most similar ones among those with facts, by the mean of both cosines.
    nearest: Lists

    @classmethod
    def of(
        cls, labels: Labels, has_facts: ndarray, earlier: "Texts | None" = None, earlier_labels: Labels | None = None
    ) -> Self | None:
        """Index the texts, unless no two entities share a word.

        :param earlier: The texts of the `earlier_labels`. An entity whose text is as it was keeps its nearest others.
        """
        names, descriptions = texts_of(labels, labels.entities.tolist())
        owners, words, distinct = split_words(names + descriptions)
        # A description's first words mostly say what kind of thing it is.
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        weights = np.where(owners < len(names), 1, _HALVED_AT / (_HALVED_AT + places)).astype(np.float32)
        counts = sparse.csr_array((weights, (owners, words)), shape=(2 * len(names), len(distinct)))
        to_stems, all_stems = _parts(distinct, stems)
        in_names, in_descriptions = counts[: len(names)] @ to_stems, counts[len(names) :] @ to_stems

        text, idf = _tf_idf(in_names + in_descriptions)
        is_named = counts[: len(names)].sum(axis=0) > 0
        to_grams, _ = _parts([word if named else "" for word, named in zip(distinct, is_named, strict=True)], grams)
        letters, _ = _tf_idf(counts[: len(names)] @ to_grams)
        name = _scaled(in_names.sign() * idf, order=1)
        if earlier is None and all(np.bincount(table.indices).max(initial=0) < 2 for table in (text, letters)):
            return None
        index = _word_index(*map(Lists.of, (text, letters, name)), len(all_stems))
        fresh, kept = np.ones(len(names), bool), sparse.csr_array((len(names), len(names)))
        if earlier is not None and earlier_labels is not None:
            old = earlier_labels.entities.tolist()
            fresh[: len(old)] = [
                (labels.names.get(x), labels.descriptions.get(x))
                != (earlier_labels.names.get(x), earlier_labels.descriptions.get(x))
                for x in old
            ]
            kept = sparse.csr_array(earlier.nearest.matrix(len(names)) * ~fresh[: len(old), None])
            kept.resize(len(names), len(names))
        nearest = kept + _nearest(index, has_facts, np.flatnonzero(fresh))
        return cls(index, key_of(all_stems), Lists.of(nearest))

    @cached_property
    def similar(self) -> TwoWay:
        """The nearest others, and for each entity those to which it is one."""
        return TwoWay.of(self.nearest, len(self.nearest.starts) - 1)

    def tensors(self) -> dict[str, Tensor]:
        """Return what `from_tensors` needs."""
        lists = {name: table.of_entity for name, table in self.index._asdict().items()} | {"nearest": self.nearest}
        arrays = {f"{name}_{key}": array for name, own in lists.items() for key, array in own._asdict().items()}
        return {name: torch.from_numpy(array) for name, array in (arrays | {"keys": self.keys}).items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Undo `tensors`."""
        names, keys = (*WordIndex._fields, "nearest"), tensors["keys"].numpy()
        text, letters, name, nearest = (Lists(*(tensors[f"{x}_{key}"].numpy() for key in Lists._fields)) for x in names)
        for lists, columns in ((text, len(keys)), (letters, None), (name, len(keys)), (nearest, len(text.starts) - 1)):
            lists.matrix(columns).check_format()  # The kernels would read past the ends of their arrays.
        return cls(_word_index(text, letters, name, len(keys)), keys, nearest)


def texts_of(labels: Labels, entities: list[str]) -> tuple[list[str], list[str]]:
    """Return the entities' names and descriptions. One without a name goes by the words in its label."""
    names = [labels.names.get(label) or words for label, words in zip(entities, words_in_labels(entities), strict=True)]
    return names, [labels.descriptions.get(label, "") for label in entities]


def _word_index(text: Lists, letters: Lists, name: Lists, stem_count: int) -> WordIndex:
    return WordIndex(TwoWay.of(text, stem_count), TwoWay.of(letters), TwoWay.of(name, stem_count))


def _parts(words: list[str], split: Callable[[str], list[str]]) -> tuple[sparse.csr_array, list[str]]:
    """Return how often each word has each part, and the distinct parts."""
    parts = [split(word) for word in words]
    columns, distinct = pd.factorize(np.array([part for own in parts for part in own], object))
    rows = np.arange(len(words)).repeat([len(own) for own in parts])
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(len(words), len(distinct)))
    return matrix, distinct.tolist()


def _tf_idf(counts: sparse.csr_array) -> tuple[sparse.csr_array, ndarray]:
    bearers = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = np.where(bearers <= MOST_BEARERS, np.log(counts.shape[0] / bearers.clip(1)), 0)
    return _scaled(counts.log1p() * idf, order=2), idf


def _scaled(matrix: sparse.sparray, order: int) -> sparse.csr_array:
    """Give each row that has entries a norm of 1."""
    norms = matrix.power(order).sum(axis=1) ** (1 / order)
    scaled = sparse.csr_array(matrix * (1 / np.maximum(norms, 1e-12))[:, None])
    scaled.eliminate_zeros()
    return scaled


def _nearest(index: WordIndex, has_facts: ndarray, entities: ndarray) -> sparse.csr_array:
    """Return the similarities of some entities to their nearest others, in a table of all."""
    ids, similarities = (np.zeros((len(entities), _NEAREST), dtype) for dtype in (np.int32, np.float32))
    run_in_parts(_find_nearest, index, has_facts, entities, ids, similarities, work=len(entities) * 2**13)
    found = similarities > 0
    return sparse.csr_array(
        (similarities[found], (entities[found.nonzero()[0]], ids[found])), shape=(len(has_facts),) * 2
    )


@kernel
def _find_nearest(
    part: int,
    parts: int,
    _: ndarray,
    index: WordIndex,
    has_facts: ndarray,
    entities: ndarray,
    ids: ndarray,
    best: ndarray,
) -> None:
    sums, matched = np.zeros((len(has_facts), MEASURES), np.float32), np.empty(len(has_facts) + 1, np.int32)
    for row in range(part, len(ids), parts):
        for other in matched[: match(index, entities[row], sums, matched)]:
            similarity, place = (sums[other, TEXT] + sums[other, LETTERS]) / 2, ids.shape[1] - 1
            for column in range(MEASURES):
                sums[other, column] = 0
            if similarity > max(best[row, place], _LEAST_SIMILARITY) and has_facts[other] and other != entities[row]:
                while place and best[row, place - 1] < similarity:
                    ids[row, place], best[row, place] = ids[row, place - 1], best[row, place - 1]
                    place -= 1
                ids[row, place], best[row, place] = other, similarity


@kernel
def match(index: WordIndex, entity: int, sums: ndarray, matched: ndarray) -> int:
    """Add an entity's measures with all others to the zeros in `sums`. List those others, and count them."""
    count = 0
    for column, (own, others) in ((TEXT, index.text), (LETTERS, index.letters)):
        for entry in range(own.starts[entity], own.starts[entity + 1]):
            for place in range(others.starts[own.ids[entry]], others.starts[own.ids[entry] + 1]):
                other = others.ids[place]
                matched[count] = other
                count += sums[other, TEXT] + sums[other, LETTERS] == 0
                sums[other, column] += own.values[entry] * others.values[place]
    # A name's stems are among its text's, so these find no further entity.
    own, others = index.name.of_entity, index.text.entities
    for entry in range(own.starts[entity], own.starts[entity + 1]):
        for place in range(others.starts[own.ids[entry]], others.starts[own.ids[entry] + 1]):
            sums[others.ids[place], OWN_NAME] += own.values[entry]
            sums[others.ids[place], OWN_WEIGHT] += own.values[entry] * others.values[place]
    own, others = index.text.of_entity, index.name.entities
    for entry in range(own.starts[entity], own.starts[entity + 1]):
        for place in range(others.starts[own.ids[entry]], others.starts[own.ids[entry] + 1]):
            sums[others.ids[place], OTHER_NAME] += others.values[place]
            sums[others.ids[place], OTHER_WEIGHT] += own.values[entry] * others.values[place]
    return count
