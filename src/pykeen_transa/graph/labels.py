"""Between labels and ids."""

import difflib
import logging
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pykeen.triples import TriplesFactory
from torch import Tensor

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

    @classmethod
    def of_rows(cls, *frames: pd.DataFrame) -> Self:
        """Collect the labels in sorted order, as PyKEEN numbers them."""

        def distinct(*columns: str) -> pd.Index:
            # Not a set, whose order would scatter the sort's reads over memory.
            labels = dict.fromkeys(chain(*(frame[column].unique().tolist() for frame in frames for column in columns)))
            return pd.Index(sorted(labels), dtype=object)

        return cls(distinct("head", "tail"), distinct("relation"))

    @classmethod
    def of_factory(cls, factory: Any) -> Self:
        """Take a `TriplesFactory`'s labels."""
        if not isinstance(factory, TriplesFactory):
            raise ValueError(f"This needs triples with labels, a TriplesFactory, but got a {type(factory).__name__}")
        labelings = factory.entity_id_to_label, factory.relation_id_to_label
        return cls(*(pd.Index([str(labels[i]) for i in range(len(labels))], dtype=object) for labels in labelings))

    def of_column(self, column: str) -> pd.Index:
        return self.relations if column == "relation" else self.entities

    def encode(self, rows: pd.DataFrame) -> Tensor:
        """Return the (n, 3) ids, with `UNKNOWN` for an unknown label."""
        columns = []
        for name in COLUMNS:
            column = rows[name].astype("category").cat
            columns.append(self.of_column(name).get_indexer(column.categories)[column.codes])
        return torch.from_numpy(np.stack(columns, axis=1).astype(np.int64))

    def decode(self, triples: Tensor) -> pd.DataFrame:
        """Return the labels of (n, 3) ids."""
        ids = triples.cpu().numpy()
        return pd.DataFrame({name: self.of_column(name)[ids[:, i]] for i, name in enumerate(COLUMNS)})

    def find(self, column: str, label: str) -> int:
        """Return a label's id, or raise `UnknownLabelError`."""
        if label not in self.of_column(column):
            raise UnknownLabelError(self._describe_unknown(column, label))
        return int(self.of_column(column).get_loc(label))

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
        message = f"Unknown {'relation' if column == 'relation' else 'entity'} {label!r}."
        if not suggest:
            return message
        by_spelling = {known.casefold(): known for known in self.of_column(column)}
        close = [by_spelling[match] for match in difflib.get_close_matches(label.casefold(), by_spelling, cutoff=0.5)]
        hint = f" Closest: {', '.join(map(repr, close))}." if close else " No label is close to it."
        return message + hint

    def factory(self, triples: Tensor, create_inverse_triples: bool = False) -> TriplesFactory:
        """Wrap ids for PyKEEN."""
        entities, relations = (
            dict(zip(x.tolist(), range(len(x)), strict=True)) for x in (self.entities, self.relations)
        )
        return TriplesFactory(triples, entities, relations, create_inverse_triples=create_inverse_triples)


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
    ids = triples.numpy()
    sizes = [int(size) + 1 for size in ids.max(axis=0, initial=0)]
    keys = np.sort(np.ravel_multi_index(tuple(ids.T), sizes))
    return torch.from_numpy(np.stack(np.unravel_index(keys[np.diff(keys, prepend=-1) > 0], sizes), axis=1))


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
