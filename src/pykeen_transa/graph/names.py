"""Readable names for a graph's labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..io.labels import shorten


@dataclass(frozen=True)
class Names:
    """How people are shown the labels of the entities, or of the relations. It is false if all stay as they are."""

    by_id: Mapping[str, str]
    prefixes: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.by_id or self.prefixes)

    def name(self, label: str) -> str:
        """Return a label's name. One without a name goes by its prefix, as `ex:Alice`, or else by itself."""
        return self.by_id.get(label) or shorten(label, self.prefixes)
