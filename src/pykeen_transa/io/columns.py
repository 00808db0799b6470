"""Chooses the columns of head, relation and tail, and refuses a choice that the data contradict."""

import re

import numpy as np

from .labels import NOTHING
from .roles import RELATION, ROLES, SURE_RELATION, Roles, find, find_roles, plain
from .rows import is_direction, is_flag, refuse_unnamed_truth, where_also
from .table import NESTED, NUMERIC, Request, Table

_EDGE_LIST = "`relation_name='linked_to'`, or another name for its relation"
#: A bracket that the label does not close, and one that it did not open.
_OPENS = r"^[^()]*\([^()]*(\([^()]*\)[^()]*)*$|^\[[^\]]*$|^\{[^}]*$|^<[^>]*$"
_CLOSES = r"^[^()]*(\([^()]*\)[^()]*)*\)[ .,;]*$|^[^\[]*\][ .,;]*$|^[^{]*\}[ .,;]*$|^[^<]*>[ .,;]*$"
_NEARLY_ALL, _FEW_ROWS, _SAMPLE = 0.8, 8, 5000


def choose(table: Table, truth: int | None, request: Request) -> Roles:
    """Return the positions of head, relation and tail. An edge list or queries may lack one."""
    width = max(_width(table), 0 if truth is None else truth + 1)
    roles = _find_columns(table, [position for position in range(width) if position != truth], request)
    chosen = [position for position in roles if position is not None]
    if truth in chosen:
        raise ValueError("`truth_column` cannot be one of `columns`")
    _check_long_rows(table, max(width, max(chosen) + 1), chosen, request)
    _check_wrapping(table, min(chosen), max(chosen), request)
    return roles


