"""Between labels and ids."""

import difflib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from pykeen.triples import TriplesFactory
from torch import Tensor

from .names import Names
from .spelling import canonical

logger = logging.getLogger(__name__)

COLUMNS = ["head", "relation", "tail"]
#: The id of a label that the model has never seen.
UNKNOWN = -1
#: How many unknown labels of one file get suggestions. Each costs a pass over all labels.
_SUGGESTED = 20


class UnknownLabelError(ValueError):
    """A label that the model has never seen. The message names the closest ones."""


@dataclass(frozen=True)
class Labels:
    """The labels of the entities and of the relations, in the order of their ids."""

    entities: pd.Index
    relations: pd.Index
    #: Readable names, which also find an id.
    entity_names: Names = field(default_factory=Names)
    relation_names: Names = field(default_factory=Names)

    @classmethod
    def of_rows(cls, *frames: pd.DataFrame) -> Self:
        """Collect the labels in sorted order, as PyKEEN numbers them."""

        def distinct(*names: str) -> pd.Index:
            labels = used_labels(*(frame[name] for frame in frames for name in names))
            return labels if labels.is_monotonic_increasing else labels.sort_values()

        return cls(distinct("head", "tail"), distinct("relation"))

    @classmethod
    def of_factory(cls, factory: object) -> Self:
        """Take a `TriplesFactory`'s labels."""
        if not isinstance(factory, TriplesFactory):
            raise ValueError(f"This needs triples with labels, a TriplesFactory, but got a {type(factory).__name__}")
        labelings = factory.entity_id_to_label, factory.relation_id_to_label
        return cls(*(pd.Index([str(labels[i]) for i in range(len(labels))], dtype=object) for labels in labelings))

    def of_column(self, column: str) -> pd.Index:
        return self.relations if column == "relation" else self.entities

    def has(self, label: str) -> bool:
        """Say whether an entity or a relation has just this label."""
        return label in self.entities or label in self.relations

    def with_names(self, names: Names) -> Self:
        """Take the names of our labels. Where an entity and a relation have one id, the name is the entity's."""
        relations = [label for label in self.relations if label not in self.entities]
        return replace(self, entity_names=names.among(self.entities.tolist()), relation_names=names.among(relations))

    @property
    def names(self) -> Names:
        """All names, as `with_names` takes them."""
        return Names({**self.relation_names.by_id, **self.entity_names.by_id})

    def names_of(self, column: str) -> Names:
        return self.relation_names if column == "relation" else self.entity_names

    def ids(self, column: str, labels: Sequence[str] | pd.Index) -> np.ndarray:
        """Return the labels' ids, or `UNKNOWN`.

        Failing the exact spelling, one that looks the same will do, and failing that, a name that only one id has.
        """
        known = self.of_column(column)
        if labels is known:
            return np.arange(len(known))
        asked = pd.Index(labels, dtype=object)
        ids = known.get_indexer(asked)
        if (missing := ids == UNKNOWN).any():
            spellings = self._odd_relations if column == "relation" else self._odd_entities
            plain = [canonical(label) if isinstance(label, str) else label for label in asked[missing]]
            ids[missing] = known.get_indexer(pd.Index([spellings.get(label, label) for label in plain], dtype=object))
        if names := self.names_of(column):
            for position in np.flatnonzero(ids == UNKNOWN):
                if len(named := names.ids(str(asked[position]))) == 1:
                    ids[position] = known.get_loc(named[0])
        return ids

    @cached_property
    def _odd_entities(self) -> dict[str, str]:
        return _by_canonical_spelling(self.entities)

    @cached_property
    def _odd_relations(self) -> dict[str, str]:
        return _by_canonical_spelling(self.relations)

    def encode(self, rows: pd.DataFrame) -> Tensor:
        """Return the (n, 3) ids, with `UNKNOWN` for an unknown label."""
        triples = np.empty((len(rows), 3), np.int64)
        for index, name in enumerate(COLUMNS):
            column = rows[name].astype("category").array
            # A gap has the code -1, and so takes the last id.
            triples[:, index] = np.append(self.ids(name, column.categories), UNKNOWN)[column.codes]
        return torch.from_numpy(triples)

    def decode(self, triples: Tensor) -> pd.DataFrame:
        """Return the labels of (n, 3) ids."""
        ids = triples.cpu().numpy()
        return pd.DataFrame({name: self.of_column(name)[ids[:, i]] for i, name in enumerate(COLUMNS)})

    def find(self, column: str, label: str) -> int:
        """Return a label's id, or raise `UnknownLabelError`."""
        (found,) = self.ids(column, [label])
        if found == UNKNOWN:
            raise UnknownLabelError(self._describe_unknown(column, label))
        return int(found)

    def problems(self, rows: pd.DataFrame, unknown: np.ndarray) -> np.ndarray:
        """Return None for each row, or a message about its cells that the (n, 3) mask marks as unknown."""
        problems, messages = np.full(len(rows), None), dict[tuple[bool, str], str]()
        cells = rows[unknown.any(axis=1)].to_numpy()
        for labels, row in zip(cells, np.flatnonzero(unknown.any(axis=1)), strict=True):
            keys = dict.fromkeys((column == 1, labels[column]) for column in np.flatnonzero(unknown[row]))
            for is_relation, label in keys:
                if (is_relation, label) not in messages:
                    column, suggest = COLUMNS[int(is_relation)], len(messages) < _SUGGESTED
                    messages[is_relation, label] = self._describe_unknown(column, label, suggest)
            problems[row] = " ".join(messages[key] for key in keys)
        return problems

    def _describe_unknown(self, column: str, label: str, suggest: bool = True) -> str:
        names = self.names_of(column)
        if len(sharing := names.ids(label)) > 1:
            return (
                f"{label!r} is the name of {len(sharing)} ids: {', '.join(map(repr, sharing[:20]))}. Give one of them."
            )
        message = f"Unknown {'relation' if column == 'relation' else 'entity'} {label!r}."
        if not suggest:
            return message
        by_spelling = {known.casefold(): known for known in [*names.by_id.values(), *self.of_column(column)]}
        close = [by_spelling[match] for match in difflib.get_close_matches(label.casefold(), by_spelling, cutoff=0.5)]
        hint = f" Closest: {', '.join(map(repr, close))}." if close else " No label is close to it."
        return message + hint

    def factory(self, triples: Tensor, create_inverse_triples: bool = False) -> TriplesFactory:
        """Wrap ids for PyKEEN."""
        entities, relations = (
            dict(zip(x.tolist(), range(len(x)), strict=True)) for x in (self.entities, self.relations)
        )
        return TriplesFactory(triples, entities, relations, create_inverse_triples=create_inverse_triples)


