"""Ids of different kinds. An id that several types share is labelled `type:id`, and any other stays as it is."""

import re
from collections import defaultdict
from itertools import product

import pandas as pd

from .labels import Known
from .roles import TYPE, find, find_roles, stem
from .table import TEXT, Request, Table, matches

#: What tells two columns of one kind apart: user1 and user2, or from_user and to_user.
_SIDE = "^(from|to|source|target|src|dst|head|tail|start|end)|(from|to|[0-9]|[ab])$"


def type_column(table: Table, position: int | None, side: int) -> int | None:
    """Return the column with the types of this one's ids, such as `head_type` or `type1` for `head_id`."""
    own = re.escape(stem(table.name(position)))
    return find(table.names, [own + TYPE[0], f"{TYPE[0]}({own}|{side + 1}|{'ab'[side]})"]) if own else None


def _kind(name: str) -> str:
    """Return what the names of columns of one kind share. It is "" for those such as `head`, which tell no kind."""
    is_usual = find_roles([name])[::2] != [None, None] or stem(name) in ("entity", "node")
    return "" if is_usual else stem(re.sub(_SIDE, "", stem(name)))


def settle_kinds(parts: list[tuple[pd.DataFrame, dict[str, str]]], request: Request) -> None:
    """Refuse a column of numbers that shares an id with one of another name or type, in any of the tables.

    Under `types=True`, its name becomes its type instead.

    :param parts: Each table's edges, and the names of its ends that are numbers without a type.
    """
    split, kinds, columns = request.layout.get("types"), dict[str, str](), defaultdict(list)
    for cells, numbered in parts if split is not False and not request.known.end_types else ():
        for end, name in numbered.items():
            kind = kinds.setdefault(_kind(name), stem(name))
            columns[kind].append(cells[end])
            if split:
                cells[f"{end}_type"] = pd.Series(kind, cells.index, TEXT)
    if split or request.asks or not kinds:
        return
    for (cells, _), end in product(parts, ("head", "tail")):
        for kind, column in cells.groupby(f"{end}_type")[end] if f"{end}_type" in cells else ():
            columns[kind or next(iter(kinds.values()))].append(column)
    ids = {kind: set(pd.concat(own).unique()) for kind, own in columns.items() if len(columns) > 1}
    for one, other in product(kinds.values(), ids):
        if one != other and (shared := ids[one] & ids[other]):
            apart = [one, other] if len(parts) == 1 and len(kinds) == 2 else True
            raise ValueError(
                f"its columns for {one!r} and {other!r} both have the id {min(shared)}. "
                f"Set `types={apart}` if they number different things, or `types=False` if both are of one kind"
            )


def label_ids(ids: list[str], kinds: list[str], known: Known, split: bool | None = None) -> list[str]:
    """Return the label for each distinct pair of an id and its type, which is "" if nothing says it.

    :param split: Whether an id with several types is several things. By default a number is, and a word is refused.
    """
    types = {own_id: set(known.types_by_id.get(own_id, ())) for own_id in ids}
    for own_id, kind in zip(ids, kinds, strict=True):
        types[own_id] |= {kind} - {""}
    labels = []
    for own_id, kind in zip(ids, kinds, strict=True):
        is_the_models = own_id in known.entities and kind in ("", known.types.get(own_id, kind))
        is_shared = len(types[own_id]) > 1 and split is not False and own_id not in ("", "?")
        if f"{kind}:{own_id}" not in known.entities and (is_the_models or not is_shared):
            labels.append(own_id)
        elif kind and (split or own_id.isdecimal() or f"{kind}:{own_id}" in known.entities):
            labels.append(f"{kind}:{own_id}")
        else:
            remedy = "Set `types=True` if each type has ids of its own, or `types=False` if it is one entity"
            remedy = remedy if kind else "Say which is meant, by a column of types, by `types`, or as type:id"
            raise ValueError(f"the id {own_id!r} has the types {sorted(types[own_id])}. {remedy}")
    return labels


def label_ends(edges: pd.DataFrame, request: Request) -> tuple[dict[str, str], dict[str, tuple[str, str]]]:
    """Give the edges' heads and tails their labels. Return the entities' types, and those of each relation's ends."""
    known = request.known
    for side, end in enumerate(("head", "tail")):
        # The relation gives a type only to an id that needs one. A question may well have a label of another type.
        needs_type = edges[end].isin(known.shared_ids).to_numpy(bool)
        if request.update or known.shared_ids:
            is_new = known.entities.get_indexer(edges[end].astype(object)) < 0
            needs_type = needs_type | is_new | matches(edges[end], r"^\d+$")
        usual = edges["relation"].map({relation: ends[side] for relation, ends in known.end_types.items()})
        usual = usual.astype(TEXT).where(needs_type).fillna("")
        given = edges.get(f"{end}_type", usual).fillna("")
        edges[f"{end}_type"] = given.where(given != "", usual)
        if "reviewed" in edges:  # Answers have the model's own labels, whatever type is usual in their place.
            is_label = edges["reviewed"].eq(True) & edges[end].isin(known.entities)
            edges[f"{end}_type"] = edges[f"{end}_type"].mask(is_label, "")
    ends = pd.concat([edges[[end, f"{end}_type"]].set_axis(["id", "type"], axis=1) for end in ("head", "tail")])
    pairs, split = ends.drop_duplicates(), request.layout.get("types")
    labels = label_ids(pairs["id"].tolist(), pairs["type"].tolist(), known, split if split is None else bool(split))
    labelled = pd.array(labels, TEXT).take(ends.groupby(["id", "type"], sort=False).ngroup().to_numpy())
    edges["head"], edges["tail"] = labelled[: len(edges)], labelled[len(edges) :]
    types = pairs.assign(id=labels).query("type != ''").drop_duplicates("id", keep=False)
    signatures = edges[["relation", "head_type", "tail_type"]].drop_duplicates().drop_duplicates("relation", keep=False)
    # Beside a model's relation, an end without a type is only one that needed none.
    end_types = {
        relation: (head, tail)
        for relation, head, tail in signatures.to_numpy().tolist()
        if (head and tail) or ((head or tail) and not known.meanings(relation, "relation"))
    }
    return dict(types.to_numpy().tolist()), end_types
