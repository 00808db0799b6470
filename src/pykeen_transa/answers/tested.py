"""The triples that a model is measured on."""

import logging
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from ..graph.labels import is_among
from ..graph.splits import Splits, true_ids
from ..io.layout import Layout, Triples, check_layout
from ..io.reader import read

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tested:
    """The (n, 3) ids of true triples, and of those that are marked as false."""

    true: Tensor
    false: Tensor
    #: How many true triples were left out, because the model trained on them.
    trained: int = 0

    @classmethod
    def choose(cls, splits: Splits, given: Triples | None, include_trained: bool, layout: Layout) -> Self:
        """Take the given triples, or the held-out test triples, or else the validation triples."""
        check_layout(layout)
        if given is None:
            return cls._held_out(splits)
        reading = read(given, known=splits.labels, **layout)
        true, false = true_ids(reading, splits.labels), splits.labels.encode(reading.false_rows)
        if include_trained:
            return cls(true, false)
        is_trained = is_among(true, splits.training)
        trained = int(is_trained.sum())
        if trained and trained == len(true):
            raise ValueError(
                f"The model trained on all {trained:,} of these triples, so they cannot show how well it predicts. "
                "Give other triples, or set `include_trained` to see how well it fits."
            )
        if trained:
            logger.warning("Left out %d of the %d triples, because the model trained on them.", trained, len(true))
        return cls(true[~is_trained], false, trained)

    @classmethod
    def _held_out(cls, splits: Splits) -> Self:
        if len(splits.testing):
            return cls(splits.test_sample, splits.false_testing)
        if len(splits.validation):
            return cls(splits.validation, splits.false_validation)
        raise ValueError("This model has no held-out triples. Give the triples to evaluate it on.")
