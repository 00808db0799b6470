"""Readable names for a graph's labels, and the search through them."""

import difflib
import heapq
import re
import unicodedata
from collections.abc import Mapping, Sequence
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


class NameSearch:
    """Finds labels by a part of them or of their names. Case, accents and the order of the words do not matter."""

    def __init__(self, labels: Sequence[str], names: Names) -> None:
        self._labels, self._names = labels, list(map(names.name, labels))
        self._texts = [_folded(f"{name}\n{label}") for name, label in zip(self._names, labels, strict=True)]

    def find(self, text: str, most: int) -> list[int]:
        """Return the positions of those that have all words of the text, the closest match first."""
        if not (words := _folded(text).split()):
            return []
        found: Sequence[int] = range(len(self._texts))
        for word in words:
            found = [position for position in found if word in self._texts[position]]
        phrase = " ".join(words)
        word_start = re.compile(rf"(?<![^\W_]){re.escape(words[0])}")

        def distance(position: int) -> tuple[bool, bool, bool, int]:
            own = self._texts[position]
            return phrase not in own.split("\n"), not own.startswith(phrase), not word_start.search(own), len(own)

        return heapq.nsmallest(most, found, key=distance)

    def suggest(self, text: str) -> list[str]:
        """Return up to three names or labels that a text may stand for: as a part of them, or else misspelt."""
        if found := self.find(text, 20):
            # Several ids may share a name.
            spellings = ((self._labels if text in self._labels[own] else self._names)[own] for own in found)
            return list(dict.fromkeys(spellings))[:3]
        by_spelling = {known.casefold(): known for known in [*self._names, *self._labels]}
        return [by_spelling[match] for match in difflib.get_close_matches(text.casefold(), by_spelling, cutoff=0.5)]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
