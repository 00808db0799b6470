"""Further columns: those that say no to a row, those that select rows, and those that give its direction."""

import pandas as pd
import pytest
from reading_files import advice, known_of, rows_of

from pykeen_transa.io.reader import one_call, read

ROWS = [[f"mill{n}", ("owns", "audits")[n % 2], f"mill{(3 * n + 1) % 7}"] for n in range(7)]
FRAME = pd.DataFrame(ROWS, columns=["head", "relation", "tail"])
TRUTH = [True, False, True, True, False, True, True]


def marked(name, true, false):
    return FRAME.assign(**{name: [true if is_true else false for is_true in TRUTH]}).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "true", "false"),
    [
        ("qualifier", "", "NOT"),
        ("qualifier", "contributes_to", "NOT|contributes_to"),
        ("qualifier", "", "NOT enables"),
        ("qualifier", "enables", "not_enables"),
        ("negated", "", "True"),
        ("negated", "", "x"),
        ("decision", "accept", "Reject"),
        ("confidence", "0.7", "0.000"),
        ("combined_score", "700", "0"),
        ("p", "0.25", "0"),
        ("certainty", "80%", "0%"),
    ],
)
def test_a_column_that_says_no_must_be_named(write, name, true, false):
    path = write(marked(name, true, false))
    with pytest.raises(ValueError, match=r"mark rows as true or false, as .* does at line 3") as refusal:
        read(path)
    named, ignored, selected = (dict([option]) for option in advice(refusal.value))
    assert rows_of(path, **selected) == FRAME[TRUTH].to_numpy().tolist()
    assert read(path, **named).truth.tolist() == TRUTH
    assert rows_of(path, **ignored) == ROWS


@pytest.mark.parametrize(
    ("name", "true", "false"),
    [("year", "12", "0"), ("note", "seen", "nothing seen"), ("tail_name", "Heat", "Not Fade Away"), ("ok", "x", "x")],
)
def test_any_other_column_is_named_as_unused(write, caplog, name, true, false):
    caplog.set_level("INFO", "pykeen_transa")
    reading = read(write(marked(name, true, false)))
    assert reading.true_rows.to_numpy().tolist() == ROWS
    assert f"Columns not used: {name!r}." in caplog.text


@pytest.mark.parametrize("name", ["excluded", "deprecated", "is_deleted"])
@pytest.mark.parametrize("unmarked", ["false", ""])
def test_a_yes_may_mark_the_rows_to_leave_out(write, name, unmarked):
    path = write(marked(name, unmarked, "true"))
    with pytest.raises(ValueError, match="to take only the rows such as those with 'true' as true") as refusal:
        read(path)
    assert advice(refusal.value)[2] == ("where", f"{name} != true")
    assert rows_of(path, where=f"{name} != true") == FRAME[TRUTH].to_numpy().tolist()


@pytest.mark.parametrize("word", ["accept", "x"])
@pytest.mark.parametrize("copies", [1, 1000])
def test_blanks_beside_a_yes_are_no_facts(word, copies):
    frame = pd.concat([FRAME] * copies, ignore_index=True).assign(decision=["", word] + [""] * (7 * copies - 2))
    with pytest.raises(ValueError, match="mark rows as true or false") as refusal:
        read(frame)
    assert rows_of(frame, **dict(advice(refusal.value)[:1])) == ROWS[1:2]


def test_the_rows_that_where_leaves_may_still_be_false():
    frame = FRAME.assign(status=["accepted", "rejected", "pending", *["accepted"] * 4])
    with pytest.raises(ValueError, match="as 'rejected' does") as refusal:
        read(frame, where="status != pending")
    for option in advice(refusal.value)[::2]:
        assert rows_of(frame, **dict([("where", "status != pending"), option])) == [ROWS[0], *ROWS[3:]]


