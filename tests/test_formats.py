"""Each file format, the packing around it, and the limits."""

import datetime
import gzip
import io
import os
import sys
import tarfile

import pandas as pd
import pytest
from graph_files import PACKERS, advice, rows_of, workbook, zipped

from pykeen_transa.graph.formats import limits, source, splitting, vocabulary

ROWS = [["a", "r", "b"], ["b", "r", "café"]]
TSV = "a\tr\tb\nb\tr\tcafé\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="graph"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_encoding_without_a_mark_is_not_guessed(write, encoding):
    path = write(TSV.replace("é", "é" if encoding == "cp1252" else "e").encode(encoding))
    with pytest.raises(ValueError, match="it is not") as refusal:
        rows_of(path)
    assert advice(refusal.value) == [("encoding", encoding)]
    assert rows_of(path, encoding=encoding)[0] == ROWS[0]


def test_nothing_depends_on_where_blocks_and_batches_end(write, monkeypatch):
    monkeypatch.setattr(source, "_BLOCK", 5)
    monkeypatch.setattr(vocabulary, "_BATCH_CELLS", 2)
    monkeypatch.setattr(vocabulary, "_ROUND_BYTES", 1)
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
        (zipped(TSV)[:-30], "zip archive that does not open"),
        (tarred(), "tar archive"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        ('<?xml version="1.0"?>', "Turtle or N-Triples"),
        (pd.DataFrame(ROWS, columns=list("spo")).to_parquet()[:-9], "damaged Parquet"),
        ('[{"s": "a", "p": "r", "o": "b"}]', "one record on each line"),
        ('[\n  {"s": "a", "p": "r", "o": "b"}\n]', "line 1 is not a whole JSON record"),
        ('{"s": "a", "p": "r", "o": ["b", "c"]}', "line 1 has a list or a record as its tail"),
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
    monkeypatch.setattr(source, "_BLOCK", 1000)
    monkeypatch.setattr(limits, limit, 20_000)
    if packing != "plain":  # Refused before any of it is parsed.
        monkeypatch.setattr(splitting, "_Splitter", None)
    with pytest.raises(ValueError, match=message):
        rows_of(write(PACKERS[packing]((TSV * 600 + piece * 30_000).encode())))
