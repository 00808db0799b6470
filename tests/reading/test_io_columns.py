"""Finding the triples in a table, from a file and from a DataFrame alike."""

import io
import logging
import random

import numpy as np
import pandas as pd
import pytest
from reading_files import WRITERS, advice, known, known_of, rows_of

from pykeen_transa.io.reader import read

RNG = random.Random(0)
KINDS = {"treats": ["flu", "gout", "acne", "mumps"], "binds": ["ACE", "EGFR", "TNF"], "causes": ["rash", "itch"]}
DRUGS = ["aspirin", "théine", "statin", "insulin", "quinine", "heparin"]
GRAPH = RNG.sample([[drug, kind, tail] for drug in DRUGS for kind in KINDS for tail in KINDS[kind]], 30)
KNOWN = known_of(GRAPH)


def table(template, rows=GRAPH):
    """Fill in a row's template, which may use the triple, its number n, and a flag that is 0 in every third row."""
    return "".join(template.format(h=h, r=r, t=t, n=n, flag=min(n % 3, 1)) + "\n" for n, (h, r, t) in enumerate(rows))


@pytest.fixture(params=["file", "DataFrame"])
def given(request, write):
    """Hand over a CSV text as it is, or as pandas reads it."""

    def give(header, rows):
        text = f"{header}\n{rows}" if header else rows
        return write(text) if request.param == "file" else pd.read_csv(io.StringIO(text), header=0 if header else None)

    return give


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("source,target,relation", "{h},{t},{r}"),
        (":START_ID(Drug),:END_ID(Thing),since:int,:TYPE", "{h},{t},19{n},{r}"),
        ("Entity,Relation,Entity", "{h},{r},{t}"),
        ("Entity 2,Entity 1,Relationship Type", "{t},{h},{r}"),
        ("source,subject,predicate,object,type", "db{n},{h},{r},{t},x"),
        ("source_type,source_id,edge_id,edge_type,target_type,target_id", "Drug,{h},{n},{r},Thing,{t}"),
        ("head,head_id,relation,tail_id", "x,{h},{r},{t}"),
        ("Source,Target,Type,Id,Label", "{h},{t},Directed,{n},{r}"),
        ("id,predicate,category,relation,subject,object", "e{n},{r},Association,,{h},{t}"),
        ("drug,disease,relation", "{h},{t},{r}"),
        ("?drug,?how,?what", "{h},{r},{t}"),
        ("from,to,label", "{h},{t},{r}"),
        ("source,effect,target", "{h},{r},{t}"),
        ("drug,relation,disease", "{h},{r},{t}"),
        ("head,relation,tail,label", "{h},{r},{t},1"),
        (",head,relation,tail", "{n},{h},{r},{t}"),
    ],
)
def test_names_find_the_columns(given, header, template):
    assert rows_of(given(header, table(template))) == GRAPH


@pytest.mark.parametrize(
    ("header", "template", "cause"),
    [
        (None, "{h},{t},{r}", "column 2 seems to hold entities"),
        (None, "{r},{h},{t}", "column 2 seems to hold entities"),
        ("a,b,c", "{h},{t},{r}", "seems to hold entities|may be a header"),
        (None, "{h},{t},0.{n}5,{r}", "4 column"),
        ("Source,Target,Type,action", "{h},{t},Directed,{r}", "has only .'Directed'"),
        ("from,to,type,action", "{h},{t},edge,{r}", "has only .'edge'"),
        ("source,target,weight,action", "{h},{t},0.5,{r}", "usual name for the relation"),
    ],
)
def test_a_refusal_names_a_remedy_that_gives_the_graph(given, header, template, cause):
    source, options = given(header, table(template)), {"header": True} if header == "a,b,c" else {}
    with pytest.raises(ValueError, match=cause) as refusal:
        read(source, **options)
    assert rows_of(source, **options, **dict(advice(refusal.value)[:1])) == GRAPH


def test_names_that_the_rows_contradict(given):
    rng = random.Random(0)
    rows = [[rng.choice(DRUGS), f"acts {rng.randrange(20)} ways", rng.choice(DRUGS)] for _ in range(100)]
    with pytest.raises(ValueError, match="column 'tail' holds the relations"):
        read(given("head,relation,tail", table("{h},{t},{r}", rows)))
    # More relations than entities is no fault.
    assert rows_of(given(None, table("{h},{r},{t}", rows))) == rows


def test_the_form_of_ids_shows_the_relations_where_no_entity_repeats(given):
    rows = [[f"Q{n}", f"P{n % 4}", f"Q{n + 10}"] for n in range(5)]
    assert rows_of(given(None, table("{h},{r},{t}", rows))) == rows
    with pytest.raises(ValueError, match="column 3 holds the relations"):
        read(given(None, table("{h},{t},{r}", rows)))


