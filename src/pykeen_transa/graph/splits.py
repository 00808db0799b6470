"""A user's triples as training, validation and test ids."""

import hashlib
import json
import logging
from dataclasses import dataclass, field, replace
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..io.layout import Layout, Triples
from ..io.names import NameSource, VectorSource
from ..io.reader import Reading, dataset_parts, one_call, read
from . import hold_out as drawing
from .labels import UNKNOWN, Labels, distinct_triples, is_among, is_seen, only_seen
from .reading import Symmetric, described, number

logger = logging.getLogger(__name__)

#: The fields of `Splits` that hold false triples.
FALSE_PARTS = "false_validation", "false_testing", "negatives", "rejected"


def no_triples() -> Tensor:
    """Return (0, 3) ids."""
    return torch.empty(0, 3, dtype=torch.long)


@dataclass(frozen=True)
class Splits:
    """Disjoint (n, 3) ids. Given held-out triples may have labels that training lacks."""

    labels: Labels
    training: Tensor
    validation: Tensor
    testing: Tensor
    #: Triples that the user has marked as false: those that set the thresholds, and those that test them.
    false_validation: Tensor = field(default_factory=no_triples)
    false_testing: Tensor = field(default_factory=no_triples)
    #: Whether we drew the test triples. If not, they are the user's.
    testing_drawn: bool = False
    #: All false triples that were given to be shared out, of which the two parts above may have only some.
    negatives: Tensor = field(default_factory=no_triples)
    #: Those that a person has rejected. They were picked for their high scores, so they set and test no threshold.
    rejected: Tensor = field(default_factory=no_triples)

    @classmethod
    @one_call()
    def make(
        cls,
        triples: Triples,
        validation: Triples | None = None,
        testing: Triples | None = None,
        hold_out: bool = True,
        seed: int = 0,
        negatives: Triples | None = None,
        symmetric: Symmetric = False,
        names: NameSource | None = None,
        vectors: VectorSource | None = None,
        new_entities: bool = False,
        **layout: Unpack[Layout],
    ) -> Self:
        """Read the triples. With `hold_out`, draw validation triples unless given, and test ones unless either is.

        With `new_entities`, the ids that only `names` or the source's texts mention join the labels, at their end.
        """
        if hold_out:
            triples, own_validation, own_testing = dataset_parts(triples)
            validation = own_validation if validation is None else validation
            testing = own_testing if testing is None else testing
        reading = read(triples, **layout)
        labels, training = number(reading, symmetric)
        if len(labels.entities) < 2:
            raise ValueError(f"A graph needs at least two entities, but this one has {len(labels.entities)}")
        false = labels.encode(reading.false_rows)
        labels = described(labels, reading, names, vectors, new_entities, layout)
        if negatives is not None:
            false = torch.cat([false, read_negatives(negatives, labels, **layout)])

        splits = cls.of_parts(labels, training, validation, testing, layout)
        if hold_out and validation is None:
            splits = splits.with_drawn_parts(seed, with_testing=testing is None)
        return splits.with_negatives(false, seed)

    @classmethod
    def of_parts(
        cls, labels: Labels, training: Tensor, validation: Triples | None, testing: Triples | None, layout: Layout
    ) -> Self:
        """Read the held-out parts that a user gives. Each loses the triples that an earlier part has."""
        validation_ids, false_validation = _read_part("validation", validation, labels, training, layout)
        earlier = torch.cat([training, validation_ids])
        testing_ids, false_testing = _read_part("test", testing, labels, earlier, layout)
        return cls(labels, training, validation_ids, testing_ids, false_validation, false_testing)

    @property
    def known(self) -> Tensor:
        """All true triples whose labels the model knows."""
        return torch.cat([self.training, only_seen(self.validation), only_seen(self.testing)])

    @property
    def false(self) -> Tensor:
        """All distinct triples that were given as false in any way, and whose labels the model knows."""
        return distinct_triples(only_seen(torch.cat([getattr(self, part) for part in FALSE_PARTS])))

    @property
    def test_sample(self) -> Tensor:
        """The test triples that are measured by default: all of the user's, or a fair sample of many drawn ones."""
        return self.testing[: drawing.MOST] if self.testing_drawn else self.testing

    @property
    def has_facts(self) -> Tensor:
        """Which entities are in a training triple."""
        return self.training[:, ::2].flatten().bincount(minlength=len(self.labels.entities)) > 0

    def among_trained(self, triples: Tensor) -> Tensor:
        """Keep the triples whose entities both have training triples."""
        seen = only_seen(triples)
        return seen[self.has_facts[seen[:, ::2]].all(dim=1)]

    def for_training(self) -> Self:
        """Leave out the entities without facts that end the labels, as there is nothing to learn their vectors from."""
        count = int(self.training[:, ::2].max()) + 1
        limits = torch.tensor([count, len(self.labels.relations), count])
        parts: dict[str, Any] = {
            name: ids.where(ids < limits, UNKNOWN) for name, ids in vars(self).items() if isinstance(ids, Tensor)
        }
        labels = replace(self.labels, entities=self.labels.entities[:count])
        return replace(self, labels=labels, **parts) if count < len(self.labels.entities) else self

    def without(self, triples: Tensor, *parts: str) -> Self:
        """Take these triples out of the named parts."""
        kept: dict[str, Any] = {name: ids[~is_among(ids, triples)] for name, ids in vars(self).items() if name in parts}
        return replace(self, **kept)

    def holding_out(self, validation: np.ndarray, testing: np.ndarray) -> Self:
        """Move the training triples at these positions to validation and, if there are any, to testing."""
        triples, kept = self.training, np.ones(len(self.training), bool)
        kept[validation] = kept[testing] = False
        splits = replace(self, training=triples[torch.from_numpy(kept)], validation=triples[validation])
        return replace(splits, testing=triples[testing]) if len(testing) else splits

    def with_drawn_parts(self, seed: int, with_testing: bool) -> Self:
        """Move some of the training triples to validation, and some to testing if asked."""
        splits = self.holding_out(*drawing.hold_out(self.training, self.labels, seed, with_testing))
        return replace(splits, testing_drawn=True) if with_testing else splits

    def for_calibration(self, seed: int) -> Self | None:
        """Return splits with drawn validation triples in place of none, if the graph can spare any."""
        drawn = self.with_drawn_parts(seed, with_testing=False)
        # The false triples were measured out for all training triples, and now stand beside far fewer.
        false = _at_most_as_many(drawn.false_validation, drawn.validation)
        return replace(drawn, false_validation=false) if len(drawn.validation) else None

    def with_negatives(self, false: Tensor, seed: int) -> Self:
        """Share out false triples: half to the thresholds and half to testing, unless that has no use for them."""
        if not len(false):
            return self
        usable = distinct_triples(only_seen(false))
        usable = usable[~is_among(usable, torch.cat([self.known, self.false]))]
        if left_out := len(false) - len(usable):
            logger.warning("Left out %d false triples that repeat, are also true, or have an unknown label.", left_out)
        hashes = drawing.split_hashes(usable, self.labels, seed)
        order = np.argsort(hashes)
        usable, hashes = usable[order], hashes[order]
        needs_some = len(self.testing) > 0 and len(self.false_testing) == 0
        tested = int((hashes < 0.5).sum()) if needs_some else 0
        for_thresholds = _at_most_as_many(usable[tested:], self.validation if len(self.validation) else self.training)
        return replace(
            self,
            negatives=torch.cat([self.negatives, usable]),
            false_validation=torch.cat([self.false_validation, for_thresholds]),
            false_testing=torch.cat([self.false_testing, _at_most_as_many(usable[:tested], self.test_sample)]),
        )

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


