"""Each file format, the packing around it, and the limits."""

import datetime
import gzip
import io
import json
import os
import subprocess
import sys
import tarfile

import pandas as pd
import pytest
from reading_files import PACKERS, WRITERS, advice, rows_of, workbook, zipped

from pykeen_transa.io import formats, source

ROWS = [["a", "r", "b"], ["b", "r", "café"]]
TSV = "a\tr\tb\nb\tr\tcafé\n"


def test_the_content_decides_and_not_the_name(write):
    assert rows_of(write(TSV, "graph.gz")) == ROWS
    assert rows_of(write(gzip.compress(TSV.encode()), "graph.nt.bz2")) == ROWS
    for head in ("PAR1", "[a]", "{a}", "<a>", "[1] b", "_:a"):
        assert rows_of(write(f"{head},r,b\n")) == [[head, "r", "b"]]


def test_standard_input_and_pipes(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(zipped(TSV))))
    assert rows_of("-") == ROWS
    reading_end, writing_end = os.pipe()
    with open(writing_end, "wb") as pipe:
        pipe.write(gzip.compress(TSV.encode()))
    with open(reading_end):
        assert rows_of(f"/dev/fd/{reading_end}") == ROWS


def test_a_short_pipe_takes_little_memory(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(TSV.encode()))))
    monkeypatch.setattr(source, "MAX_BYTES", 2**62)  # No machine could set this much aside.
    assert rows_of("-") == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_encoding_without_a_mark_is_not_guessed(write, encoding):
    path = write(TSV.replace("é", "é" if encoding == "cp1252" else "e").encode(encoding))
    with pytest.raises(ValueError, match="it is not") as refusal:
        rows_of(path)
    assert advice(refusal.value) == [("encoding", encoding)]
    assert rows_of(path, encoding=encoding)[0] == ROWS[0]


def test_nothing_depends_on_where_blocks_end(write, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 5)
    assert rows_of(write("Title\n\n" + 3 * TSV)) == 3 * ROWS
    text = '北京,r,"one\r\n\r\n# two\r\nthree"\r\n# a "comment\r\n"b",r,北京\r\nb,r,"c,d"\r\nb,r,b'
    rows = [["北京", "r", "one\n\n# two\nthree"], ["b", "r", "北京"], ["b", "r", "c,d"], ["b", "r", "b"]]
    assert rows_of(write(text), header=False) == rows
    with pytest.raises(ValueError, match="line 9 has no tail"):
        rows_of(write(text + "\r\nb,r"))


def test_json_keeps_numbers_as_written_and_keys_in_any_order(write):
    text = '// export\n{"tail": 1e3, "head": 7.0, "relation": "r", "tags": []}\n\n'
    text += '{"head": 9007199254740993, "relation": "r", "tail": 7}'
    assert rows_of(write(text)) == [["7", "r", "1e3"], ["9007199254740993", "r", "7"]]


def test_parquet_keeps_large_ids_beside_gaps(write):
    frame = pd.DataFrame({"head": pd.array([2**60 + 1, None]), "relation": "r", "tail": [b"x", b"y"], "v": [[1], [2]]})
    rows = rows_of(write(frame.set_axis([7, 3]).to_parquet()), queries=True)
    assert rows == [[str(2**60 + 1), "r", "x"], ["", "r", "y"]]


def test_a_workbook_with_numbers_dates_and_several_sheets(write):
    edges = [["My graph"], [], [None, "s", "p", "o"], [None, 7, "born", datetime.date(1990, 1, 2)], ["# note"]]
    path = write(workbook(Edges=edges, Other=ROWS, About=[["Read me"]]))
    with pytest.raises(ValueError, match="2 sheets") as refusal:
        rows_of(path)
    assert advice(refusal.value) == [("sheet", "Edges"), ("sheet", "Other")]
    assert rows_of(path, sheet="Edges") == [["7", "born", "1990-01-02"]]
    assert rows_of(path, sheet=2) == ROWS


def test_rdf_counts_literals_and_names_blank_nodes_for_good(write, caplog):
    turtle = '@prefix : <x:> .\n:a :r [ :s :b ], [ :s :b ], _:named ; :age 7 ; :label "A"@en .\n'
    rows = rows_of(write(turtle))
    assert "left out 2 statement(s) about literals" in caplog.text
    assert ["x:a", "x:r", "_:named"] in rows
    assert len({tail for _, relation, tail in rows if relation == "x:r"}) == 3
    longer = rows_of(write(turtle.replace(":a :r", ":c :r [] .\n:a :r")))
    assert longer[1:] == rows


@pytest.mark.parametrize(
    ("module", "extra", "content"),
    [("openpyxl", "excel", workbook(Edges=ROWS)), ("pyoxigraph", "rdf", "<x:a> <x:r> <x:b> .")],
    ids=["excel", "rdf"],
)
def test_a_missing_extra_is_named(write, monkeypatch, module, extra, content):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install 'pykeen_transa\[{extra}\]'"):
        rows_of(write(content))