def _width(table: Table) -> int:
    """Return how many columns the table has. A few rows may have more cells."""
    width = int(np.flatnonzero(table.filled()[:: len(table) // 1000 + 1].mean(axis=0) > 0.5).max(initial=0)) + 1
    if table.names and width == len(table.names) + 1 and _counts_up(table):
        table.names = ["", *table.names]  # R writes row numbers, but no name above them.
    return table.cells.shape[1] if table.in_memory else len(table.names) or width


def _find_columns(table: Table, free: list[int], request: Request) -> Roles:
    """Choose among the `free` columns by the option, else by their names, else by their places."""
    is_edge_list = bool(request.layout.get("relation_name"))
    if (columns := request.layout.get("columns")) is not None:
        given = list(map(table.locate, columns))
        if len(set(given) - {None}) < len(given):
            raise ValueError(f"it does not have each of the columns {list(columns)} just once")
        return [given[0], None, given[1]] if is_edge_list else given
    used = [position for position in free if (table[position] != "").any() and not _is_index(table, position, free)]
    roles = _by_name(table, free if request.queries else used, is_edge_list)
    missing = [index for index in ((0, 2) if is_edge_list else (0, 1, 2)) if roles[index] is None]
    rest = [position for position in used if position not in roles and not is_direction(table, position)]
    # Queries may lack the column that they ask for.
    is_ours = all(table.name(position) in ROLES for position in roles if position is not None)
    is_elsewhere = (_known_share(table, position, ROLES[index], request) for position in rest for index in missing)
    if not missing or (len(missing) == 1 and request.queries and (is_ours or not any(is_elsewhere))):
        return roles
    rest = _narrow(table, rest, len(missing), request)
    if len(rest) < len(missing) and request.queries:
        rest = [position for position in [*free, *range(len(free), 3)] if position not in roles][: len(missing)]
    # The other columns fill in, in their order. A relation that no name points to must stand between its ends.
    if len(rest) == len(missing) and (missing != [1] or rest == used[1:2]):
        return _filled_in(roles, missing, rest)
    problem = f"it has {len(used)} column(s), and not just one with a usual name for the {ROLES[missing[0]]}"
    if len(used) > 2:
        problem += f". Set {_guess(table, roles, missing, rest) or '`columns` to those that you want'}"
    if missing == [1] or len(used) == 2:
        problem += f". If it is an edge list, set {_EDGE_LIST}"
    raise ValueError(problem)


def _by_name(table: Table, candidates: list[int], is_edge_list: bool) -> Roles:
    # Gephi's "Type" says whether a row is directed, and a "label" of 0 and 1 whether it is true.
    directions = [position for position in candidates if is_direction(table, position)]
    flags = [position for position in candidates if plain(table.name(position)) == "label" and is_flag(table, position)]
    usable = set(candidates) - {*directions, *flags}
    head, relation, tail = find_roles([name if i in usable else "" for i, name in enumerate(table.names)])
    if [head, relation, tail].count(None) == 2:  # One end by itself may be anything, such as a fact's source.
        head = tail = None
    if is_edge_list and head is not None and tail is not None and len(table.sample(relation)) > 1:
        remedy = f"Leave out `relation_name`, or add {table.advice(head, tail)} to give all rows that one"
        raise ValueError(f"it has relations of its own. {remedy}")
    if relation is None:  # For want of another, Gephi's column is the relation too.
        relation = next((position for position in directions if plain(table.name(position)) == "type"), None)
    return [head, None if is_edge_list else relation, tail]


def _guess(table: Table, roles: Roles, missing: list[int], rest: list[int]) -> str:
    """Spell the likely choices, which take the columns of words."""
    words = [i for i in rest if table.share(i, NUMERIC) < 1 and table.share(i, r"\w") and not is_flag(table, i)]
    if len(missing) == len(words) == 3:
        return table.advice(*_likelier_order(table, words) or words)
    guesses = [[word] for word in words[:4]] if len(missing) == 1 else [words] if len(words) == len(missing) else []
    return " or ".join(table.advice(*_filled_in(roles, missing, guess)) for guess in guesses)


def _filled_in(roles: Roles, missing: list[int], positions: list[int]) -> Roles:
    return [positions[missing.index(index)] if index in missing else role for index, role in enumerate(roles)]


def _narrow(table: Table, rest: list[int], wanted: int, request: Request) -> list[int]:
    """Leave out further columns of yes and no, and put the others in the order in which a model knows their labels."""
    if wanted > 1 and (len(rest) == wanted + 1 or request.known is not NOTHING):
        refuse_unnamed_truth(table, rest[wanted:], request)
    if request.layout.get("truth_column") is False:
        rest = rest[:wanted] + [position for position in rest[wanted:] if not is_flag(table, position)]
    if wanted < 3 or request.known is NOTHING:
        return rest
    relations = [position for position in rest if _known_share(table, position, "relation", request) >= 0.5]
    ends = [position for position in rest if position not in relations]
    ends = [end for end in ends if len(ends) == 2 or _known_share(table, end, "head", request) >= 0.5]
    # A number may be a relation's by chance.
    is_sure = (request.asks and len(table) >= 8) or any(table.share(position, NUMERIC) < 1 for position in relations)
    return [ends[0], relations[0], ends[1]] if is_sure and len(relations) == 1 and len(ends) == 2 else rest


def _is_index(table: Table, position: int, free: list[int]) -> bool:
    """Say whether a column is the row numbers that pandas writes."""
    if position or table.names:
        return position == 0 and table.name(0) in ("", "Unnamed: 0", "index")
    # Numbered heads count up too, but then the relations come next, and are fewer than what follows them.
    return len(free) == 4 and _counts_up(table) and len(table.sample(2)) <= len(table.sample(1))


def _counts_up(table: Table) -> bool:
    top = table[0].iloc[:1000].tolist()
    return any(top == list(map(str, range(start, start + len(top)))) for start in (0, 1))


def _check_long_rows(table: Table, width: int, chosen: list[int], request: Request) -> None:
    """Refuse a row with more cells than the table has columns, unless `columns` says to pass over them."""
    if table.cells.shape[1] <= width or not (long := table.filled()[:, width:].any(axis=1)).any():
        return
    problem = f"{table.place(long)} has more than {width} cells: {table.row(long.argmax())}"
    problem += ". Put a label that holds the delimiter in quotes"
    # A head that was cut in two pushes the relation into the next column.
    middle = chosen[len(chosen) // 2]
    is_own, is_next = (table[i][long].isin(table[middle][~long].unique()) for i in (middle, middle + 1))
    if table.names or table.has_prose or (table.delimiter not in (None, "\t") and (is_next & ~is_own).any()):
        raise ValueError(problem)
    if request.layout.get("columns") is None:
        raise ValueError(f"{problem}, or set {table.advice(*chosen)} if the further cells are no part of the triple")
    table.notes.append(f"passed over further cells in {long.sum():,} row(s), the first at {table.place(long)}")


def check_cells(table: Table, roles: Roles, request: Request) -> None:
    """Refuse an empty cell, unless these are queries, and a cell that is no label."""
    columns = {role: position for role, position in zip(ROLES, roles, strict=True) if position is not None}
    for role, position in columns.items():
        if not table.delimiter and (nested := table.equals(position, NESTED)).any():
            raise ValueError(f"{table.place(nested)} has a list or a record as its {role}, not one label")
    gaps = {role: empty for role, position in columns.items() if (empty := table.equals(position, "")).any()}
    if gaps and not request.queries:
        rows, first = np.any(list(gaps.values()), axis=0), min(gaps, key=lambda role: gaps[role].argmax())
        raise ValueError(
            f"{table.place(rows)} has no {first}: {table.row(rows.argmax())}. "
            f"Mend it, or set {where_also(request, *gaps)} to leave out the {rows.sum():,} row(s) with a gap"
        )


def _check_wrapping(table: Table, first: int, last: int, request: Request) -> None:
    """Refuse labels that still carry the brackets or the ending of the statement around them."""
    if any(request.known.has(table[position].iloc[0]) for position in (first, last)):
        return
    if min(table.share(first, _OPENS), table.share(last, _CLOSES)) >= _NEARLY_ALL:
        raise ValueError("its labels carry the brackets around each row. Remove the brackets")
    # A sentence ends in a full stop too, but has spaces before.
    is_ended = table.share(last, r'[;,]$|^[^ .]+\.$|[ >"]\.$') >= _NEARLY_ALL > table.share(first, "[.;,]$")
    if is_ended and request.layout.get("columns") is None and len(table.sample(last)) > 2:
        raise ValueError("its labels carry the mark that ends each row. Remove it, or to keep it, name the `columns`")


def check_roles(table: Table, roles: list[int], others: list[int], request: Request) -> None:
    """Refuse a relation column that holds something else, and ids that are 7 at one end and 7.0 at the other."""
    problem = _wrong_order(table, roles, request) or _weak_relation(table, roles, others)
    for floats, integers in (roles[::2], roles[::-2]):
        if not problem and table.share(floats, r"^\d+\.0$") == table.share(integers, r"^\d+$") == 1:
            problem = f"its column {table.describe(floats)} has ids such as 7.0. Save them as integers"
    if problem and is_direction(table, roles[1]):  # Among `columns`, it would no longer give the direction.
        raise ValueError(f"{problem}. {_as_edge_list(table, roles)}")
    if problem:
        raise ValueError(f"{problem}. If all is right as it is, set {table.advice(*roles)}")


def _wrong_order(table: Table, roles: list[int], request: Request) -> str | None:
    head, relation, tail = roles
    as_entity, as_relation = (_known_share(table, relation, role, request) for role in ("head", "relation"))
    if as_relation >= 0.5 and not as_entity:
        return None
    if table.share(relation, r"^-?\d*[.,]\d+$") > 0.5:
        return f"its column {table.describe(relation)} seems to hold weights. {_as_edge_list(table, roles)}"
    order = _likelier_order(table, roles, trusted=find_roles(table.names)[1] == relation)
    if not order and as_entity >= 0.5 and not as_relation and table.share(relation, NUMERIC) < 1:
        order = [relation, head, tail] if _known_share(table, tail, "head", request) else [head, tail, relation]
    if not order:
        return None
    remedies = [f"If column {table.describe(order[1])} holds the relations, set {table.advice(*order)}"]
    if table.share(order[1], NUMERIC) == 1:
        are_weights = table.share(order[1], r"\.") or table.share(order[0], NUMERIC) < 1
        remedies.insert(0 if are_weights else 1, _as_edge_list(table, order))
    return ". ".join([f"its column {table.describe(relation)} seems to hold entities", *remedies])


def _weak_relation(table: Table, roles: list[int], others: list[int]) -> str | None:
    """Doubt a name such as "type". A graph may well have one "relation", and a column for each fact's source."""
    head, relation, tail = roles
    if find([table.name(relation)], RELATION) is None or find([table.name(relation)], SURE_RELATION) is not None:
        return None
    count = 1 if is_direction(table, relation) else table[relation].nunique()
    if count == len(table) >= 20:
        return f"its column {table.describe(relation)} differs in each row. {_as_edge_list(table, roles)}"
    for other in others if count == 1 else ():
        is_few = find([table.name(other)], RELATION) == 0 or 2 * table[other].nunique() <= len(table)
        if is_few and len(table.sample(other)) > 1 and table.share(other, NUMERIC) < 1 and not is_flag(table, other):
            return (
                f"its column {table.describe(relation)} has only {sorted(table.sample(relation))}. "
                f"If column {table.describe(other)} holds the relations, set {table.advice(head, other, tail)}"
            )
    return None


def _as_edge_list(table: Table, roles: list[int]) -> str:
    return f"If it is an edge list, set {table.advice(roles[0], roles[2])} and {_EDGE_LIST}"


def _known_share(table: Table, position: int, role: str, request: Request) -> float:
    """Return the share of a column's labels that the model has in this role. The blanks of queries do not count."""
    labels = table.sample(position, 200) - {"?"}
    return sum(bool(request.known.meanings(label, role)) for label in labels) / max(1, len(labels))


def _likelier_order(table: Table, positions: list[int], trusted: bool = False) -> list[int] | None:
    """Return the three columns as head, relation and tail, if the "relations" in the given order look like entities.

    :param trusted: Whether a header gave the order, which only plain evidence should overrule.
    """
    first, middle, last = (table.sample(position, _SAMPLE) for position in positions)
    top = table.cells.iloc[:_SAMPLE]
    # Where entities and relations are both numbered from 0, a shared label means little.
    numbered = all(table.share(position, NUMERIC) == 1 for position in positions)
    # Relations that come first, unlike a few heads with many properties, tend to be the same for each of a tail's rows.
    with_first, with_middle = (len(top.drop_duplicates([position, positions[2]])) for position in positions[:2])
    may_lead = with_first < with_middle or (with_first == with_middle and len(top) >= 20)
    for suspect, end, order in ((last, first, [0, 2, 1]), (first, last, [1, 0, 2])):
        has_fewer, overlap = len(suspect) < len(middle), _overlap(middle, end)
        # Heads and tails come from one set of entities.
        if trusted:
            shares = overlap >= 0.5 and not numbered and len(top) >= _FEW_ROWS
        elif numbered:
            shares = overlap >= (0.5 if has_fewer else 0.8)
        else:
            shares = has_fewer or overlap >= 0.4 or len(middle & end) >= max(3, len(middle) / 4)
        # A small sample of a large graph repeats no entity, but its ids are alike, as Q5 and Q42 are beside P31.
        are_alike = has_fewer and _stems(middle) & _stems(end) and not _stems(middle) & _stems(suspect)
        # In a graph of drugs and diseases they are neither, but there are far fewer relations than entities.
        ends_differ = _overlap(first, last) < 0.5 if numbered else 10 * len(first & last) < len(suspect)
        is_few = len(suspect) <= min(len(middle) / 1.5, len(end), len(top) / 3) and len(top) >= _FEW_ROWS
        stands_out = are_alike or (ends_differ and is_few and (suspect is last or may_lead))
        if (shares and overlap > 2 * _overlap(first, last)) or (stands_out and not trusted):
            return [positions[index] for index in order]
    return None


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / max(1, len(one | other))


def _stems(labels: set[str]) -> set[str]:
    """Return what labels have before their number or their local name."""
    return {match[0] for label in labels if (match := re.match(r".*[/:#]|\D*(?=\d+$)", label))}