def read_negatives(negatives: Triples, labels: Labels, **layout: Unpack[Layout]) -> Tensor:
    """Return the ids of all rows or, where a true/false column is named and found, of the false ones."""
    reading = read(negatives, known=labels, **layout)
    return labels.encode(reading.rows if reading.truth is None else reading.false_rows)


def true_ids(reading: Reading, labels: Labels) -> Tensor:
    """Return the ids of the true rows that are to be measured. A row that repeats would count twice, and is dropped."""
    ids = labels.encode(reading.true_rows)
    # Two spellings may stand for one id, and all unknown labels have the same.
    repeats = np.where(is_seen(ids), pd.DataFrame(ids.numpy()).duplicated(), reading.true_rows.duplicated())
    if repeats.any():
        logger.warning("Dropped %d duplicate triples of %d.", repeats.sum(), len(ids))
    return labels.both_ways(ids[torch.from_numpy(~repeats)])


def _read_part(
    name: str, given: Triples | None, labels: Labels, earlier: Tensor, layout: Layout
) -> tuple[Tensor, Tensor]:
    """Return the true and the false triples of a given part, without the true ones that an `earlier` part has."""
    if given is None:
        return no_triples(), no_triples()
    reading = read(given, known=labels, **layout)
    true = true_ids(reading, labels)
    leaked = is_among(true, earlier)
    if leaked.any():
        logger.warning("Left out %d %s triples that training has seen already.", leaked.sum(), name)
    return true[~leaked], labels.encode(reading.false_rows)


def _at_most_as_many(false: Tensor, true: Tensor) -> Tensor:
    """Keep false triples from outnumbering the true ones of their relations, as accuracy would then say little."""
    return false[: int(torch.isin(true[:, 1], false[:, 1]).sum())]