def tarred():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("graph.tsv"))
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(TSV, TSV), "archive of 2 files"),
        (zipped(TSV)[:-30], "damaged or cut short"),
        (tarred(), "tar archive"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        ('<?xml version="1.0"?>', "XML or HTML, but not RDF/XML"),
        (pd.DataFrame(ROWS, columns=list("spo")).to_parquet()[:-9], "damaged Parquet"),
        ('{"s": "a", "p": "r", "o": "b"}\n{"s": "c", "p"', 'not valid JSON, near .*"c"'),
        ('{"s": "a", "p": "r", "o": "b"}\n["a", "r", "b"]', "no list of like records"),
        ('{"head": {"vars": ["s"]}, "results": {"bindings": []}}', "no list of like records"),
        ("format-version: 1.2\n\n[Term]\nid: a\n", "it is OBO"),
        ("[Term]\nid: a\nis_a: b ! a thing\n", "it is OBO"),
        ('<?xml version="1.0"?>\n<graphml xmlns="x">', "GraphML.*networkx"),
        ("graph [\n  node [\n", "GML"),
        ("digraph G {\n a -> b;\n}", "DOT"),
        ("Prefix(:=<x:>)\nOntology(<x:o>)", "functional"),
        ('{"s": "a", "p": "r", "o": ["b", "c"]}', "row 0 .counted from 0. has a list or a record as its tail"),
        ("<x:a> <x:r> <x:b> .\n<x:a> <x:r> .\n", "not valid N-Quads.*line 2"),
        ('<x:a> <x:r> "b" .\n', "no triples .*1 statement"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_cannot_be_read_is_named(write, content, message):
    with pytest.raises(ValueError, match=message):
        rows_of(write(content))


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize(
    ("limit", "piece", "message"),
    [
        ("MAX_BYTES", TSV, "larger than the limit"),
        ("MAX_LINES", "\n", "more than the limit of 20,000 lines"),
        ("MAX_LINES", "\r", "more than the limit of 20,000 lines"),
        ("MAX_LINE_BYTES", "a", "line 1201 is longer than the limit"),
    ],
)
def test_limits_count_what_is_unpacked(write, monkeypatch, packing, limit, piece, message):
    monkeypatch.setattr(source, "BLOCK", 1000)
    monkeypatch.setattr(source, limit, 20_000)
    monkeypatch.setattr(formats, "as_utf8", None)  # Refused before any of it is parsed.
    with pytest.raises(ValueError, match=message):
        rows_of(write(PACKERS[packing]((TSV * 600 + piece * 30_000).encode())))


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"lines": True}])
def test_json_as_one_list_or_as_lines(write, options):
    assert rows_of(write(pd.DataFrame(ROWS, columns=list("spo")).to_json(orient="records", **options))) == ROWS
    assert rows_of(write(json.dumps(ROWS, indent=options.get("indent")))) == ROWS


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_parquet_in_any_encoding(write, encoding):
    frame = pd.DataFrame(ROWS, columns=list("spo"))
    assert rows_of(write(frame.to_parquet(use_dictionary=False, column_encoding=encoding))) == ROWS


def test_a_label_that_parquet_stores_once_counts_for_each_row(write, monkeypatch):
    path = write(pd.DataFrame({"s": ["a" * 1000] * 1000, "p": "r", "o": "b"}).to_parquet())
    monkeypatch.setattr(source, "MAX_BYTES", 100_000)
    with pytest.raises(ValueError, match="larger than the limit"):
        rows_of(path)


@pytest.mark.parametrize("form", ["xlsx", "CSV"])
def test_a_failed_formula_is_a_gap(write, form):
    path = write(WRITERS[form](["head", "relation", "tail"], [*ROWS, ["#N/A", "r", "a"], ["a", "r", "#REF!"]]))
    with pytest.raises(ValueError, match="4 has no head") as refusal:
        rows_of(path)
    assert rows_of(path, **dict(advice(refusal.value))) == ROWS


@pytest.mark.parametrize("form", ["TSV", "quoted CSV"])
def test_a_long_cell_in_an_unused_column(write, form):
    rows = [[*ROWS[0], "long, " * 50_000], ROWS[1], [*ROWS[1], "short"]]
    assert rows_of(write(WRITERS[form](["head", "relation", "tail", "text"], rows)))[:2] == ROWS


def test_the_package_starts_without_heavy_libraries():
    code = "import sys; from pykeen_transa.io.reader import read; read([('a', 'r', 'b')]); "
    code += "assert not {'torch', 'pykeen', 'openpyxl', 'pyoxigraph', 'xopen', 'pyarrow.parquet'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
