"""The entities' names and descriptions, indexed by their words, with each entity's nearest others by text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import normalize
lazy from scipy import sparse

from ..graph.labels import Labels
from ..ops.backends.numba.simd import inline, kernel
from ..ops.backends.numba.threads import run_in_parts
from .tokens import grams, key_of, split_words, stems, words_in_labels

#: A word or a run of letters that more entities have is ignored. It says little, and would match nearly everything.
MOST_BEARERS = 1000
#: How many nearest others each entity has, and the least similarity of one.
_NEAREST, _LEAST_SIMILARITY = 32, 0.03
#: Cosines of vectors that are held at a time.
_COSINES = 2**24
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

    def tensors(self, name: str) -> dict[str, Tensor]:
        """Return what `from_tensors` needs."""
        return {f"{name}_{key}": torch.from_numpy(array) for key, array in self._asdict().items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], name: str, columns: int | None) -> Self:
        """Undo `tensors`."""
        lists = cls(*(tensors[f"{name}_{key}"].numpy() for key in cls._fields))
        lists.matrix(columns).check_format()  # The kernels would read past the ends of their arrays.
        return lists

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
    #: The same by the cosine of the user's own vectors, if there are any.
    nearest_by_vectors: Lists | None

    @classmethod
    def of(
        cls,
        labels: Labels,
        has_facts: ndarray,
        earlier: Texts | None = None,
        earlier_labels: Labels | None = None,
        always: bool = False,
    ) -> Self | None:
        """Index the texts, unless no two entities share a word.

        :param earlier: The texts of the `earlier_labels`. An entity whose text is as it was keeps its nearest others.
        :param always: Whether to index them even so, as existing weights count on them.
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
        is_shared = any(np.bincount(table.indices).max(initial=0) > 1 for table in (text, letters))
        if not (always or is_shared or earlier is not None or labels.vectors is not None):
            return None
        index = _word_index(Lists.of(text), Lists.of(letters), Lists.of(name), len(all_stems))
        is_fresh = np.ones(len(names), bool)
        if earlier_labels is not None:
            is_fresh[: len(earlier_labels.entities)] = changed_texts(labels, earlier_labels)
        fresh = np.flatnonzero(is_fresh)
        nearest = _joined(None if earlier is None else earlier.nearest, is_fresh, *_nearest(index, has_facts, fresh))
        by_vectors = None
        if labels.vectors is not None:
            found = _nearest_by_vectors(labels.vectors.reindex(labels.entities), has_facts, fresh)
            by_vectors = _joined(None if earlier is None else earlier.nearest_by_vectors, is_fresh, *found)
        return cls(index, key_of(all_stems), nearest, by_vectors)

    @cached_property
    def similar(self) -> TwoWay:
        """The nearest others, and for each entity those to which it is one."""
        return TwoWay.of(self.nearest, len(self.nearest.starts) - 1)

    def tensors(self) -> dict[str, Tensor]:
        """Return what `from_tensors` needs."""
        tensors = {"keys": torch.from_numpy(self.keys)} | self.nearest.tensors("nearest")
        for name, table in self.index._asdict().items():
            tensors |= table.of_entity.tensors(name)
        return tensors if self.nearest_by_vectors is None else tensors | self.nearest_by_vectors.tensors("vectors")

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Undo `tensors`."""
        keys, entities = tensors["keys"].numpy(), len(tensors["text_starts"]) - 1
        text, name = (Lists.from_tensors(tensors, table, len(keys)) for table in ("text", "name"))
        index = _word_index(text, Lists.from_tensors(tensors, "letters", None), name, len(keys))
        by_vectors = Lists.from_tensors(tensors, "vectors", entities) if "vectors_ids" in tensors else None
        return cls(index, keys, Lists.from_tensors(tensors, "nearest", entities), by_vectors)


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


def changed_texts(labels: Labels, earlier: Labels) -> ndarray:
    """Say which of the earlier entities now have another name, description or vector."""
    entities, changed = earlier.entities, set()
    for new, old in ((labels.names, earlier.names), (labels.descriptions, earlier.descriptions)):
        changed |= {label for label, _ in new.items() - old.items()}
    if labels.vectors is not None and earlier.vectors is not None and labels.vectors is not earlier.vectors:
        differs = (labels.vectors != earlier.vectors.reindex_like(labels.vectors)).any(axis=1)
        changed |= set(labels.vectors.index[differs])
    return entities.isin(changed)


def _joined(earlier: Lists | None, is_fresh: ndarray, ids: ndarray, similarities: ndarray) -> Lists:
    """Put the fresh entities' nearest others in place of their earlier ones."""
    found, shape = similarities > 0, (len(is_fresh), len(is_fresh))
    places = np.flatnonzero(is_fresh)[found.nonzero()[0]], ids[found]
    table = sparse.csr_array((similarities[found], places), shape=shape)
    if earlier is not None:
        kept = earlier.matrix(len(is_fresh))
        kept.resize(shape)
        table = table + kept * ~is_fresh[:, None]
    return Lists.of(table)


