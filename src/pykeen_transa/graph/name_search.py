"""Finding entities or relations by a part of their name or label."""

import difflib
import heapq
import re
import unicodedata
from collections.abc import Sequence


class NameSearch:
    """Case and accents do not matter, and neither does the order of the words."""

    def __init__(self, labels: Sequence[str], names: Sequence[str]) -> None:
        self._labels, self._names = labels, names
        self._texts = [_folded(f"{name}\n{label}") for name, label in zip(names, labels, strict=True)]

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
    return (
        text.lower()
        if text.isascii()
        else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    )
