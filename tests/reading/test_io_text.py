"""Files as people save or type them."""

import csv
import gzip
import io
import re

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reading_files import known, rows_of

from pykeen_transa.io import source
from pykeen_transa.io.reader import read, read_labels

ROWS = [
    ["NA", "is_inverse", "null"],
    ["007", "is_inverse", "7"],
    ["1e3", "has", '5" disk'],
    ['"Heroes" (album)', "has", "café"],
    ["北京", "has", "NA"],
    ["Smith, J; jr", "has", "=1+1"],
]
TSV = "".join("\t".join(row) + "\n" for row in ROWS)
FRAME = pd.DataFrame(ROWS, columns=["head", "relation", "tail"])
BARE = {"index": False, "header": False}
FORMS = {
    "typed TSV": TSV,
    "no last newline": TSV.rstrip(),
    "BOM and CRLF": "\ufeff" + TSV.replace("\n", "\r\n"),
    "CR": TSV.replace("\n", "\r"),
    "empty rows": "\n\t\t\n" + TSV.replace("\n", "\n\n"),
    "trailing tabs": TSV.replace("\n", "\t\t\n"),
    "padded": TSV.replace("\t", " \t "),
    "title": "My graph\n\n" + TSV,
    "code fence": f"```tsv\n{TSV}```\n",
    "quoted TSV": FRAME.to_csv(sep="\t", **BARE),
    "all quoted TSV": FRAME.to_csv(sep="\t", quoting=csv.QUOTE_ALL, index=False),
    "title above all quoted TSV": "My graph\n" + FRAME.to_csv(sep="\t", quoting=csv.QUOTE_ALL, index=False),
    "CSV": FRAME.to_csv(**BARE),
    "semicolons": FRAME.to_csv(sep=";", **BARE),
    "header": FRAME.to_csv(index=False),
    "repeated header": FRAME[:3].to_csv(index=False) + FRAME[3:].to_csv(index=False),
    "joined and quoted": "".join("\ufeff" + part.to_csv(index=False, quoting=1) for part in (FRAME[:3], FRAME[3:])),
    "R's row numbers": FRAME.set_axis(range(1, 7)).to_csv(index_label=False),
    "comments with %": "% a graph\n% 6\t2\n" + TSV,
    "comments with !": "!gaf-version: 2.2\n!\n!a note, with commas, in it\n" + TSV,
    "title with a comma": "Graph, version 2\n,,\n" + FRAME.to_csv(index=False),
    "Excel's hint": "sep=;\n" + FRAME.to_csv(sep=";", index=False),
    "pandas index": FRAME.set_axis([5, 3, 8, 1, 0, 2]).to_csv(),
    "pandas index, no header": FRAME.to_csv(header=False),
    "pandas index, no names": pd.DataFrame(ROWS).to_csv(),
    "other names and order": FRAME.assign(w=1)
    .set_axis(["Subject", "Predicate", "Object", "w"], axis=1)
    .iloc[:, ::-1]
    .to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_give_the_clean_triples(write, form):
    for content in (FORMS[form], gzip.compress(FORMS[form].encode())):
        assert rows_of(write(content)) == ROWS


def test_relations_that_look_alike_are_pointed_out(write, caplog):
    assert len(rows_of(write("a,binds,b\nb,Binds,a\n"))) == 2
    assert "'Binds' and 'binds' count as two relations" in caplog.text
    caplog.clear()
    assert {row[1] for row in rows_of(write("a,é,b\nb,e\u0301,a\n"))} == {"é"}
    assert "two relations" not in caplog.text


def test_chosen_columns_header_and_delimiter(write):
    path = write("b|x|a|how\n2|-|1|r\n")
    assert rows_of(path, columns=["a", "how", "b"], delimiter="|") == [["1", "r", "2"]]
    assert rows_of(path, columns=[2, 3, 0], header=True, delimiter="|") == [["1", "r", "2"]]
    assert len(rows_of(write("s,p,o\na,p,b\n"), header=False)) == 2


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('"1990"\tr\tb\nb\tr\t1990\n', [['"1990"', "r", "b"], ["b", "r", "1990"]]),
        ('"a,r,b\nb,r,c\nc,r,5"\n', [['"a', "r", "b"], ["b", "r", "c"], ["c", "r", '5"']]),
        ('a,r,"two\nlines"\nb,r,a\n', [["a", "r", "two\nlines"], ["b", "r", "a"]]),
        ('a, r, "b, c"\n', [["a", "r", "b, c"]]),
    ],
)
def test_quotes(write, content, rows):
    assert rows_of(write(content)) == rows


