"""The usual names of columns, each as patterns from the surest to the least sure."""

import re
from collections.abc import Iterable, Sequence
from itertools import product

ROLES = ("head", "relation", "tail")
#: The position of each, or None.
type Roles = list[int | None]
#: Names for the head and the tail that go together. "source" beside "subject" says where a fact comes from.
_PAIRS = (
    ("head", "tail"),
    ("subj|subject|sub", "obj|object"),
    ("source|src", "target|tgt|dst|dest|destination"),
    ("from", "to"),
    ("start", "end"),
    ("e1|entity1|node1|entitya|nodea", "e2|entity2|node2|entityb|nodeb"),
    ("h", "t"),
    ("s", "o"),
)
ENDINGS = ("", "id", "entity", "node", "nodeid", "uri", "iri", "curie", "name", "label")
#: An "edge_id" numbers the rows.
_RELATIONS = ("relation|relationship|rel|predicate|pred|metaedge", "property|edge(?!id)|link|interaction|r|p")
_RELATION_ENDINGS = ("", "type", "name", "label", "uri", "iri", "id", "entity")
RELATION = [f"({stem}){ending}" for stem, ending in product([*_RELATIONS, "type", "label"], _RELATION_ENDINGS)]
SURE_RELATION = RELATION[: len(_RELATION_ENDINGS)]
ID = ("(node|entity|relation)?(id|identifier|curie|uri|iri)", "node|entity|relation|key|code|qid|index", ".+id")
NAME = ("(node|entity|relation|display|preferred)?name|preflabel", "(node|entity)?label|title|symbol", ".+name")
TYPE = ("(node|entity)?(type|kind|category|class)",)
_DESCRIPTION = ("(node|entity)?(description|definition|comment|gloss|abstract|summary|text)|desc|def",)
ATTRIBUTES = {"name": NAME, "description": _DESCRIPTION, "type": TYPE}


def plain(name: str) -> str:
    """Drop a name's case and punctuation, and a type such as those of `head_id:token` and `:START_ID(Drug)`."""
    untyped = re.sub(r"(?<=\w)(:(token|string|str|int|long|float|id)|\(\w*\))$", "", name.casefold())
    return re.sub(r"[\W_]", "", untyped)


def stem(name: str) -> str:
    """Return what a column holds: "user" for `user_id`."""
    return re.sub(f"(?<=.)({'|'.join(ENDINGS[1:])}|index)$", "", plain(name))


def find(names: Sequence[str], patterns: Iterable[str]) -> int | None:
    """Return the position of the name that fits the surest pattern, unless several fit that."""
    words = list(map(plain, names))
    for pattern in patterns:
        if fitting := [position for position, word in enumerate(words) if re.fullmatch(pattern, word)]:
            return fitting[0] if len(fitting) == 1 else None
    return None


def find_roles(names: Sequence[str]) -> Roles:
    """Return the positions of head, relation and tail, as far as the names single them out."""
    relation = find(names, RELATION)
    pairs = [(f"({head}){ending}", f"({tail}){ending}") for (head, tail), ending in product(_PAIRS, ENDINGS)]
    head, tail = (find(names, patterns) for patterns in zip(*pairs, strict=True))
    for patterns in pairs if None not in (head, tail) else ():
        if None not in (ends := [find(names, [pattern]) for pattern in patterns]):
            return [ends[0], relation, ends[1]]
    # Both ends may have one name. pandas calls the second "entity.1".
    twins = [i for i, name in enumerate(names) if re.fullmatch("entity|node|concept", stem(name.removesuffix(".1")))]
    return [twins[0], relation, twins[1]] if len(twins) == 2 and tail is None else [head, relation, tail]
