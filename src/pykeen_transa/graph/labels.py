"""Between labels and ids."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
lazy from pykeen.triples import TriplesFactory

from ..core import arrays
from ..io.labels import Annotations, Known
from .names import Names, NameSearch

COLUMNS = ["head", "relation", "tail"]
#: The id of a label that the model has never seen.
UNKNOWN = -1
#: The most entities with vectors of the user's own.
MOST_VECTORS = 300_000
#: How many unknown labels of one file get suggestions. Each costs a pass over all labels.
_SUGGESTED = 20


class UnknownLabelError(ValueError):
    """A label that the model has never seen. The message names the closest ones."""


@dataclass(frozen=True)
class Labels(Known):
    """The labels of the entities and of the relations, in the order of their ids, and what is known of them."""

    #: The relations that hold both ways. The graph has each of their triples in both directions.
    symmetric: frozenset[str] = frozenset()
    #: The user's own vectors for some of the entities, by label.
    vectors: pd.DataFrame | None = None

    @classmethod
    def of_rows(cls, *frames: pd.DataFrame) -> Self:
        """Collect the labels in sorted order, as PyKEEN numbers them."""

        def distinct(*names: str) -> pd.Index:
            labels = _used_labels(*(frame[name] for frame in frames for name in names))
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

    def annotated(self, said: Annotations) -> Self:
        """Add what a source says of our labels. Its texts replace ours, but our types and prefixes stay."""
        # A relation that joins other types too no longer tells which type a bare id has.
        ends = {**self.end_types, **said.end_types}
        ends = {relation: types for relation, types in ends.items() if self.end_types.get(relation, types) == types}
        return replace(
            self,
            names=_about(self.entities, {**self.names, **said.names}),
            descriptions=_about(self.entities, {**self.descriptions, **said.descriptions}),
            types=_about(self.entities, {**said.types, **self.types}),
            relation_names=_about(self.relations, {**self.relation_names, **said.relation_names}),
            end_types=_about(self.relations, ends),
            prefixes={**said.prefixes, **self.prefixes},
        )

    def extended(self, entities: Iterable[str], relations: Iterable[str] = ()) -> Self:
        """Add those of these labels that are new, in sorted order at the end, so that all ids stay."""
        entities, relations = _with_new(self.entities, entities), _with_new(self.relations, relations)
        return replace(self, entities=entities, relations=relations)

    def with_vectors(self, vectors: pd.DataFrame) -> Self:
        """Add vectors. A label that has one and is no entity yet becomes one."""
        if (old := self.vectors) is not None:
            if vectors.shape[1] != old.shape[1]:
                raise ValueError(f"The vectors have {vectors.shape[1]} numbers, but the model's {old.shape[1]}.")
            vectors = pd.concat([old.drop(vectors.index, errors="ignore"), vectors])
        if len(vectors) > MOST_VECTORS:
            raise ValueError(
                f"There are {len(vectors):,} vectors. Each is compared with all, so the most is {MOST_VECTORS:,}."
            )
        return replace(self.extended(vectors.index), vectors=vectors)

    def with_symmetric(self, relations: Iterable[str]) -> Self:
        """Take these relations, given by label or by name, to hold both ways too."""
        found = {self.relations[self.find("relation", str(relation))] for relation in relations}
        return replace(self, symmetric=self.symmetric | found)

    def is_symmetric(self) -> Tensor:
        """Say for each relation whether it holds both ways."""
        return torch.from_numpy(self.relations.isin(self.symmetric))

    def both_ways(self, triples: Tensor) -> Tensor:
        """Return the (n, 3) triples, and after them the reversals that the symmetric relations lack."""
        if not self.symmetric:
            return triples
        turned = triples[self.is_symmetric()[triples[:, 1]] & is_seen(triples)].flip(1)
        return torch.cat([triples, turned[~is_among(turned, triples)]])

    def names_of(self, column: str) -> Names:
        return Names(self.relation_names if column == "relation" else self.names, self.prefixes)

    def name(self, column: str, number: int) -> str:
        """Return what people are shown for an id."""
        return self.names_of(column).name(self.of_column(column)[number])

    def search(self, column: str) -> NameSearch:
        """Return the search through a column's names and labels, whose positions are ids."""
        return NameSearch(self.relations.tolist(), self.names_of(column)) if column == "relation" else self._search

    @cached_property
    def _search(self) -> NameSearch:
        return NameSearch(self.entities.tolist(), self.names_of("head"))

    def ids(self, column: str, labels: Sequence[str] | pd.Index) -> np.ndarray:
        """Return the labels' ids, or `UNKNOWN`.

        Failing the exact spelling, a prefixed one or one that looks the same will do, or a name that only one id has.
        """
        known = self.of_column(column)
        if labels is known:
            return np.arange(len(known))
        asked = pd.Index(labels, dtype=object)
        ids = known.get_indexer(asked)
        for position in np.flatnonzero(ids == UNKNOWN):
            if len(meanings := self.meanings(str(asked[position]), column)) == 1:
                ids[position] = known.get_loc(meanings[0])
        return ids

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

    def find_triple(self, head: str | None, relation: str | None, tail: str | None) -> list[int]:
        """Return the three ids, and `UNKNOWN` for None. The relation says which type a bare id has."""
        relation_id = UNKNOWN if relation is None else self.find("relation", str(relation))
        types = ("", "") if relation is None else self.end_types.get(self.relations[relation_id], ("", ""))
        ends = []
        for end, kind in zip((head, tail), types, strict=True):
            label = f"{kind}:{end}" if kind and f"{kind}:{end}" in self.entities else str(end)
            ends.append(UNKNOWN if end is None else self.find("head", label))
        return [ends[0], relation_id, ends[1]]

    def problems(self, rows: pd.DataFrame, unknown: np.ndarray) -> np.ndarray:
        """Return None for each row, or a message about its cells that the (n, 3) mask marks as unknown."""
        problems, messages = np.full(len(rows), None), dict[tuple[str, str], str]()
        places = np.flatnonzero(unknown.any(axis=1))
        for row, cells in zip(places, rows.iloc[places].to_numpy(), strict=True):
            # Heads and tails have the same labels.
            keys = dict.fromkeys((COLUMNS[column % 2], cells[column]) for column in np.flatnonzero(unknown[row]))
            for key in keys:
                if key not in messages:
                    messages[key] = self._describe_unknown(*key, suggest=len(messages) < _SUGGESTED)
            problems[row] = " ".join(messages[key] for key in keys)
        return problems

    def _describe_unknown(self, column: str, label: str, suggest: bool = True) -> str:
        if len(sharing := self.meanings(label, column)) > 1:
            listed = ", ".join(map(repr, sorted(sharing)[:20]))
            return f"{label!r} is the name of {len(sharing)} ids: {listed}. Give one of them."
        message = f"Unknown {'relation' if column == 'relation' else 'entity'} {label!r}."
        if suggest:
            close = self.search(column).suggest(label)
            message += f" Closest: {', '.join(map(repr, close))}." if close else " No label is close to it."
        return message

    def factory(self, triples: Tensor, create_inverse_triples: bool = False) -> TriplesFactory:
        """Wrap ids for PyKEEN."""
        entities = {label: number for number, label in enumerate(self.entities.tolist())}
        relations = {label: number for number, label in enumerate(self.relations.tolist())}
        return TriplesFactory(triples, entities, relations, create_inverse_triples=create_inverse_triples)


