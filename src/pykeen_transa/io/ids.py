"""Turns the cells of heads, relations and tails into labels, by their types and their spellings.

An id that several types share is labelled `type:id`, and any other stays as it is.
"""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .labels import NOTHING, Known, canonical, shape
from .roles import TYPE, find, find_roles, stem
from .table import TEXT, Request, Table, matches
from .writing import unguarded

logger = logging.getLogger(__name__)

MAX_LABEL = 131_072
#: What a spreadsheet writes where a formula has failed, and what it makes of labels such as 007, 1e3 and SEPT2.
_ERRORS = ("#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!")
_MANGLED = r"[\d.,/:E+-]+|\d+[-. ]+\w{3}|\w{3}[- ]\d\d"
#: What tells two columns of one kind apart: user1 and user2, or from_user and to_user.
_SIDE = "^(from|to|source|target|src|dst|head|tail|start|end)|(from|to|[0-9]|[ab])$"


def type_columns(table: Table, ends: list[int | None], request: Request) -> list[int | None]:
    """Return the columns with the types of the heads and of the tails, such as `head_type` or `type1`."""
    types, option = _columns_beside(table, ends, TYPE[0]), request.layout.get("types")
    if types != [None, None] or not isinstance(option, bool | None):
        return types
    labels = _columns_beside(table, ends, "labels?")
    names = _columns_beside(table, ends, "name") if None in labels else labels
    if None in names:
        return types
    sample = table.cells.iloc[:: len(table) // 20_000 + 1]
    pairs = (sample[[end, name]].to_numpy().tolist() for end, name in zip(ends, names, strict=True))
    heads, tails = ({own_id: name for own_id, name in own if name} for own in pairs)
    if names is labels and _are_types(heads, tails, request.known):
        return labels
    if option is not False and not request.asks and not request.known.end_types:
        _refuse_two_names(heads, tails, [stem(table.name(end)) for end in ends])
    return types


def _are_types(heads: dict[str, str], tails: dict[str, str], known: Known) -> bool:
    """A `source_label` holds types in Neo4j's exports and names elsewhere. Types are few, and a model knows its own."""
    words = {word for word in (*heads.values(), *tails.values()) if not word.isdecimal()}
    if known is not NOTHING:
        return not words.isdisjoint(known.types.values())
    return 0 < len(words) ** 2 <= len(heads.items() | tails.items())


def _refuse_two_names(heads: dict[str, str], tails: dict[str, str], apart: list[str]) -> None:
    """Refuse numbers that mostly have one name as a head and another as a tail. A few may be slips."""
    shared = [own_id for own_id in heads if own_id in tails and own_id.isdecimal()]
    clashes = [own_id for own_id in shared if canonical(heads[own_id]) != canonical(tails[own_id])]
    if 2 * len(clashes) > len(shared):
        first = clashes[0]
        raise ValueError(
            f"its id {first} is {heads[first]!r} as a head, but {tails[first]!r} as a tail. Set `types={apart}` if "
            "they number different things, or `types=False` if not. A column of types needs 'type' in its name"
        )


def _columns_beside(table: Table, ends: list[int | None], word: str) -> list[int | None]:
    """Return the column for each end whose name joins the end's name, or its side, to this word."""
    names = ["" if position in ends else name for position, name in enumerate(table.names)]
    return [
        find(names, [own + word, f"{word}({own}|{side})"]) if (own := re.escape(stem(table.name(end)))) else None
        for end, side in zip(ends, ("1|a", "2|b"), strict=True)
    ]


def _kind(name: str) -> str:
    """Return what the names of columns of one kind share. It is "" for those such as `head`, which tell no kind."""
    is_usual = find_roles([name])[::2] != [None, None] or stem(name) in ("entity", "node")
    return "" if is_usual else stem(re.sub(_SIDE, "", stem(name)))


def settle_numbered(parts: list[tuple[pd.DataFrame, dict[str, str]]], request: Request) -> None:
    """Refuse a column of numbers that shares an id with one of another name or type, in any of the tables.

    Under `types=True`, its name becomes its type instead.

    :param parts: Each table's edges, and the names of its ends that are numbers without a type.
    """
    split, kinds, columns = request.layout.get("types"), dict[str, str](), defaultdict(list)
    if split is False or request.known.end_types:
        return
    for cells, numbered in parts:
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


def undo_spreadsheet(table: Table, position: int, known: Known) -> None:
    """Blank the cells of failed formulas, and take off the apostrophe that our own CSV puts before a formula's sign."""
    column = table[position]
    is_ours = {"head", "tail"} <= set(table.names) and (table.delimiter or known is not NOTHING)
    odd = [cell for cell in column[column.str.startswith(("#", "'"))].unique() if not known.has(cell)]
    changes = {cell: unguarded(cell) for cell in odd if is_ours and unguarded(cell) != cell}
    if changes := changes | {cell: "" for cell in odd if cell in _ERRORS}:
        table.cells[position] = column.map(changes).astype(TEXT).fillna(column)


def as_categories(cells: pd.Series, role: str, request: Request, is_review: bool) -> pd.Categorical:
    """Number the labels in their sorted order, and merge the spellings that stand for one."""
    codes, distinct = pd.factorize(cells.astype(TEXT))
    labels = pa.array(distinct.array, pa.large_string())
    if (pc.max(pc.utf8_length(labels)).as_py() or 0) > MAX_LABEL:
        raise ValueError(f"it has a label longer than the limit of {MAX_LABEL:,} characters")
    # An accent's spelling changes only if the same label also comes in another one.
    accented = labels.filter(pc.invert(pc.string_is_ascii(labels))).to_pylist()
    spellings = Counter(map(canonical, accented))
    changes = {label: canonical(label) for label in accented if spellings[canonical(label)] > 1}
    if (known := request.known) is not NOTHING:
        own = known.relations if role == "relation" else known.entities
        new = distinct[own.get_indexer(distinct.astype(object)) < 0].tolist()
        changes = {label: known.label(changes.get(label, label)) for label in new}
        changes = _in_update(changes, role, known, is_review) if request.update and changes else changes
    if changes:
        respelt = pd.Series([changes.get(label, label) for label in distinct.tolist()], dtype=TEXT)
        merged, distinct = pd.factorize(respelt)
        codes, labels = merged[codes], pa.array(distinct.array, pa.large_string())
    order = pc.sort_indices(labels).to_numpy()  # Far quicker than Python's sort.
    kind = pd.CategoricalDtype(pd.Index(labels.take(order).to_numpy(zero_copy_only=False), dtype=object))
    return pd.Categorical.from_codes(np.argsort(order).astype(np.int32)[codes], dtype=kind, validate=False)


def _in_update(cells: dict[str, str], role: str, known: Known, is_review: bool) -> dict[str, str]:
    """A cell is the model's entity of that name, unless it differs from one of the model's ids only in its digits."""
    ids = (known.relations if role == "relation" else known.entities).tolist()
    shapes, labels, by_name = set(map(shape, ids)), {}, []
    unpadded = {label.lstrip("0"): [label] for label in ids if label.isdecimal()} if is_review else {}
    for cell, text in cells.items():
        meanings = known.meanings(text, role)
        if meanings and canonical(meanings[0]) != canonical(text):
            meanings = [] if shape(text) in shapes else meanings
            by_name += [f"{text!r} for {meanings[0]!r}"] if meanings else []
        if len(meanings) > 1:
            raise ValueError(f"{text!r} is the name of {len(meanings)} ids: {meanings[:20]}. Give one of them")
        # A sheet of our own answers has no new ids, so one that looks like a number or a date was changed.
        if is_review and not (meanings := meanings or unpadded.get(text, [])) and re.fullmatch(_MANGLED, text):
            raise ValueError(f"a spreadsheet seems to have changed a label into {text!r}. Mend it, or review as xlsx")
        labels[cell] = meanings[0] if meanings else text
    if by_name:
        logger.warning("Took %d label(s) as names that the model has, such as %s.", len(by_name), by_name[0])
    return labels


def point_out_lookalikes(labels: Iterable[str], what: str, source: str) -> None:
    """Warn of the first two labels that differ only in their case or by a full stop, as a slip of the hand makes."""
    spellings: dict[str, str] = {}
    for label in sorted(set(labels)):
        first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().removesuffix("."), label)
        if first != label:
            logger.warning("%s: %r and %r count as two %s.", source, first, label, what)
            return
