"""Between labels and ids: spellings, names and the factory of `read_triples`."""

import pandas as pd
import pytest

from pykeen_transa import UnknownLabelError, read_triples
from pykeen_transa.graph.labels import Labels
from pykeen_transa.io.labels import Annotations
from pykeen_transa.io.reader import read

LABELS = Labels(pd.Index(["1", "2", "3", "4", "cold"], dtype=object), pd.Index(["1", "CtD"], dtype=object))
BY_ID = {"1": "Aspirin", "2": "pain, chronic", "3": "cold", "4": "Théine"}


def test_a_name_finds_its_id_but_an_id_wins():
    labels = LABELS.annotated(Annotations(names=BY_ID, relation_names={"CtD": "treats"}))
    asked = ["1", "Aspirin", "aspirin", "The\u0301ine", "cold"]
    assert [labels.entities[labels.find("head", label)] for label in asked] == ["1", "1", "1", "4", "cold"]
    rows = pd.DataFrame([["Aspirin", "treats", "nothing"]], columns=["head", "relation", "tail"])
    assert labels.encode(rows).tolist() == [[0, 1, -1]]
    assert [labels.names_of("relation").name(label) for label in labels.relations] == ["1", "treats"]


def test_a_shared_name_lists_its_ids_and_an_unknown_one_its_closest():
    labels = LABELS.annotated(Annotations(names={"1": "Aspirin", "2": "CAT", "3": "CAT", "4": "cat"}))
    assert labels.find("tail", "cat") == 3
    with pytest.raises(UnknownLabelError, match="'CAT' is the name of 2 ids: '2', '3'"):
        labels.find("tail", "CAT")
    with pytest.raises(UnknownLabelError, match="Closest: 'Aspirin'"):
        labels.find("tail", "asprin")


@pytest.mark.parametrize(("known", "asked"), [("é", "e\u0301"), ("e\u0301", "é"), (" a", "a"), ("a", " a")])
def test_a_label_is_found_in_another_spelling(known, asked):
    assert Labels(pd.Index(["b", known]), pd.Index(["r"])).find("head", asked) == 1


def test_spellings_that_a_model_tells_apart_stay_apart():
    labels = Labels(pd.Index(["a", " a", "é", "e\u0301", "7.0"]), pd.Index(["r"]))
    for rows, ids in [
        ([[" a", "r", "a"], ["e\u0301", "r", "é"]], [[1, 0, 0], [3, 0, 2]]),
        ([[7.0, "r", "a"]], [[4, 0, 0]]),
    ]:
        assert labels.encode(read(rows, known=labels).rows).tolist() == ids


def test_the_factory_has_the_exact_labels_and_duplicates_are_reported(caplog):
    rows = [["NA", "is_inverse", "null"], ["007", "is_inverse", "7"], ["北京", "has", "NA"]]
    factory = read_triples([*rows, rows[0]], create_inverse_triples=True)
    assert sorted(factory.triples.tolist()) == sorted(rows)
    assert factory.num_relations == 4
    assert "Dropped 1 duplicate triples of 4" in caplog.text


def test_false_rows_alone_are_no_graph():
    with pytest.raises(ValueError, match="All 1 rows are marked as false"):
        read_triples([["a", "r", "b", "no"]], truth_column=3)
