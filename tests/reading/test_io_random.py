"""Random graphs in every format, column order and header style: the right triples or a refusal, never another graph."""

import random
from itertools import permutations, product

import pytest
from reading_files import PACKERS, WRITERS, advice, rows_of

SYLLABLES = ["ka", "lo", "mé", "ni", "北", "su", " ta", "O'", ", j", "#", '"x']
#: How the n-th entity and the n-th relation are written.
LABELS = {
    "numbered": (lambda n: f"e{n}", lambda n: f"r{n}" if n else "r"),
    "integers": (str, str),
    "IRIs": (lambda n: f"http://example.org/{n}", lambda n: f"http://example.org/p{n}"),
    "words": (
        lambda n: f"{SYLLABLES[n % 11]}{SYLLABLES[n // 11 % 11]}{SYLLABLES[n // 121]}".strip(),
        ["likes", "type", "part of", "is_a"].__getitem__,
    ),
}
USUAL = [
    ["head", "relation", "tail"],
    ["Subject", "Predicate", "Object"],
    ["source", "metaedge", "target"],
    [":START_ID", ":TYPE", ":END_ID"],
    ["head_id:token", "relation_id:token", "tail_id:token"],
    ["from", "edge type", "to"],
]
#: These do not say which end is the head, so the head comes first.
UNUSUAL = [None, ["drug", "effect", "disease"], ["Entity", "Relation", "Entity"], ["gene", "relation", "illness"]]


def random_graph(rng):
    entity, relation = LABELS[rng.choice(list(LABELS))]
    entities, relations = rng.choice([12, 30, 200]), rng.randint(1, 4)
    first_tail = rng.choice([0, entities])
    return [
        [
            entity(rng.randrange(entities)),
            relation(rng.randrange(relations)),
            entity(first_tail + rng.randrange(entities)),
        ]
        for _ in range(rng.randint(30, 60))
    ]


def read_as_advised(source, has_header):
    """Take each refusal's first remedy. The header, and what the numbers stand for, are for the user to know."""
    options = {}
    for _ in range(3):
        try:
            return rows_of(source, **options)
        except ValueError as error:
            name, value = advice(error)[0]
            options[name] = {"header": has_header, "types": False}.get(name, value)
    raise AssertionError(f"Still refused with {options}")


@pytest.mark.parametrize("form", WRITERS)
def test_tables_give_the_right_graph_at_once_or_as_advised(form, tmp_path):
    rng = random.Random(form)
    for order, style in product(permutations(range(3)), [USUAL, *([names] for names in UNUSUAL)]):
        if style is not USUAL and order.index(0) > order.index(2):
            continue
        graph, names = random_graph(rng), rng.choice(style)
        rows = [[row[column] for column in order] for row in graph]
        names = names and [names[column] for column in order]
        if style is USUAL and rng.random() < 0.5:
            names, rows = ["weight", *names], [[f"{rng.uniform(0.1, 1):.2f}", *row] for row in rows]
        source = WRITERS[form](names, rows)
        if isinstance(source, bytes):
            content = source if form == "xlsx" else rng.choice(list(PACKERS.values()))(source)
            (source := tmp_path / "graph").write_bytes(content)
        found = rows_of(source) if style is USUAL else read_as_advised(source, names is not None)
        assert found == graph, (names, order)


@pytest.mark.parametrize(
    ("start", "statement"),
    [
        ("", "<x:{}> <x:{}> <x:{}> .\n"),
        ("# quads\n", "<x:{}>\t<x:{}>\t<x:{}>\t<x:graph>.\r\n"),
        ("\ufeff@prefix : <x:> .\n", ':{} :{} :{} ;\n  :note "a, b" .\n'),
    ],
    ids=["N-Triples", "N-Quads", "Turtle"],
)
def test_rdf_gives_the_right_graph(start, statement, tmp_path):
    rng = random.Random(0)
    for pack in PACKERS.values():
        graph = [[f"e{rng.randrange(9)}" for _ in range(3)] for _ in range(rng.randint(1, 30))]
        (tmp_path / "graph").write_bytes(pack((start + "".join(statement.format(*row) for row in graph)).encode()))
        assert rows_of(tmp_path / "graph") == [[f"x:{label}" for label in row] for row in graph]
