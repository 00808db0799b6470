"""Tables as CSV, JSON, workbooks and Turtle."""

import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from reading_files import rows_of

from pykeen_transa.io import writing

LABELS = ["=1+1", "+a", "-a", "@a", "-1.5", "'=a", "007", "#N/A", 'say "é"', "a\r=1+1", "a\r\nb"]
FRAME = pd.DataFrame({"head": LABELS, "relation": "r", "tail": "b", "score": [-1.5, np.nan, np.inf] + [0.0] * 8})


def test_csv_runs_no_formula():
    content = writing.to_csv(FRAME.astype({"head": "category"}))
    assert content.startswith(b"head,relation,tail,score\n'=1+1,r,b,-1.5\n'+a,r,b,\n")
    heads = [row[0] for row in csv.reader(io.StringIO(content.decode(), newline=""))]
    assert heads[1:] == ["'=1+1", "'+a", "'-a", "'@a", "-1.5", "''=a", *LABELS[6:]]


def test_the_guard_comes_off_again(write):
    assert [row[0] for row in rows_of(write(writing.to_csv(FRAME[:7].drop(columns="score"))))] == LABELS[:7]


def test_json_has_exact_labels_and_null():
    records = json.loads(writing.to_json(FRAME))
    assert [record["head"] for record in records] == LABELS
    assert [record["score"] for record in records[:3]] == [-1.5, None, None]
    assert json.loads(writing.to_json({"a": {"b": [np.nan]}})) == {"a": {"b": [None]}}


def test_a_workbook_keeps_text_and_has_a_column_for_verdicts():
    sheet = openpyxl.load_workbook(io.BytesIO(writing.to_xlsx(FRAME[:9]))).active
    assert [cell.value for cell in sheet[1]] == [*FRAME, "verdict"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(label, "s") for label in LABELS[:9]]
    assert [cell.value for cell in sheet["D"][1:4]] == [-1.5, None, None]
    assert not any(cell.value for cell in sheet["E"][1:])
    assert "E2" in sheet.data_validations.dataValidation[0].sqref
    assert openpyxl.load_workbook(io.BytesIO(writing.to_xlsx(FRAME[["score"]]))).active.max_column == 1
    with pytest.raises(ValueError, match="control character"):
        writing.to_xlsx(FRAME.assign(tail="\x01"))


def test_turtle(write):
    rows = [["http://example.org/a", "ex:r", "_:b"], ["urn:x:c", "ex:r", "Mill 5%"]]
    frame, prefixes = pd.DataFrame(rows, columns=["head", "relation", "tail"]), {"ex": "http://example.org/"}
    with pytest.raises(ValueError, match=r"'Mill 5%' is no IRI.*`base="):
        writing.to_turtle(frame, prefixes)
    content = writing.to_turtle(frame, prefixes, base="http://mine/")
    assert b"ex:a ex:r _:b ." in content
    assert rows_of(write(content))[1] == ["urn:x:c", "http://example.org/r", "http://mine/Mill%205%25"]
    with pytest.raises(ValueError, match="no valid IRI"):
        writing.to_turtle(frame.assign(tail="http://a b"), prefixes)
    with pytest.raises(ValueError, match="have no relation"):
        writing.to_turtle(frame.drop(columns="relation"))
