"""Further columns: those that say no to a row, those that select rows, and those that give its direction."""

import pandas as pd
import pytest
from reading_files import advice, known_of, rows_of

from pykeen_transa.io.reader import read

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
    named, ignored = (dict([option]) for option in advice(refusal.value))
    assert read(path, **named).truth.tolist() == TRUTH
    assert rows_of(path, **ignored) == ROWS


@pytest.mark.parametrize(
    ("name", "true", "false"), [("year", "12", "0"), ("note", "seen", "not seen"), ("ok", "x", "")]
)
def test_any_other_column_is_named_as_unused(write, name, true, false):
    reading = read(write(marked(name, true, false)))
    assert reading.true_rows.to_numpy().tolist() == ROWS
    assert f"Columns not used: {name!r}." in reading.summary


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
    assert rows_of(frame, **dict(advice(refusal.value)[:1])) == ROWS[1:]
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
    assert rows_of(FRAME, where="year > 1", known=known_of(ROWS)) == ROWS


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


def test_a_refusal_shows_the_first_rows(write):
    with pytest.raises(ValueError, match=r"It starts:\n  \['from', 'to'\]\n  \['a', 'b'\]$"):
        read(write("from,to\na,b\n"))
