"""A user's triples as training, validation and test ids."""

import hashlib
import json
import logging
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import torch
from pykeen.triples import TriplesFactory
from torch import Tensor

from .labels import COLUMNS, Labels, distinct_ids, is_among
from .reader import read_rows

logger = logging.getLogger(__name__)

#: A file, a `TriplesFactory`, a DataFrame, or rows of three labels.
Triples: TypeAlias = Any

#: Each held-out part: its share of the triples, its most triples, and the fewest that say anything.
_SHARE, _MOST, _FEWEST = 0.05, 10_000, 10


def as_rows(triples: Triples, **layout: Any) -> pd.DataFrame:
    """Return any form of triples as the columns head, relation and tail. `layout` is for the file reader."""
    if isinstance(triples, str | PathLike):
        return read_rows(triples, **layout)
    if isinstance(triples, TriplesFactory):
        return Labels.of_factory(triples).decode(triples.mapped_triples)
    rows, queries = pd.DataFrame(triples, dtype=object), layout.get("queries")
    if layout.get("columns"):
        rows = rows[list(layout["columns"])]
    elif len(set(COLUMNS) & set(rows)) >= (2 if queries else 3):
        rows = rows.reindex(columns=COLUMNS)
    if rows.shape[1] != 3:
        raise ValueError(f"Triples need the three columns head, relation and tail, but got {list(rows.columns)}")
    rows = rows.set_axis(COLUMNS, axis=1).reset_index(drop=True).fillna("").astype(str)
    if not queries and len(empty := np.argwhere(rows.to_numpy() == "")):
        raise ValueError(f"Row {empty[0, 0]} of the triples, counted from 0, has no {COLUMNS[empty[0, 1]]}")
    return rows


@dataclass(frozen=True)
class Splits:
    """Disjoint (n, 3) ids. Given held-out triples may have labels that training lacks, as the id -1."""

    labels: Labels
    training: Tensor
    validation: Tensor
    testing: Tensor

    @classmethod
    def make(
        cls,
        triples: Triples,
        validation: Triples | None = None,
        testing: Triples | None = None,
        hold_out: bool = True,
        seed: int = 0,
        **layout: Any,
    ) -> Self:
        """Read the triples. With `hold_out`, draw validation triples unless given, and test ones unless either is."""
        rows = as_rows(triples, **layout)
        labels = Labels.of_rows(rows)
        if len(labels.entities) < 2:
            raise ValueError(f"A graph needs at least two entities, but this one has {len(labels.entities)}")
        training = distinct_ids(rows, labels)
        parts: dict[str, Tensor] = {}
        for name, given in (("validation", validation), ("test", testing)):
            ids = training[:0] if given is None else labels.encode(as_rows(given, **layout))
            if (leaked := is_among(ids, torch.cat([training, *parts.values()]))).any():
                logger.warning("Left out %d %s triples that training has seen already.", leaked.sum(), name)
            parts[name] = ids[~leaked]
        if hold_out and validation is None:
            names = ["validation", "test"] if testing is None else ["validation"]
            training, *drawn = _hold_out(training, len(names), seed)
            parts |= dict(zip(names, drawn, strict=True))
        return cls(labels, training, parts["validation"], parts["test"])

    @property
    def known(self) -> Tensor:
        """All triples whose labels the model knows."""
        held_out = torch.cat([self.validation, self.testing])
        return torch.cat([self.training, held_out[(held_out >= 0).all(dim=1)]])

    def identity(self) -> dict[str, str]:
        """Describe the labels and each part, so that a change in any of them shows."""
        labels = self.labels.entities.tolist() + self.labels.relations.tolist()
        parts = {"labels": (len(labels), json.dumps(labels).encode())}
        for name, triples in (("training", self.training), ("validation", self.validation), ("test", self.testing)):
            parts[f"{name} triples"] = len(triples), triples.numpy().tobytes()
        return {
            f"the set of {name}": f"{count:,} with checksum {hashlib.sha256(content).hexdigest()[:8]}"
            for name, (count, content) in parts.items()
        }


def _hold_out(triples: Tensor, parts: int, seed: int) -> list[Tensor]:
    """Return the training triples and the held-out parts, which are empty if the graph cannot spare enough."""
    order = torch.randperm(len(triples), generator=torch.Generator().manual_seed(seed))
    # Each label's first triple in a random order stays in training.
    spare, places = torch.ones(len(order), dtype=torch.bool), torch.arange(len(order))
    for columns in ((0, 2), (1,)):
        first = torch.full((int(triples.max()) + 1,), len(order))
        for column in columns:
            first.scatter_reduce_(0, triples[order, column], places, "amin")
        spare[first[first < len(order)]] = False
    size = min(round(_SHARE * len(triples)), _MOST, int(spare.sum()) // 4)
    size = size if size >= _FEWEST else 0
    drawn = order[spare]
    drawn = drawn[torch.randperm(len(drawn), generator=torch.Generator().manual_seed(seed + 1))[: parts * size]]
    kept = torch.ones(len(triples), dtype=torch.bool).index_fill_(0, drawn, False)
    return [triples[kept], *triples[drawn].view(parts, size, 3)]