@pytest.mark.parametrize(("delimiter", "label"), [(",", "two\nlines"), ("\t", "two\tcells")])
def test_a_quoted_label_near_the_top_is_not_taken_for_a_title(write, delimiter, label):
    frame = pd.DataFrame({"head": range(30), "tail": "b", "relation": [label] + ["r"] * 29, "x": "x", "y": "y"})
    assert read(write(frame.to_csv(sep=delimiter, index=False))).rows["relation"].tolist() == list(frame["relation"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TSV + "\na\tb\n", "line 8 has no tail"),
        ("a\tb\n" + TSV, "line 1 has no tail"),
        ('a,r,"b\nc"\na,,b\n', "line 3 has no relation"),
        (TSV + "a\tb\tc\td\n", "line 7 has more than 3 cells"),
        ("a,r,b,0.5\nb,r,c,0.1\n", "4 column.*`columns"),
        ("0,r,5,0.5\n1,r,0,0.1\n", "4 column.*`columns"),
        ("drug\teffect\tdisease\n" + TSV, "first row .* may be a header"),
        ("a,b,r\nb,c,r\nc,a,r\n", "column 3 holds the relations"),
        ("a:r:b\n", "no tabs, commas, semicolons or spaces"),
        ("a,b;r;c,d\n", "both commas and semicolons"),
        ("1,r,2.0\n2,r,3.0\n", "column 3 has ids such as 7.0"),
        ("", "no triples"),
        ("head,relation,tail\n", "no triples"),
        ("café,r,b".encode("cp1252"), "not UTF-8"),
        (gzip.compress(TSV.encode())[:-12], "data are damaged"),
        ("a," * 300, "more than 200 cells"),
        (f"a,r,{'b' * 200_000}", "a label longer than"),
    ],
    ids=lambda value: repr(value[:25]),
)
def test_bad_files_name_the_cause(write, content, message):
    with pytest.raises(ValueError, match=f"Cannot read .*graph: .*{message}"):
        read(write(content))


def test_a_file_past_the_limit(write, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="larger than the limit"):
        read(write(TSV))


@pytest.mark.parametrize("content", ["a\tr\t\n\tr\tb\n", "head,relation,tail\na,r\n,r,b\n"])
def test_queries_may_have_empty_cells(write, content):
    assert rows_of(write(content), queries=True) == [["a", "r", ""], ["", "r", "b"]]


@pytest.mark.parametrize("content", ["relation,tail\nr,b\n", "predicate,object\nr,b\n", "note,type,to\nx,r,b\n"])
def test_queries_may_lack_a_column(write, content):
    assert rows_of(write(content), queries=True) == [["", "r", "b"]]


def test_a_list_of_labels(write):
    path = write('\ufeffcandidate\r\na, b\r\n\r\n"c, d"\r\n"e"\r\n')
    assert read_labels(path, known(["a, b", "c, d", '"e"'])) == ["a, b", "c, d", '"e"']


LABELS = (
    st.text("ab7é ,;\"='#", min_size=1, max_size=5)
    .map(str.strip)
    .filter(lambda label: not re.match("$|#([ #]|$)", label))
)
FUZZ = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


@FUZZ
@given(st.lists(st.lists(LABELS, min_size=3, max_size=3), min_size=1, max_size=5), st.sampled_from("\t,;"))
def test_what_a_csv_writer_wrote_comes_back(write, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["subject", "relation", "object"], *rows])
    assert rows_of(write(text.getvalue())) == rows


@FUZZ
@given(
    st.lists(
        st.sampled_from([*(bytes([b]) for b in b'ab0,,\t\t;"\n\n\r \0\xff'), b"\x1f\x8b", b"s,p,o\n"]), max_size=30
    )
)
def test_any_bytes_give_triples_or_a_clear_error(write, pieces):
    try:
        outcome = rows_of(write(b"".join(pieces)))
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.split(": ")[1].startswith(("it", "line", "both"))
    else:
        assert outcome
        assert all(map(all, outcome))
