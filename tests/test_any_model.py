"""The evidence over any PyKEEN model, and the combined score under PyKEEN's own tools."""

import functools

import numpy as np
import pandas as pd
import pytest
from ordinary_graphs import COLUMNS, clubs, staff
from pykeen.evaluation import RankBasedEvaluator
from pykeen.pipeline import pipeline
from pykeen.predict import predict_target, predict_triples
from pykeen.triples import TriplesFactory

from pykeen_transa import from_pipeline

MODELS = [("TransA", False), ("TransA", True), ("TransE", False), ("ComplEx", True), ("RotatE", False)]


@functools.cache
def run(model, inverse):
    rows = pd.concat([clubs(count=5), staff(count=100)]).to_numpy(str)
    parts = TriplesFactory.from_labeled_triples(rows, create_inverse_triples=inverse).split(
        [0.8, 0.1, 0.1], random_state=0
    )
    options = {"model_kwargs": {"embedding_dim": 8}, "epochs": 2, "random_seed": 0, "use_tqdm": False, "device": "cpu"}
    result = pipeline(training=parts[0], testing=parts[2], model=model, **options)
    return result, parts, from_pipeline(result, parts[1], parts[2])


@pytest.mark.parametrize(("model", "inverse"), MODELS)
def test_pykeens_evaluator_gives_our_mrr(model, inverse):
    result, (training, validation, testing), trained = run(model, inverse)
    known = [training.mapped_triples, validation.mapped_triples]
    metrics = RankBasedEvaluator().evaluate(
        trained.as_pykeen(), testing.mapped_triples, additional_filter_triples=known
    )
    assert metrics.get_metric("mrr") == pytest.approx(trained.rank().summary()["mrr"], abs=1e-5)
    assert metrics.get_metric("mrr") > 2 * result.get_metric("mrr")


@pytest.mark.parametrize(("model", "inverse"), MODELS)
def test_pykeens_predictions_agree_whichever_part_is_asked_for(model, inverse):
    _, (training, _, testing), trained = run(model, inverse)
    combined, triple = trained.as_pykeen(), dict(zip(COLUMNS, testing.triples[0], strict=True))
    score = trained.classify([triple.values()])["score"].item()
    assert predict_triples(combined, triples=testing.mapped_triples[:1]).scores.item() == pytest.approx(score, abs=1e-4)
    for target, label in triple.items():
        given = {part: value for part, value in triple.items() if part != target}
        for targets in (None, [label]):
            answers = predict_target(combined, triples_factory=training, targets=targets, **given).df
            assert answers.set_index(f"{target}_label").loc[label, "score"] == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize(("model", "inverse"), MODELS[2:])
def test_another_model_predicts_discovers_and_gives_reasons(model, inverse):
    trained = run(model, inverse)[2]
    queries = [[head, relation, "?"] for head in trained.labels.entities for relation in trained.labels.relations]
    answers = trained.predict_many(queries, k=5).nlargest(5, "score")
    np.testing.assert_allclose(trained.discover(k=5)["score"], answers["score"], atol=1e-4)
    np.testing.assert_allclose(trained.classify(answers[COLUMNS])["score"], answers["score"], atol=1e-4)
    assert "path" in trained.evidence("e0", "knows", "e9")["kind"].tolist()


def test_what_needs_a_transa_is_refused_with_the_reason(tmp_path):
    trained = run("TransE", False)[2]
    with pytest.raises(TypeError, match="holds the vectors and matrices of a TransA, but this model is a TransE"):
        trained.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
    for call in (
        trained.matrices,
        trained.explain,
        lambda: trained.similar("e0"),
        lambda: trained.update([]),
    ):
        with pytest.raises(TypeError, match="but this model is a TransE"):
            call()


def test_a_model_with_its_training_triples_and_no_leak_from_those():
    result, (training, validation, testing), trained = run("TransE", False)
    leaky = np.concatenate([testing.triples, training.triples])
    direct = from_pipeline(model=result.model, training=training, validation=validation, testing=leaky)
    assert direct.report["test"] == trained.report["test"]
    assert "test" not in from_pipeline(result, testing=training).report
    with pytest.raises(ValueError, match="both `model` and `training`"):
        from_pipeline(model=result.model)
    with pytest.raises(ValueError, match="not what the model was trained on"):
        from_pipeline(model=result.model, training=TriplesFactory.from_labeled_triples(training.triples[:9]))