def test_one_relation_beside_its_sources_and_one_head_with_many_properties_are_graphs(given):
    rows = [[h, "treats", t] for h, _, t in GRAPH]
    assert rows_of(given("head,relation,tail,origin", table("{h},{r},{t},db{flag}", rows))) == rows
    rows = [[person, f"has {key}", f"{key} of {person}"] for person in ("Ann", "Bo") for key in "abcdef"]
    assert rows_of(given(None, table("{h},{r},{t}", rows))) == rows


@pytest.mark.parametrize(
    ("header", "words"),
    [("head,relation,tail,label", "0 1"), (None, "-1 1"), ("s,p,o,ok", "FALSE TRUE"), ("s,p,o,negated", "yes no")],
)
def test_a_truth_column_must_be_named(given, header, words):
    truth = [n % 3 > 0 for n in range(len(GRAPH))]
    lines = (",".join([*row, words.split()[true]]) + "\n" for row, true in zip(GRAPH, truth, strict=True))
    source = given(header, "".join(lines))
    for options in ({"columns": [0, 1, 2]}, {"known": KNOWN}, {}):
        with pytest.raises(ValueError, match="mark rows as true or false") as refusal:
            read(source, **options)
    named, ignored = (dict([option]) for option in advice(refusal.value)[:2])
    assert read(source, **named).truth.tolist() == truth
    assert len(rows_of(source, **named)) == sum(truth)
    assert rows_of(source, **ignored) == GRAPH


def test_a_truth_column_that_is_absent_or_unclear(given):
    source = given("head,relation,tail,grade", table("{h},{r},{t},{n}"))
    with pytest.raises(ValueError, match="no column for"):
        read(source, truth_column="label")
    with pytest.raises(ValueError, match="no column for"):
        read(source, truth_column="label", known=KNOWN)
    with pytest.raises(ValueError, match="has '2' in column 'grade'"):
        read(source, truth_column="grade")


@pytest.mark.parametrize(
    ("header", "template"),
    [
        (None, "{h},{t}"),
        ("source,target", "{h},{t}"),
        ("source,weight,target", "{h},0.{n}5,{t}"),
        ("to,from,weight", "{t},{h},0.{n}5"),
        (None, "{h},{t},0.{flag}5"),
    ],
)
def test_an_edge_list_needs_a_name_for_its_relation(given, header, template):
    source = given(header, table(template))
    with pytest.raises(ValueError, match="edge list") as refusal:
        read(source)
    assert rows_of(source, **dict(advice(refusal.value)[:2])) == [[h, "linked_to", t] for h, _, t in GRAPH]


@pytest.mark.parametrize(
    "template",
    ["({h}, {r}, {t})", "['{h}', '{r}', '{t}']", "<{h},{r},{t}>", "{{{h},{r},{t}}};", "{h},{r},{t} .", "{h},{r},{t};"],
)
def test_wrapping_is_refused(given, template):
    with pytest.raises(ValueError, match=r"labels carry the|both commas and semicolons"):
        read(given(None, table(template)))


@pytest.mark.parametrize(
    "rows",
    [
        [["e2", "r", "e1"], ["e2", "r", "e3"], ["e3", "r", "e4"]],
        [["node2", "edge", "node1"], ["node3", "edge", "node4"]],
        [["target", "type", "source"], ["source", "type", "target"], ["a", "type", "b"]],
        [["a", "rel", "b"], ["c", "r", "d"]],
        [["head", "above", "tail"], ["neck", "above", "tail"]],
    ],
)
def test_a_row_whose_labels_are_data_is_no_header(write, rows):
    assert rows_of(write(table("{h}\t{r}\t{t}", rows))) == rows


def test_a_first_row_with_ids_like_the_others_is_a_triple(write):
    rows = [[f"/m/{word}", f"/{word}/of", f"/m/{word}s"] for word in DRUGS]
    assert rows_of(write(table("{h},{r},{t}", rows))) == rows


def test_a_row_that_could_be_either_is_refused(write):
    with pytest.raises(ValueError, match="looks like a header, but") as refusal:
        read(write("o,p,s\ns,p,a\n"))
    assert advice(refusal.value) == [("header", True), ("header", False)]


def test_a_header_stays_one_when_a_name_is_also_a_label(write):
    rows = [["head", "above", "tail"], ["neck", "type", "part"]]
    for header in ("head,relation,tail", "source,type,target"):
        assert rows_of(write(f"{header}\n" + table("{h},{r},{t}", rows))) == rows
    assert rows_of(write("node1,relation,node2\nnode2,r,node3\n")) == [["node2", "r", "node3"]]


def test_a_header_or_a_triple_in_the_wrong_place(write):
    with pytest.raises(ValueError, match=r"line 31.* looks like a header"):
        read(write(table("{h},{r},{t}") + "tail,relation,head\n" + table("{t},{r},{h}")))
    with pytest.raises(ValueError, match="may be its first triple"):
        read(pd.read_csv(write(table("{h},{r},{t}"))))
    frame = pd.read_csv(write(2 * ("\ufeffhead,relation,tail\n" + table("{h},{r},{t}"))))
    assert rows_of(frame) == 2 * GRAPH
    assert read(frame).frame.index.tolist() == [*range(30), *range(31, 61)]


