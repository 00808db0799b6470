"""Tells from the labels themselves which column holds the relations."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from ..labels import UNKNOWN, Labels
from .sheet import Sheet

#: From this many rows on, it says something that a column has few labels.
_FEW_ROWS, _SOME_ROWS = 8, 20
_STEM = re.compile(r".*[/:#]|\D*(?=\d+$)")


def likelier_order(sheet: Sheet, positions: list[int], trusted: bool = False) -> list[int] | None:
    """Return the three columns as head, relation and tail, if the "relations" in the given order look like entities.

    :param trusted: Whether a header gave the order, which only plain evidence should overrule.
    """
    first, middle, last = positions
    occurs = {position: sheet.occurs(position) for position in positions}
    count = {position: int(occurs[position].sum()) for position in positions}

    def shared(one: int, other: int) -> int:
        return int((occurs[one] & occurs[other]).sum())

    def likeness(one: int, other: int) -> float:
        return shared(one, other) / max(1, count[one] + count[other] - shared(one, other))

    # Where entities and relations are both numbered from 0, a shared label means little.
    numbered = all(map(sheet.is_numeric, (middle, first, last)))
    stems = {position: _stems(sheet, position) for position in positions}
    for suspect, end, order in ((last, first, [first, last, middle]), (first, last, [middle, first, last])):
        has_fewer = count[suspect] < count[middle]
        # Heads and tails come from one set of entities.
        overlap = likeness(middle, end)
        if overlap > 2 * likeness(first, last):
            if trusted:
                enough = overlap >= 0.5 and not numbered and len(sheet) >= _FEW_ROWS
            elif numbered:
                enough = overlap >= (0.5 if has_fewer else 0.8)
            else:
                enough = has_fewer or overlap >= 0.4 or shared(middle, end) >= max(3, count[middle] / 4)
            if enough:
                return order
        # A small sample of a large graph repeats no entity, but its ids are alike, as Q5 and Q42 are beside P31.
        are_alike = stems[middle].isin(stems[end].dropna()).mean() > 0.5
        stands_out = not stems[suspect].isin(stems[middle].dropna()).any()
        if not trusted and has_fewer and are_alike and stands_out:
            return order
        # In a graph of drugs and diseases they are neither, but there are far fewer relations than entities.
        ends_differ = likeness(first, last) < 0.5 if numbered else 10 * shared(first, last) < count[suspect]
        is_few = 1.5 * count[suspect] <= count[middle] and 3 * count[suspect] <= len(sheet) >= _FEW_ROWS
        is_fewest = count[suspect] <= count[end]
        if not trusted and ends_differ and is_few and is_fewest and (suspect == last or _leads(sheet, positions)):
            return order
    return None


def _stems(sheet: Sheet, position: int) -> pd.Series:
    """Return what a column's first labels have before their number or their local name, or None if they have none."""
    labels = pd.Series(sheet.labels.take(np.unique(sheet.column(position)[:200])).to_pylist(), dtype=object)
    return labels.map(lambda label: (match := _STEM.match(label)) and match[0])


def _leads(sheet: Sheet, positions: list[int]) -> bool:
    """Tell relations that come first from a few heads with many properties: a tail tends to keep to one relation."""
    first, middle, last = (sheet.column(position).astype(np.int64) for position in positions)
    with_first, with_middle = (len(np.unique(column * len(sheet.labels) + last)) for column in (first, middle))
    return with_first < with_middle or (with_first == with_middle and len(sheet) >= _SOME_ROWS)


def order_by_model(sheet: Sheet, positions: list[int], model: Labels) -> list[int] | None:
    """Return the columns whose labels a model knows as head, relation and tail, if one choice stands out."""
    as_entity = {position: _known_share(sheet, position, model, "head") for position in positions}
    as_relation = {position: _known_share(sheet, position, model, "relation") for position in positions}
    fits = {
        (head, relation, tail): (as_entity[head] + as_relation[relation] + as_entity[tail]) / 3
        for head, tail in combinations([position for position in positions if as_entity[position] >= 0.5], 2)
        for relation in positions
        if relation not in (head, tail) and as_relation[relation] >= 0.5
    }
    if len(positions) == 3:
        head, relation, tail = positions
        if len(sheet) < _FEW_ROWS and all(map(sheet.is_numeric, positions)):
            return None
        # The usual order wins unless another is clearly better.
        fits[head, relation, tail] = (as_entity[head] + as_relation[relation] + as_entity[tail]) / 3 + 0.1
    best = [order for order, fit in fits.items() if fit == max(fits.values())]
    return list(best[0]) if len(best) == 1 else None


def _known_share(sheet: Sheet, position: int, model: Labels, role: str) -> float:
    """Judge by the first labels that a column has, leaving out the blanks of queries."""
    labels = [label for label in sheet.values(position)[:1000].to_pylist() if label != "?"]
    return float(np.mean(model.ids(role, labels) != UNKNOWN)) if labels else 0.5