def used_labels(*columns: pd.Series) -> pd.Index:
    """Return the distinct labels that the columns have."""
    arrays = [column.astype("category").array for column in columns]
    categories = arrays[0].categories
    if any(array.categories is not categories for array in arrays):
        return pd.Index(np.concatenate([used_labels(column) for column in columns]), dtype=object).unique()
    # The reader gives heads and tails the same categories, which spares hashing them.
    used = np.zeros(len(categories), bool)
    for array in arrays:
        used[array.codes] = True
    return (categories if used.all() else categories[used]).astype(object, copy=False)


def _by_canonical_spelling(labels: pd.Index) -> dict[str, str]:
    """Return the labels that are not in their canonical spelling, under that spelling."""
    return {plain: label for label in labels.tolist() if (plain := canonical(label)) != label}


def is_unknown(ids: Tensor) -> Tensor:
    """Say which ids stand for a label that the model has never seen."""
    return ids == UNKNOWN


def is_seen(triples: Tensor) -> Tensor:
    """Say which of (n, 3) triples have no unknown label."""
    return ~is_unknown(triples).any(dim=1)


def only_seen(triples: Tensor) -> Tensor:
    """Return the triples that have no unknown label."""
    return triples[is_seen(triples)]


def distinct_triples(triples: Tensor) -> Tensor:
    """Return the distinct rows in order, as `unique(dim=0)` does, but many times sooner."""
    columns = tuple(triples.numpy().T)
    sizes = [int(column.max(initial=0)) + 1 for column in columns]
    keys = np.ravel_multi_index(columns, sizes)
    keys.sort()
    is_new = np.ones(len(keys), bool)
    is_new[1:] = keys[1:] != keys[:-1]
    keys = keys[is_new]
    distinct = np.empty((len(keys), 3), np.int64)
    np.divmod(keys, sizes[2], out=(keys, distinct[:, 2]))
    np.divmod(keys, sizes[1], out=(distinct[:, 0], distinct[:, 1]))
    return torch.from_numpy(distinct)


def distinct_ids(rows: pd.DataFrame, labels: Labels) -> Tensor:
    """Encode rows whose labels are all known, and drop and report the duplicates."""
    triples = distinct_triples(labels.encode(rows))
    if len(triples) < len(rows):
        logger.warning("Dropped %d duplicate triples of %d.", len(rows) - len(triples), len(rows))
    return triples


def is_among(triples: Tensor, others: Tensor) -> Tensor:
    """Say which triples are among the others. One with an unknown label never is."""
    sizes = [int(size) + 2 for size in torch.cat([triples, others]).numpy().max(axis=0, initial=0)]
    keys, other_keys = (pd.Series(np.ravel_multi_index(tuple(x.numpy().T + 1), sizes)) for x in (triples, others))
    # Hashing only the few triples, and not the many others.
    return torch.tensor(keys.isin(other_keys[other_keys.isin(keys)]).to_numpy()) & is_seen(triples)
