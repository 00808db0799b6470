"""Chooses the columns of head, relation and tail: by an option, else by their names, else by their places."""

import numpy as np

from .checks import EDGE_LIST, known_share, likelier_order
from .labels import NOTHING
from .roles import ROLES, Roles, find_roles, plain
from .rows import is_direction, is_flag, refuse_doubts
from .table import NUMERIC, Request, Table


def table_width(table: Table) -> int:
    """Return how many columns the table has. A few rows may have more cells."""
    width = int(np.flatnonzero(table.filled()[:: len(table) // 1000 + 1].mean(axis=0) > 0.5).max(initial=0)) + 1
    if table.names and width == len(table.names) + 1 and _counts_up(table):
        table.names = ["", *table.names]  # R writes row numbers, but no name above them.
    return table.cells.shape[1] if table.in_memory else len(table.names) or width


def choose_columns(table: Table, free: list[int], request: Request) -> Roles:
    """Return the positions of head, relation and tail among the `free` ones. An edge list or queries may lack one."""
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
    is_elsewhere = (known_share(table, position, ROLES[index], request) for position in rest for index in missing)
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
        problem += f". If it is an edge list, set {EDGE_LIST}"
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
        return table.advice(*likelier_order(table, words) or words)
    guesses = [[word] for word in words[:4]] if len(missing) == 1 else [words] if len(words) == len(missing) else []
    return " or ".join(table.advice(*_filled_in(roles, missing, guess)) for guess in guesses)


def _filled_in(roles: Roles, missing: list[int], positions: list[int]) -> Roles:
    return [positions[missing.index(index)] if index in missing else role for index, role in enumerate(roles)]


def _narrow(table: Table, rest: list[int], wanted: int, request: Request) -> list[int]:
    """Leave out further columns of yes and no, and put the others in the order in which a model knows their labels."""
    if wanted > 1 and (len(rest) == wanted + 1 or request.known is not NOTHING):
        refuse_doubts(table, rest[wanted:], request)
    if request.layout.get("truth_column") is False:
        rest = rest[:wanted] + [position for position in rest[wanted:] if not is_flag(table, position)]
    if wanted < 3 or request.known is NOTHING:
        return rest
    relations = [position for position in rest if known_share(table, position, "relation", request) >= 0.5]
    ends = [position for position in rest if position not in relations]
    ends = [end for end in ends if len(ends) == 2 or known_share(table, end, "head", request) >= 0.5]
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
