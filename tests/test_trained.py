"""Predicting, classifying, explaining and storing, by label."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import train
from pykeen.datasets import Nations

from pykeen_transa import UnknownLabelError, from_pipeline, load

VERSION_1 = Path(__file__).parent / "data" / "model-v1"
QUERY = {"head": "usa", "relation": "embassy", "tail": "cuba"}


@functools.cache
def convert(inverse):
    result = train(dataset_kwargs={"create_inverse_triples": inverse})
    return from_pipeline(result, Nations().validation, Nations().testing, evidence=False)


@pytest.fixture(params=[False, True], ids=["plain", "inverse"])
def trained(request):
    return convert(request.param)


def known_rows():
    return {tuple(row) for part in Nations().factory_dict.values() for row in part.triples.tolist()}


def score_from_exports(trained, head, relation, tail):
    entities, relations, matrices = trained.entity_embeddings(), trained.relation_embeddings(), trained.matrices()
    scores = []
    for inverse, (start, end) in enumerate([(head, tail), (tail, head)][: 1 + trained.model.use_inverse_triples]):
        a = (entities.loc[start] + relations.loc[relation, bool(inverse)] - entities.loc[end]).abs().to_numpy()
        scores.append(-np.sqrt(a @ matrices.loc[relation, bool(inverse)].to_numpy() @ a))
    return np.mean(scores)


@pytest.mark.parametrize("target", QUERY)
@pytest.mark.parametrize("include_known", [False, True])
def test_predictions_by_label(trained, target, include_known):
    given_parts = {name: label for name, label in QUERY.items() if name != target}
    rows = [tuple((QUERY | {target: label}).values()) for label in trained.labels.of_column(target)]
    rows = [row for row in rows if row[0] != row[2] and (include_known or row not in known_rows())]
    expected = sorted(((score_from_exports(trained, *row), row) for row in rows), reverse=True)
    found = trained.predict(**given_parts, k=99, include_known=include_known)
    assert list(found.columns) == ["head", "relation", "tail", "score", "probability", "distance"]
    assert [tuple(row) for row in found.to_numpy()[:, :3]] == [row for _, row in expected]
    assert found["score"].tolist() == pytest.approx([score for score, _ in expected], rel=1e-5)


def test_one_score_stands_for_a_triple(trained):
    score = pytest.approx(score_from_exports(trained, *QUERY.values()), rel=1e-5)
    assert trained.classify([list(QUERY.values())])["score"].item() == score
    assert -trained.explain(**QUERY)["contribution"].sum() == score
    assert trained.matrix("embassy").equals(trained.matrices().loc["embassy", False].reset_index(drop=True))
    assert trained.explain(relation="embassy").sort_values("dimension")["diagonal"].tolist() == pytest.approx(
        np.diag(trained.matrix("embassy"))
    )
    assert trained.explain()["relation"].tolist() == trained.relation_embeddings().reset_index()["relation"].tolist()


def test_candidates(trained):
    found = trained.predict("usa", "embassy", candidates=["uk", "cuba", "uk"], include_known=True)
    assert sorted(found["tail"]) == ["cuba", "uk"]
    assert trained.predict("usa", "embassy", candidates=[]).empty
    with pytest.raises(UnknownLabelError, match=r"Unknown entity 'Cubba'. Closest: 'cuba'"):
        trained.predict("usa", "embassy", candidates=["Cubba"])


def test_bad_queries_leave_the_others_answered(trained):
    queries = [["usa", "embasy", "?"], [None, "militaryactions", "uk"], ["usa", "", ""], ["usa", "?", "uk"]]
    answers = trained.predict_many(queries, k=2)
    assert answers["query"].tolist() == [1, 2, 2, 3, 4, 4]
    assert answers["score"].isna().tolist() == answers["problem"].notna().tolist() == [1, 0, 0, 1, 0, 0]
    assert answers["problem"][0].startswith("Unknown relation 'embasy'. Closest: 'embassy'")
    assert answers["head"][1:3].tolist() == trained.predict(None, "militaryactions", "uk", 2)["head"].tolist()


def test_classify_keeps_order_repeats_and_unknown_labels(trained):
    rows = [["usa", "embassy", "uk"], ["mars", "embassy", "uk"], ["cuba", "ngo", "uk"], ["usa", "embassy", "uk"]]
    judged = trained.classify(rows)
    assert judged.to_numpy()[:, :3].tolist() == rows
    assert judged["verdict"].isna().tolist() == judged["problem"].notna().tolist() == [False, True, False, False]
    assert judged.iloc[0].equals(judged.iloc[3])


def test_labels_stay_text_in_pictures():
    trained = load(VERSION_1)
    for parts in ({"relation": r"$\nocommand$"}, {"head": "=1+1", "relation": r"$\nocommand$", "tail": "007"}):
        figure = trained.plot(**parts)
        assert figure._repr_png_().startswith(b"\x89PNG")
        assert r"$\nocommand$" in figure.get_suptitle()


def test_a_classified_frame_keeps_its_index_and_columns(trained):
    rows = [["usa", "embassy", "uk"], ["mars", "embassy", "uk"], ["cuba", "ngo", "uk"]]
    frame = pd.DataFrame(rows, columns=list(QUERY), index=[2, 0, 0]).assign(note=list("abc"), score=0)
    judged, expected = trained.classify(frame), trained.classify(rows)
    pd.testing.assert_frame_equal(judged[[*QUERY, "note"]], frame[[*QUERY, "note"]])
    assert judged.reset_index(drop=True)[list(expected)[3:]].equals(expected.iloc[:, 3:])
    assert frame["score"].tolist() == [0, 0, 0]


def test_integer_ids_with_gaps_stay_integers():
    queries = pd.DataFrame({"head": [7, None], "relation": "is_inverse", "tail": [None, 7]})
    answers = load(VERSION_1).predict_many(queries, k=1, include_known=True)
    assert answers["problem"].isna().all()
    assert (answers["head"][0], answers["tail"][1]) == ("7", "7")


def test_evaluation_leaves_out_and_counts_what_was_trained_on(trained, caplog):
    trained_on, fresh = Nations().training.triples[:300], Nations().testing.triples
    mixed = np.vstack([trained_on, fresh])
    assert trained.evaluate(mixed).equals(trained.evaluate(fresh))
    assert "Left out 300 of the 501 triples" in caplog.text
    assert trained.evaluate_classification(mixed).equals(trained.evaluate_classification(fresh))
    assert trained.rank(mixed).trained == 300
    assert trained.rank(mixed, include_trained=True).summary()["triples"] == 501
    with pytest.raises(ValueError, match="trained on all 300"):
        trained.evaluate(trained_on)


@pytest.mark.parametrize("method", ["rank", "evaluate", "evaluate_classification", "classify", "predict_many"])
def test_a_misspelt_keyword_is_an_error(method):
    triples = [[list(QUERY.values())]] if method in ("classify", "predict_many") else []
    with pytest.raises(TypeError, match="'bye'"):
        getattr(convert(False), method)(*triples, bye="category")