def _used_labels(*columns: pd.Series) -> pd.Index:
    """Return the distinct labels that the columns have."""
    arrays = [column.astype("category").array for column in columns]
    categories = arrays[0].categories
    if any(array.categories is not categories for array in arrays):
        return pd.Index(np.concatenate([_used_labels(column) for column in columns]), dtype=object).unique()
    # The reader gives heads and tails the same categories, which spares hashing them.
    used = np.zeros(len(categories), bool)
    for array in arrays:
        used[array.codes] = True
    return (categories if used.all() else categories[used]).astype(object, copy=False)


def _with_new(labels: pd.Index, others: Iterable[str]) -> pd.Index:
    new = sorted(label for label in set(others) if label not in labels)
    return labels.append(pd.Index(new, dtype=object)).astype(object) if new else labels


def _about(labels: pd.Index, said: Mapping[str, Any]) -> dict[str, Any]:
    own = set(labels.tolist()) if said else set()  # An index takes ten times as long for each look-up.
    return {label: value for label, value in said.items() if label in own}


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
    keys = arrays.distinct(np.ravel_multi_index(columns, sizes))
    rows = np.empty((len(keys), 3), np.int64)
    np.divmod(keys, sizes[2], out=(keys, rows[:, 2]))
    np.divmod(keys, sizes[1], out=(rows[:, 0], rows[:, 1]))
    return torch.from_numpy(rows)


def is_among(triples: Tensor, others: Tensor) -> Tensor:
    """Say which triples are among the others. One with an unknown label never is."""
    sizes = [int(size) + 2 for size in torch.cat([triples, others]).numpy().max(axis=0, initial=0)]
    keys, other_keys = (pd.Series(np.ravel_multi_index(tuple(x.numpy().T + 1), sizes)) for x in (triples, others))
    # Hashing only the few triples, and not the many others.
    return torch.tensor(keys.isin(other_keys[other_keys.isin(keys)]).to_numpy()) & is_seen(triples)