def test_an_option_finds_its_column_in_any_case(write):
    path = write(marked("Decision", "accept", "reject").replace("head,relation,tail", "Mill,Does,Other"))
    assert read(path, truth_column="decision", columns=["mill", "does", "other"]).truth.tolist() == TRUTH
    assert rows_of(FRAME.assign(status=TRUTH), where="Status = True and TAIL") == FRAME[TRUTH].to_numpy().tolist()
    assert rows_of(FRAME.assign(Year=range(7), year=9), where="Year < 1") == ROWS[:1]


@pytest.mark.parametrize("option", [{"truth_column": "decision"}, {"where": "decision = accept"}])
def test_one_file_of_a_call_must_have_the_column_and_the_others_go_without(option):
    decided, options = FRAME[:2].assign(decision=["accept", "reject"]), {"known": known_of(ROWS), "update": True}
    assert rows_of([decided, FRAME[2:4].assign(verdict=["reject", "accept"])], **option, **options) == ROWS[:4:3]
    with pytest.raises(ValueError, match="mark rows as true or false"):
        read([decided, FRAME.assign(label=TRUTH)], **option, **options)
    with pytest.raises(ValueError, match=r"no column .*decision"):
        read([FRAME, FRAME], **option, **options)
    with one_call():
        read(FRAME, **option)
        read(decided, **option)
    with pytest.raises(ValueError, match=r"no column .*decision"), one_call():
        read(FRAME, known=options["known"], **option)


def test_a_plain_no_among_other_words(write):
    path = write(FRAME.assign(status=["new", "rejected", "old", "new", "rejected", "old", "old"]).to_csv(index=False))
    with pytest.raises(ValueError, match="as 'rejected' does"):
        read(path)
    assert rows_of(path, where="status != rejected") == FRAME[TRUTH].to_numpy().tolist()


@pytest.mark.parametrize(("name", "words"), [("confidence", "0 0.4 NA"), ("checked", "y n ?")])
def test_a_few_other_words_do_not_hide_the_verdicts(name, words):
    with pytest.raises(ValueError, match="mark rows as true or false"):
        read(FRAME.assign(**{name: (3 * words.split())[:7]}))


def test_a_no_in_a_further_cell_of_a_few_rows(write):
    with pytest.raises(ValueError, match="as 'NOT' does") as refusal:
        read(write(marked("q", "", "NOT").partition("\n")[2]), columns=[0, 1, 2])
    assert advice(refusal.value)[0] == ("truth_column", 3)


def test_a_verdict_needs_no_option_and_a_blank_one_is_passed_over(caplog):
    frame = FRAME.assign(Verdict=["Accept", "reject", None, "x", "NO", " yes ", ""])
    reading = read(frame, known=known_of(ROWS), update=True)
    assert reading.truth.tolist() == [True, False, True, False, True]
    assert reading.frame.index.tolist() == [0, 1, 3, 4, 5]
    assert "left out 2 row(s) with nothing in column 'Verdict'" in caplog.text
    assert read(FRAME.assign(verdict=["reject"] + [""] * 6)).truth.tolist() == [False]
    assert rows_of(frame, truth_column=False) == ROWS


