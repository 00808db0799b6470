"""The torch path on each device at hand. The CUDA cases are skipped where there is none."""

import copy

import pytest
import torch
from helpers import assert_adapted, assert_close, oracle_scores, random_graph, random_model, train
from pykeen.datasets import Nations

from pykeen_transa import TransA, TransAEvaluator, adapting, fit, load, top_k

GRAPH = random_graph(600)
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))
pytestmark = pytest.mark.parametrize("device", ["cpu", CUDA])


def all_scores(model, triples):
    scores = model.score_h(triples[:, 1:]), model.score_r(triples[:, ::2]), model.score_t(triples[:, :2])
    picked = [each.gather(1, triples[:, [column]]) for column, each in enumerate(scores)]
    return torch.cat([model.score_hrt(triples), *picked], dim=1)


@pytest.mark.parametrize("autocast", [False, True])
def test_scores_gradients_and_the_update(device, autocast):
    reference = random_model(GRAPH).double()
    model, triples = copy.deepcopy(reference).float().to(device), GRAPH.mapped_triples[:50]
    expected = oracle_scores(model, triples)[:, None].expand(-1, 4)
    with adapting(model, GRAPH), torch.autocast(device, torch.bfloat16, enabled=autocast):
        scores = all_scores(model, triples.to(device))
        scores.sum().backward()
    with adapting(reference, GRAPH):
        all_scores(reference, triples).sum().backward()
    assert_close(scores, expected)
    assert_close(model.entity_vectors.grad, reference.entity_vectors.grad)
    assert_close(model.metric_matrices, reference.metric_matrices)


@pytest.mark.parametrize("form", ["diagonal", "full"])
def test_ranks_and_top_k(device, form):
    reference = TransA(triples_factory=GRAPH, metric_form=form, irreflexive=True, random_seed=0)
    triples = GRAPH.mapped_triples[:50]
    models = reference, copy.deepcopy(reference).to(device)
    assert_close(*(top_k(model, triples[:, :2], known=triples).scores for model in models))
    for filtered in (False, True):
        mrrs = [TransAEvaluator(filtered=filtered).evaluate(model, triples).get_metric("mrr") for model in models]
        assert mrrs[0] == pytest.approx(mrrs[1])


@pytest.mark.parametrize("options", [{"model_kwargs": {"metric_update": "paper"}}, {"training_loop": "lcwa"}])
def test_training(device, options):
    assert_adapted(train(device=device, **options).model)


def test_a_model_folder_loads_on_cpu(device, tmp_path):
    trained = fit(Nations().training, tmp_path / "model", epochs=2, device=device, progress=False)
    loaded = load(tmp_path / "model")
    assert (trained.model.device.type, loaded.model.device.type) == (device, "cpu")
    assert loaded.predict("usa", "ngo")["score"].tolist() == pytest.approx(
        trained.predict("usa", "ngo")["score"].tolist(), rel=1e-4
    )
