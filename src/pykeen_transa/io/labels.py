"""What is known of labels besides their triples, and the ways in which a label may be written."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

#: What `str.strip` takes away, and the byte order mark.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff"


@dataclass(frozen=True, kw_only=True)
class Annotations:
    """Each mapping has only the labels of which something is said."""

    names: Mapping[str, str] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    relation_names: Mapping[str, str] = field(default_factory=dict)
    #: The type of a relation's heads and that of its tails, if it has only one of each.
    end_types: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    #: RDF's prefixes, such as "ex" for "http://example.org/".
    prefixes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Known(Annotations):
    """A trained model's labels, which settle what a small file means."""

    entities: pd.Index
    relations: pd.Index

    def has(self, label: str) -> bool:
        """Say whether an entity or a relation has just this label."""
        return label in self.entities or label in self.relations

    def label(self, text: str) -> str:
        """Return the label that `ex:Alice`, `<IRI>` or `book:7` stands for. Any other text stays as it is."""
        if self.has(text):
            return text
        kind, _, own_id = text.partition(":")
        if self.types.get(own_id) == kind:
            return own_id
        return text[1:-1] if text == f"<{text[1:-1]}>" and self.has(text[1:-1]) else expand(text, self.prefixes)

    def meanings(self, text: str, role: str) -> list[str]:
        """Return the labels that a head, a relation or a tail may mean: by their spelling, or else by their name."""
        own = self.relations if role == "relation" else self.entities
        for label in map(self.label, (text, text.strip(PADDING))):
            if label in own:
                return [label]
        lookup, text = self._relation_lookup if role == "relation" else self._entity_lookup, canonical(text)
        ways = [("label", text), ("name", text), ("any case", text.casefold())]
        return next((lookup[way] for way in ways if way in lookup), [])

    def recognizes(self, text: str) -> bool:
        return self.has(text) or bool(self.meanings(text, "head") or self.meanings(text, "relation"))

    @cached_property
    def types_by_id(self) -> dict[str, set[str]]:
        """The types that have each id, which is the label without a `type:` in front."""
        types = defaultdict(set)
        for label, kind in self.types.items():
            types[label.removeprefix(f"{kind}:")].add(kind)
        return dict(types)

    @cached_property
    def shared_ids(self) -> set[str]:
        return {own_id for own_id, types in self.types_by_id.items() if len(types) > 1}

    @cached_property
    def _entity_lookup(self) -> dict[tuple[str, str], list[str]]:
        return _lookup(self.entities, self.names, self.types)

    @cached_property
    def _relation_lookup(self) -> dict[tuple[str, str], list[str]]:
        return _lookup(self.relations, self.relation_names, {})


def _lookup(labels: pd.Index, names: Mapping[str, str], types: Mapping[str, str]) -> dict[tuple[str, str], list[str]]:
    lookup = defaultdict(list)
    for label in labels.tolist():
        if not (label.isascii() and label.isprintable() and label == label.strip()):
            lookup["label", canonical(label)].append(label)
    for label, kind in types.items():
        if label.startswith(f"{kind}:"):
            lookup["label", label.removeprefix(f"{kind}:")].append(label)
    for label, name in names.items():
        lookup["name", canonical(name)].append(label)
        lookup["any case", canonical(name).casefold()].append(label)
    return lookup


NOTHING = Known(pd.Index([], dtype=object), pd.Index([], dtype=object))


def canonical(label: str) -> str:
    """Return the spelling that all share: without padding, with one kind of line break, and with accents composed."""
    return unicodedata.normalize("NFC", label.strip(PADDING).replace("\r\n", "\n").replace("\r", "\n"))


def shape(label: str) -> str:
    """Return what a label shares with those that differ only in their digits, as ids of one kind do."""
    return re.sub(r"\d+", "0", label)


def expand(label: str, prefixes: Mapping[str, str]) -> str:
    """Turn `ex:Alice` into its full IRI. Any other label stays as it is."""
    prefix, colon, rest = label.partition(":")
    return prefixes[prefix] + rest if colon and prefix in prefixes and not rest.startswith("//") else label


def shorten(label: str, prefixes: Mapping[str, str]) -> str:
    """Write an IRI with the prefix that covers most of it."""
    best = max((name for name in prefixes if label.startswith(prefixes[name])), key=prefixes.__getitem__, default=None)
    return label if best is None else f"{best}:{label.removeprefix(prefixes[best])}"
