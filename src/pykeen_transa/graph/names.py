"""Readable names for a graph's ids."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from .spelling import canonical


@dataclass(frozen=True)
class Names:
    """The name of each id that has one. Several ids may share a name."""

    by_id: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.by_id)

    def name(self, label: str) -> str:
        """Return an id's name, or the id if it has none."""
        return self.by_id.get(label, label)

    def among(self, labels: Iterable[str]) -> Self:
        """Keep only the names of these ids, under their spelling."""
        by_spelling = {canonical(label): name for label, name in self.by_id.items()}
        found = ((label, self.by_id.get(label) or by_spelling.get(canonical(label))) for label in labels)
        return type(self)({label: name for label, name in found if name})

    def ids(self, name: str) -> list[str]:
        """Return the ids that have this name, or failing that, have it in another case."""
        alike = self._by_folded_name.get(_folded(name), [])
        return [label for label in alike if canonical(self.by_id[label]) == canonical(name)] or alike

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for label, name in self.by_id.items():
            ids[_folded(name)].append(label)
        return dict(ids)


def _folded(name: str) -> str:
    return canonical(name).casefold()