@pytest.mark.parametrize("delimiter", "\t, ")
def test_comments_go_and_labels_with_a_hash_stay(write, delimiter):
    rows = [*GRAPH, ["#metoo", "binds", "#tag"], ["# of pills", "treats", "flu"]]
    lines = WRITERS[{"\t": "TSV", ",": "CSV", " ": "spaces"}[delimiter]](None, rows).decode().splitlines()
    comments = ["# checked twice", "#", '# by Ann, Bo, and "Cy', "## a b", "#todo", f"# {lines[0]}"]
    assert rows_of(write("\n".join(comments * 30 + lines[:9] + comments + lines[9:]))) == rows


def test_a_long_preamble_and_a_header_that_is_a_comment(write):
    preamble = "Exported by Ann, on Monday, from the database, by hand\n" + "Note\n" * 50
    assert rows_of(write(preamble + "to,from,type\n" + table("{t},{h},{r}"))) == GRAPH
    assert rows_of(write("# drug\teffect\tdisease\n" + table("{h}\t{r}\t{t}"))) == GRAPH


@pytest.mark.parametrize("delimiter", "\t,")
def test_further_cells_on_some_rows_need_columns(write, delimiter):
    path = write((table("{h},{r},{t}") + "statin,treats,flu,since,1999\n").replace(",", delimiter))
    with pytest.raises(ValueError, match="line 31 has more than 3 cells") as refusal:
        read(path)
    assert rows_of(path, **dict(advice(refusal.value))) == [*GRAPH, ["statin", "treats", "flu"]]


@pytest.mark.parametrize("row", ["statin,treats,pain, chronic", "1,2-diol,treats,flu"])
def test_columns_do_not_hide_a_label_that_was_cut_in_two(write, row):
    with pytest.raises(ValueError, match=r"line 31 has more than 3 cells.* in quotes\.\n"):
        read(write(table("{h},{r},{t}") + row), columns=[0, 1, 2])


def test_two_spellings_of_an_accent_are_one_label(given):
    composed, decomposed = "théine", "the\u0301ine"
    assert rows_of(given(None, f"{decomposed},r,b\nb,r,{composed}\n")) == [[composed, "r", "b"], ["b", "r", composed]]
    assert rows_of(given(None, f"{decomposed},r,b\n")) == [[decomposed, "r", "b"]]
    for label, asked in ((composed, decomposed), (decomposed, composed), (" a", "a")):
        assert rows_of([[asked, "r", "b"]], known=known(["b", label]), update=True) == [[label, "r", "b"]]


def test_spellings_that_a_model_tells_apart_stay_apart():
    model = known(["a", " a", "é", "e\u0301", "7.0"])
    rows = [[" a", "r", "a"], ["e\u0301", "r", "é"]]
    assert rows_of(rows, known=model) == rows
    assert rows_of([[7.0, "r", "a"]], known=model) == [["7.0", "r", "a"]]


@pytest.mark.parametrize(
    ("header", "template"),
    [("", "{h},{r},{t}"), ("", "{h},{t},{r}"), ("", "{r},x{n},{h},{t}"), ("drug,effect,disease\n", "{h},{r},{t}")],
)
def test_a_models_labels_settle_a_small_file(write, header, template):
    for start in range(0, 30, 3):
        rows = GRAPH[start : start + 3]
        assert rows_of(write(header + table(template, rows)), known=KNOWN) == rows


def test_a_frame_of_queries_keeps_its_integers_and_comes_back():
    frame = pd.DataFrame({"note": [[1], [2]], "head": [7, np.nan], "relation": 0, "tail": [None, 8]}, index=["x", "y"])
    reading = read(frame, queries=True)
    assert reading.rows.to_numpy().tolist() == [["7", "0", ""], ["", "0", "8"]]
    assert reading.frame is frame
    assert rows_of(frame.drop(columns="tail"), queries=True)[0] == ["7", "0", ""]
    with pytest.raises(ValueError, match=r"row 0 \(counted from 0\) has no tail"):
        read(frame)


def test_rows_and_arrays():
    for rows in (GRAPH, map(tuple, GRAPH), np.array(GRAPH), [dict(zip("spo", row, strict=True)) for row in GRAPH]):
        assert rows_of(rows) == GRAPH
    assert rows_of([("h", "r", "t")]) == [["h", "r", "t"]]
    assert rows_of([], known=KNOWN) == []


def test_it_says_what_it_read(write, caplog):
    caplog.set_level(logging.INFO, "pykeen_transa")
    path = write("to,from,type,ok\nb,a,r,yes\nc,a,r,no\n")
    read(path, truth_column="ok")
    assert caplog.messages == [
        f"Read 2 triples from {path} (columns 'from', 'type', 'to'): 3 entities, 1 relation; 1 marked as false.\n"
        "The first: head 'a', relation 'r', tail 'b'."
    ]


def test_a_misspelt_option_is_an_error():
    with pytest.raises(TypeError, match="'colums'"):
        read(GRAPH, colums=[0, 1, 2])