def test_an_unclear_verdict_names_the_ways_on():
    frame = FRAME.assign(verdict=["maybe"] + ["yes"] * 6)
    with pytest.raises(ValueError, match="has 'maybe' in column 'verdict'") as refusal:
        read(frame)
    assert rows_of(frame, **dict(advice(refusal.value))) == ROWS[1:]
    frame = FRAME.assign(verdict=["maybe", "not sure", "later"] + ["yes"] * 4)
    with pytest.raises(ValueError, match="has 'not sure'") as refusal:
        read(frame, where="verdict != maybe")
    assert rows_of(frame, **dict(advice(refusal.value))) == ROWS[3:]
    with pytest.raises(ValueError, match="has 'not sure'"):
        read(FRAME.assign(decision=["not sure", "accept"] + [""] * 5), truth_column="decision")
    with pytest.raises(ValueError, match="2 columns of verdicts"):
        read(FRAME.assign(verdict="yes", Verdict="no"))
    with pytest.raises(ValueError, match=r"no triples .*7 row.* nothing in column 'verdict'"):
        read(FRAME.assign(verdict=""))


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("since >= 1994", [4, 5]),
        ("since<1992 and relation == 'owns'", [0]),
        ("since", [0, 1, 2, 3, 4, 5]),
        ("since =", [6]),
        ("column 2 != owns", [1, 3, 5]),
    ],
)
def test_where_selects_rows(write, caplog, where, kept):
    frame = FRAME.assign(since=[*range(1990, 1996), ""]).rename(columns={"relation": "predicate"})
    assert rows_of(write(frame.to_csv(index=False)), where=where) == [ROWS[row] for row in kept]
    assert f"left out {7 - len(kept)} row(s) that `where` does not select" in caplog.text


def test_where_that_does_not_fit():
    with pytest.raises(ValueError, match="no column 'year' for `where`"):
        read(FRAME, where="year > 1", known=known_of(ROWS), update=True)
    with pytest.raises(ValueError, match="needs numbers for 'head > 1'"):
        read(FRAME, where="head > 1")


def test_incomplete_rows_are_left_out_as_advised(write):
    path = write(FRAME.to_csv(index=False, header=False) + "mill1,owns,\nmill2,,mill3\nmill2,sells,mill3\n")
    with pytest.raises(ValueError, match=r"line 8 has no tail.* 2 row") as refusal:
        read(path, where="relation != sells")
    assert rows_of(path, **dict(advice(refusal.value))) == ROWS


def test_qualifiers_after_a_relation_of_their_own(write):
    path = write(FRAME.to_csv(index=False, header=False) + "mill1,co_owns,mill2,with,mill3\n")
    assert rows_of(path, columns=[0, 1, 2]) == [*ROWS, ["mill1", "co_owns", "mill2"]]


def test_gephi_says_which_relations_are_undirected():
    edges = pd.DataFrame({"Source": [*"abc"], "Target": [*"bcd"], "Type": "Undirected", "Label": ""})
    assert read(edges).undirected == {"Undirected"}
    assert read(edges, relation_name="knows").undirected == {"knows"}
    mixed = edges.assign(Type=["Undirected", "Directed", "Undirected"], Label=["knows", "pays", "pays"])
    assert read(mixed).undirected == {"knows"}
    assert rows_of(mixed) == [["a", "knows", "b"], ["b", "pays", "c"], ["c", "pays", "d"], ["d", "pays", "c"]]


@pytest.mark.parametrize("relation", ["directed", "Undirected", "mutual"])
@pytest.mark.parametrize("name", ["relation", "predicate", "label", "does"])
def test_a_relation_may_be_called_like_a_direction(relation, name):
    frame = FRAME.assign(relation=relation)
    further = {"type": ["feature", "short"] * 3 + ["short"]} if name != "label" else {}
    columns = ["head", name, "tail"] if name == "does" else None
    reading = read(frame.rename(columns={"relation": name}).assign(**further), columns=columns)
    assert (reading.rows.to_numpy().tolist(), reading.undirected) == (frame.to_numpy().tolist(), set())


def test_no_advice_loses_the_direction():
    edges = FRAME.set_axis(["Source", "Colour", "Target"], axis=1).assign(Type="Undirected")
    with pytest.raises(ValueError, match="has only") as refusal:
        read(edges)
    relations, *edge_list = advice(refusal.value)
    assert read(edges, **dict([relations])).undirected == {"owns", "audits"}
    assert read(edges, **dict(edge_list)).undirected == {"linked_to"}


def test_a_refusal_shows_the_first_rows(write):
    with pytest.raises(ValueError, match=r"It starts:\n  \['from', 'to'\]\n  \['a', 'b'\]$"):
        read(write("from,to\na,b\n"))
