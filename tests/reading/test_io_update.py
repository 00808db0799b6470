"""New facts for a trained model, and the sheet of verdicts on its answers."""

import io

import openpyxl
import pandas as pd
import pytest
from reading_files import advice, known, rows_of

from pykeen_transa.io import writing
from pykeen_transa.io.reader import read

KNOWN = known(
    ["1", "2", "3", "4", "007", "=x", "'=y", "two\rlines"],
    ["likes", "sees"],
    names={"1": "300", "2": "Juno", "3": "Heat", "4": "Heat"},
    relation_names={"sees": "has seen"},
)


def added(source, **options):
    return rows_of(source, known=KNOWN, update=True, **options)


def test_head_tail_relation_is_put_in_order_or_refused(write):
    rows = [[f"p{n}", ("likes", "sees")[n % 2], f"p{n * n % 40}"] for n in range(40)]
    text = "".join(f"{head}\t{tail}\t{relation}\n" for head, relation, tail in rows)
    assert added(write(text)) == rows
    path = write(text.replace("likes", "hates").replace("sees", "hears"))
    with pytest.raises(ValueError, match="seems to hold entities") as refusal:
        added(path)
    assert advice(refusal.value)[0] == ("columns", [0, 2, 1])
    with pytest.raises(ValueError, match="seems to hold entities"):
        added([["=x", "Juno", "hates"]])


def test_a_first_row_of_new_labels_is_never_dropped(write):
    assert added(write("Ann,hates,Bo\nBo,likes,2\n")) == [["Ann", "hates", "Bo"], ["Bo", "likes", "2"]]
    path = write("Ann,hates,Bo\n1,likes,2\n")
    with pytest.raises(ValueError, match="may be a header"):
        added(path)
    assert len(added(path, header=False)) == 2


def test_a_cell_is_a_name_unless_it_has_the_form_of_the_ids(caplog):
    assert added([["300", "has seen", "juno"], ["Alien", "likes", "1"]]) == [
        ["300", "sees", "2"],
        ["Alien", "likes", "1"],
    ]
    assert "'juno' for '2'" in caplog.text
    films = known(["/m/01"], names={"/m/01": "300"})
    assert rows_of([["300", "r", "/m/02"]], known=films, update=True) == [["/m/01", "r", "/m/02"]]
    with pytest.raises(ValueError, match=r"'Heat' is the name of 2 ids: \['3', '4'\]"):
        added([["Heat", "likes", "1"]])


SHEET = pd.DataFrame(
    {
        "head": ["007", "=x", "'=y", "two\rlines", "1"],
        "head_name": ["Bond", None, None, None, "300"],
        "relation": "likes",
        "tail": ["1", "2", "3", "4", "2"],
        "score": [0.0, -1.0, -2.0, -3.0, -4.0],
        "probability": [0.5, 0.1, 0.0, 0.0, 0.0],
        "distance": 1.0,
        "reason": "a path, by Juno",
    }
)
VERDICTS = ["accept", "Reject.", "x", "no", None]


def assert_verdicts(source):
    reading = read(source, known=KNOWN, update=True)
    assert reading.rows.to_numpy().tolist() == SHEET[["head", "relation", "tail"]][:4].to_numpy().tolist()
    assert reading.truth.tolist() == [True, False, True, False]


def test_a_sheet_comes_back_as_csv_and_json(write):
    filled = SHEET.assign(verdict=VERDICTS)
    assert_verdicts(write(writing.to_csv(filled)))
    assert_verdicts(write(writing.to_json(filled)))


def test_a_sheet_comes_back_as_a_workbook(write):
    book = openpyxl.load_workbook(io.BytesIO(writing.to_xlsx(SHEET)))
    for row, verdict in enumerate([True, False, 1, 0, None], 2):
        book.active.cell(row, 9, verdict)
    book.save(content := io.BytesIO())
    assert_verdicts(write(content.getvalue()))


def test_a_sheet_whose_labels_a_spreadsheet_has_changed(write):
    saved = pd.read_csv(io.BytesIO(writing.to_csv(SHEET.assign(verdict=VERDICTS))), dtype=str)
    saved = saved.to_csv(sep=";", index=False, lineterminator="\r\n")
    assert_verdicts(write("\ufeff" + saved.replace("007", "7")))
    with pytest.raises(ValueError, match="changed a label into '2-Sep'"):
        added(write(saved.replace("007", "2-Sep")))