def _nearest_by_vectors(vectors: pd.DataFrame, has_facts: ndarray, entities: ndarray) -> tuple[ndarray, ndarray]:
    """Return some entities' nearest others, and their cosines around the mean of all vectors."""
    table = normalize(torch.tensor((vectors - vectors.mean()).fillna(0).to_numpy(np.float32)))
    voters = torch.from_numpy(np.flatnonzero(has_facts))
    others, count = table[voters].T.contiguous(), min(_NEAREST + 1, len(voters))
    parts = torch.from_numpy(entities).split(max(1, _COSINES // len(voters)))
    cosines, places = map(torch.cat, zip(*((table[part] @ others).topk(count) for part in parts), strict=True))
    ids = voters[places].numpy()
    return ids, cosines.numpy() * (ids != entities[:, None])


def _nearest(index: WordIndex, has_facts: ndarray, entities: ndarray) -> tuple[ndarray, ndarray]:
    """Return some entities' nearest others by text, and their similarities, which are 0 where there are too few."""
    ids, similarities = (np.zeros((len(entities), _NEAREST), dtype) for dtype in (np.int32, np.float32))
    run_in_parts(_find_nearest, index, has_facts, entities, ids, similarities, work=len(entities) * 2**13)
    return ids, similarities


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
    # Both cosines share one column, so that the sums of a million entities stay in the cache.
    sums, matched = np.zeros((len(has_facts), 1), np.float32), np.empty(len(has_facts) + 1, np.int32)
    for row in range(part, len(ids), parts):
        count = _add_cosines(index.text, entities[row], sums, 0, matched, 0)
        count = _add_cosines(index.letters, entities[row], sums, 0, matched, count)
        for other in matched[:count]:
            similarity, place = sums[other, 0] / 2, ids.shape[1] - 1
            sums[other, 0] = 0
            if similarity > max(best[row, place], _LEAST_SIMILARITY) and has_facts[other] and other != entities[row]:
                while place and best[row, place - 1] < similarity:
                    ids[row, place], best[row, place] = ids[row, place - 1], best[row, place - 1]
                    place -= 1
                ids[row, place], best[row, place] = other, similarity


@inline
def _add_cosines(table: TwoWay, entity: int, sums: ndarray, column: int, matched: ndarray, count: int) -> int:
    """Add to a column of `sums`. Append to `matched` those who had nothing there or in the first, and count on."""
    own, others = table
    for entry in range(own.starts[entity], own.starts[entity + 1]):
        word, weight = own.ids[entry], own.values[entry]
        for place in range(others.starts[word], others.starts[word + 1]):
            other = others.ids[place]
            matched[count] = other
            count += sums[other, 0] + sums[other, column] == 0
            sums[other, column] += weight * others.values[place]
    return count


@kernel
def match(index: WordIndex, entity: int, sums: ndarray, matched: ndarray) -> int:
    """Add an entity's measures with all others to the zeros in `sums`. List those others, and count them."""
    count = _add_cosines(index.text, entity, sums, TEXT, matched, 0)
    count = _add_cosines(index.letters, entity, sums, LETTERS, matched, count)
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
