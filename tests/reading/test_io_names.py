"""Names, descriptions, types and vectors for ids."""

import gzip

import pandas as pd
import pytest
from reading_files import known

from pykeen_transa.io.names import read_names, read_vectors

KNOWN = known(["1", "2", "3", "4", "cold"], ["0", "1", "CtD"])
BY_ID = {"1": "Aspirin", "2": "pain, chronic", "3": "cold", "4": "Théine", "99": "no facts yet"}
FRAME = pd.DataFrame({"id": [1, 2, 3, 4, 99], "name": BY_ID.values(), "kind": "thing"})
SOURCES = {
    "mapping": dict(zip(FRAME["id"], FRAME["name"], strict=True)),
    "Series": FRAME.set_index("id")["name"],
    "DataFrame": FRAME,
    "ids in the index": FRAME.set_index("id"),
    "names first": FRAME[["name", "id"]].set_axis(["a", "b"], axis=1),
    "TSV": FRAME.to_csv(sep="\t", index=False).encode(),
    "packed CSV with an index": gzip.compress(FRAME.iloc[:, ::-1].to_csv().encode()),
    "no header": FRAME.to_csv(index=False, header=False).encode(),
    "a count, and dates": b"5\n"
    + FRAME[["name", "id"]].assign(born="1900-01-01").to_csv(index=False, header=False).encode(),
    "an unusual header": FRAME[["id", "name"]].set_axis(["drug", "called"], axis=1).to_csv(index=False).encode(),
    "neo4j": FRAME.set_axis(["thingId:ID", "name", ":LABEL"], axis=1).iloc[:, ::-1].to_csv(index=False).encode(),
    "JSON Lines": FRAME.to_json(orient="records", lines=True).encode(),
    "Parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("form", SOURCES)
def test_each_source_gives_the_names(form, write):
    found = read_names(write(SOURCES[form]) if isinstance(SOURCES[form], bytes) else SOURCES[form], KNOWN)
    assert found.names == BY_ID
    assert not found.relation_names


def test_descriptions_and_types_from_several_files(write):
    plain = write("1\tAspirin\ta drug for pain\n2\tpain\tan ache, or worse\n", "plain")
    found = read_names([plain, write("Type,ID\nDrug,1\nDrug,5\n")], KNOWN)
    assert found.names == {"1": "Aspirin", "2": "pain"}
    assert found.descriptions == {"1": "a drug for pain", "2": "an ache, or worse"}
    assert found.types == {"1": "Drug", "5": "Drug"}


def test_names_that_are_the_graphs_labels(write):
    assert read_names(write("name,description\ncold,a virus\n"), KNOWN).descriptions == {"cold": "a virus"}


def test_a_number_is_a_relations_only_in_a_table_about_relations(write):
    found = read_names({0: "Zero", 1: "One", 2: "Two", "CtD": "treats"}, KNOWN)
    assert (found.names, found.relation_names) == ({"0": "Zero", "1": "One", "2": "Two"}, {"CtD": "treats"})
    numbered = known([*"0123"], [*"01"])
    entities, relations = write("4\na\t0\nb\t1\nc\t2\nd\t3\n", "entity2id"), write("2\nr\t0\ns\t1\n", "relation2id")
    found = read_names([relations, entities], numbered)
    assert (found.names, found.relation_names) == (dict(zip("0123", "abcd", strict=True)), {"0": "r", "1": "s"})
    for text in ("relation_id,name\n1,s\n", "id,name,type\n1,s,relation\n"):
        found = read_names(write(text), numbered)
        assert (found.names, found.relation_names) == ({}, {"1": "s"})


def test_an_id_is_found_in_either_spelling():
    assert read_names({"e\u0301": "E"}, known(["é"])).names == {"é": "E"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\tAspirin\n", "none of its ids is in the graph"),
        ("1\tAspirin\n1\tASA\n", "calls '1' 'ASA', but an earlier row calls it 'Aspirin'"),
        ("1,Aspirin\n2,pain, chronic\n3,cold\n", "line 2 has more than 2 cells"),
        ('{"id": 1, "x": "a", "y": "b"}', "is called name or label"),
        ("1,1900-01-01,7\n", "is called name or label"),
        ('{"id": 1, "name": ["a", "b"]}', "not one name"),
    ],
)
def test_bad_names_name_the_cause(content, message, write):
    with pytest.raises(ValueError, match=f"Cannot read names from .*{message}"):
        read_names(write(content), KNOWN)


def test_types_that_look_alike_are_pointed_out(write, caplog):
    read_names(write("id,type\n1,Drug\n2,drug\n"), KNOWN)
    assert "'Drug' and 'drug' count as two types" in caplog.text


@pytest.mark.parametrize("top", ["", "id,x,y\n", "My vectors\n\nid,x,y\n", "sep=,\n,0,1\n"])
def test_vectors_below_titles_and_headers(write, top):
    vectors = read_vectors(write(top + "1,0.5,2\ncold,-1,0\n"), KNOWN)
    assert vectors.T.to_dict("list") == {"1": [0.5, 2], "cold": [-1, 0]}
