"""Readable names for ids."""

import gzip

import pandas as pd
import pytest

from pykeen_transa import UnknownLabelError
from pykeen_transa.graph.labels import Labels
from pykeen_transa.graph.name_tables import read_names
from pykeen_transa.graph.names import Names

LABELS = Labels(pd.Index(["1", "2", "3", "4", "cold"], dtype=object), pd.Index(["1", "CtD"], dtype=object))
BY_ID = {"1": "Aspirin", "2": "pain, chronic", "3": "cold", "4": "Théine"}
FRAME = pd.DataFrame({"id": [1, 2, 3, 4, 99], "name": [*BY_ID.values(), "unused"], "kind": "thing"})
SOURCES = {
    "mapping": dict(zip(FRAME["id"], FRAME["name"], strict=True)),
    "Series": FRAME.set_index("id")["name"],
    "DataFrame": FRAME,
    "ids in the index": FRAME.set_index("id"),
    "names first": FRAME[["name", "id"]].set_axis(["a", "b"], axis=1),
    "TSV": FRAME.to_csv(sep="\t", index=False).encode(),
    "packed CSV with an index": gzip.compress(FRAME.iloc[:, ::-1].to_csv().encode()),
    "no header": FRAME.to_csv(index=False, header=False).encode(),
    "neo4j": FRAME.set_axis(["thingId:ID", "name", ":LABEL"], axis=1).iloc[:, ::-1].to_csv(index=False).encode(),
    "JSON Lines": FRAME.to_json(orient="records", lines=True).encode(),
    "Parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("form", SOURCES)
def test_each_source_gives_the_names_of_the_graph(form, tmp_path):
    source = SOURCES[form]
    if isinstance(source, bytes):
        (source := tmp_path / "names").write_bytes(SOURCES[form])
    assert read_names(source, LABELS).by_id == BY_ID


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\tAspirin\n", "none of its ids is in the graph"),
        ("1\tAspirin\n1\tASA\n", "line 2 calls '1' 'ASA', but an earlier one 'Aspirin'"),
        ("1,Aspirin\n2,pain, chronic\n3,cold\n", "line 2 has more than 2 cells"),
        ('{"id": 1, "x": "a", "y": "b"}', "is called name or label"),
        ('{"id": 1, "name": ["a", "b"]}', "not one name"),
    ],
)
def test_bad_names_name_the_cause(content, message, tmp_path):
    (tmp_path / "names").write_text(content)
    with pytest.raises(ValueError, match=f"Cannot read names from .*{message}"):
        read_names(tmp_path / "names", LABELS)


def test_a_name_finds_its_id_but_an_id_wins():
    labels = LABELS.with_names(Names(BY_ID | {"CtD": "treats"}))
    asked = ["1", "Aspirin", "aspirin", "The\u0301ine", "cold"]
    assert [labels.entities[labels.find("head", label)] for label in asked] == ["1", "1", "1", "4", "cold"]
    rows = pd.DataFrame([["Aspirin", "treats", "nothing"]], columns=["head", "relation", "tail"])
    assert labels.encode(rows).tolist() == [[0, 1, -1]]
    assert [labels.relation_names.name(label) for label in labels.relations] == ["1", "treats"]
    assert LABELS.with_names(Names(dict(labels.names.by_id))).names == labels.names


def test_a_shared_name_lists_its_ids_and_an_unknown_one_its_closest():
    labels = LABELS.with_names(Names({"1": "Aspirin", "2": "CAT", "3": "CAT", "4": "cat"}))
    assert labels.find("tail", "cat") == 3
    with pytest.raises(UnknownLabelError, match="'CAT' is the name of 2 ids: '2', '3'"):
        labels.find("tail", "CAT")
    with pytest.raises(UnknownLabelError, match="Closest: 'Aspirin'"):
        labels.find("tail", "asprin")
