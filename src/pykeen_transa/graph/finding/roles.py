"""The column names that mean head, relation and tail."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, TypeVar

#: Names for the head and for the tail that go together, with a rank. The lower rank wins, since "source" beside
#: "subject" says where a fact comes from.
_PAIRS = (
    (0, "head", "tail"),
    (0, "subj|subject|sub", "obj|object"),
    (1, "source|src", "target|tgt|dst|dest|destination"),
    (1, "from", "to"),
    (1, "start", "end"),
    (1, "e1|entity1|node1|entitya|nodea", "e2|entity2|node2|entityb|nodeb"),
    (2, "h", "t"),
    (2, "s", "o"),
)
#: From the surest name for a relation to the least sure.
_RELATIONS = (
    "relation|relationship|rel|predicate|pred|metaedge",
    "property|edge|link|interaction|r|p",
    "type",
    "label",
)
_ENTITY_ENDINGS = ("", "id", "entity", "node", "nodeid", "uri", "iri", "curie", "name", "label", "type")
_RELATION_ENDINGS = ("", "type", "name", "label", "uri", "iri", "id", "entity")
#: A name that both ends may have. pandas calls the second one "entity.1".
_EITHER_END = re.compile("(entity|node|concept)(id|name)?")

_Choice = TypeVar("_Choice")


class Roles(NamedTuple):
    """The position of each column, or None."""

    head: int | None
    relation: int | None
    tail: int | None

    @property
    def found(self) -> list[int]:
        return [position for position in self if position is not None]


class _Match(NamedTuple):
    position: int
    stem: int
    ending: int


def plain(name: str) -> str:
    """Drop a name's case and punctuation, and a type such as those of `head_id:token` and `:START_ID(Drug)`."""
    untyped = re.sub(r"(?<=\w)(:(token|string|str|int|long|float)|\(\w*\))$", "", name.casefold())
    return re.sub(r"[\W_]", "", untyped)


def find_roles(names: Sequence[str]) -> Roles:
    """Return the columns that the names single out."""
    words = list(map(plain, names))
    relations = _matches(words, _RELATIONS, _RELATION_ENDINGS)
    # An "edge_id" numbers the rows, so any other name is better.
    relation = _best([((words[m.position] == "edgeid", m.stem, m.ending), m.position) for m in relations])
    heads = _matches(words, [head for _, head, _ in _PAIRS], _ENTITY_ENDINGS)
    tails = _matches(words, [tail for _, _, tail in _PAIRS], _ENTITY_ENDINGS)
    if ends := _best([(_pair_rank(h, t), (h.position, t.position)) for h, t in product(heads, tails)]):
        return Roles(ends[0], relation, ends[1])
    either = [i for i, name in enumerate(names) if _EITHER_END.fullmatch(plain(name.removesuffix(".1")))]
    if len(either) == 2 and all(match.position in either for match in heads + tails):
        return Roles(either[0], relation, either[1])
    head, tail = (matches[0].position if len(matches) == 1 else None for matches in (heads, tails))
    return Roles(head, relation, tail)


def names_a_relation(name: str, surely: bool = False) -> bool:
    return bool(_matches([plain(name)], _RELATIONS[:1] if surely else _RELATIONS, _RELATION_ENDINGS))


def is_terse(name: str) -> bool:
    """Say whether a name, such as "s" or "node1", could as well be a label of a made-up graph."""
    return bool(re.fullmatch(r".|\D+\d", plain(name)))


def _matches(words: Sequence[str], stems: Sequence[str], endings: Sequence[str]) -> list[_Match]:
    matches = []
    for (position, word), (rank, stem) in product(enumerate(words), enumerate(stems)):
        if match := re.fullmatch(f"(?:{stem})({'|'.join(endings)})", word):
            matches.append(_Match(position, rank, endings.index(match[1])))
    return matches


def _pair_rank(head: _Match, tail: _Match) -> tuple[int, ...]:
    """Both ends should be of one kind: not the head's name beside the tail's id."""
    are_types = _ENTITY_ENDINGS[max(head.ending, tail.ending)] == "type"
    rank = _PAIRS[head.stem][0] + _PAIRS[tail.stem][0]
    return are_types, head.stem != tail.stem, rank, head.ending != tail.ending, head.ending + tail.ending


def _best(ranked: Sequence[tuple[tuple[int, ...], _Choice]]) -> _Choice | None:
    """Return the choice of the lowest rank, unless two share it."""
    lowest = min((rank for rank, _ in ranked), default=None)
    best = [choice for rank, choice in ranked if rank == lowest]
    return best[0] if len(best) == 1 else None
