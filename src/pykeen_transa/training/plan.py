"""The settings of one run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pykeen.utils import flatten_dictionary

from ..graph.splits import Splits


@dataclass(frozen=True)
class Plan:
    """All that decides a run but its triples. Checkpoints store it, as our defaults may change."""

    #: The keyword arguments of PyKEEN's pipeline.
    options: dict[str, Any] = field(default_factory=dict)
    split_seed: int = 0
    hold_out: bool = True
    early_stopping: bool = True
    evidence: bool = True
    words: bool = True
    #: Whether the finished model may replace another.
    overwrite: bool = False
    #: Whether the run began under version 0.1, which drew the held-out triples in another way.
    shuffled_split: bool = False

    @property
    def epochs(self) -> int:
        """The most epochs."""
        return self.options["training_kwargs"]["num_epochs"]

    @property
    def uses_words(self) -> bool:
        """Whether words count. They are part of the evidence."""
        return self.evidence and self.words

    def identity(self, splits: Splits) -> dict[str, Any]:
        """Describe the options and the triples in one flat dict, which is a model's `report["run"]`."""
        return flatten_dictionary(self.options) | splits.identity()


def options_of(identity: Mapping[str, Any]) -> dict[str, Any]:
    """Return the pipeline's options that `Plan.identity` has flattened."""
    options: dict[str, Any] = {}
    for name, value in identity.items():
        if name.startswith("the set of "):
            continue
        *groups, key = name.split(".")
        place = options
        for group in groups:
            place = place.setdefault(group, {})
        place[key] = value
    return options


def check_numbers(seed: int | None, **counts: int | None) -> None:
    """Refuse a seed that torch and NumPy cannot take, or a count below 1."""
    if seed is not None and not 0 <= seed < 2**32:
        raise ValueError(f"seed must be from 0 to {2**32 - 1}, but got {seed}")
    for name, count in counts.items():
        if count is not None and count < 1:
            raise ValueError(f"{name} must be at least 1, but got {count}")
