"""The diagonal form, the rule for each step, and irreflexive relations."""

import numpy as np
import pytest
import torch
from helpers import assert_close, assert_valid_matrices, oracle_scores, random_graph, train
from pykeen.triples import CoreTriplesFactory

from pykeen_transa import TransA, adapting
from pykeen_transa.core.update import MetricRule


def diagonal_model(graph, **options):
    model = TransA(triples_factory=graph, embedding_dim=19, metric_form="diagonal", random_seed=1, **options)
    model.metric_weights.uniform_(0, 2)
    return model.eval()


def all_triples(graph):
    sizes = graph.num_entities, graph.num_relations, graph.num_entities
    return torch.cartesian_prod(*map(torch.arange, sizes)).view(*sizes, 3)


def scores_by_each_method(model, triples):
    """Score the (entities, relations, entities, 3) triples through each of the four methods."""
    entities, relations = triples.shape[:2]
    return [
        model.score_hrt(triples.view(-1, 3)).view(entities, relations, entities),
        model.score_t(triples[:, :, 0, :2].flatten(0, 1)).view(entities, relations, entities),
        model.score_h(triples[0, :, :, 1:].flatten(0, 1)).view(relations, entities, entities).permute(2, 0, 1),
        model.score_r(triples[:, 0, :, ::2].flatten(0, 1)).view(entities, entities, relations).permute(0, 2, 1),
    ]


@torch.no_grad()
def test_all_methods_give_the_formula_even_for_near_pairs():
    graph = random_graph(entities=11)
    model = diagonal_model(graph)
    model.entity_vectors[1] = model.entity_vectors[0] + model.relation_vectors[0] + 1e-4
    assert model.metric_weights.shape == (4, 19)
    assert model.metric_matrices.shape == (4, 19, 19)
    for scores in scores_by_each_method(model, all_triples(graph)):
        assert_close(scores, oracle_scores(model, all_triples(graph)), tolerance=5e-6)


@pytest.mark.parametrize("method", ["score_hrt", "score_t"])
def test_the_sums_are_the_diagonal_of_a_full_models(method):
    graph, moved = random_graph(), []
    for form in ("full", "diagonal"):
        model = TransA(triples_factory=graph, metric_form=form, metric_update="step", random_seed=1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        with adapting(model, graph, optimizer):
            batch = graph.mapped_triples if method == "score_hrt" else graph.mapped_triples[:, :2]
            scores = getattr(model, method)(batch)
            (scores * torch.arange(scores.numel()).sin().view_as(scores)).sum().backward()
            optimizer.step()
        moved.append(model.relation_representations[1].moments[0])
    assert moved[1].abs().min() > 0
    assert_close(moved[1], moved[0].diagonal(dim1=1, dim2=2), tolerance=1e-4)


def test_a_step_is_adams_within_the_bounds():
    rule = MetricRule("step", "identity", scale=2.0, norm=2, prior=20.0, rate=0.5, form="diagonal")
    weights, counts = torch.full((1, 5), 2.0), torch.tensor([60.0])
    twin = weights.clone().requires_grad_()
    adam = torch.optim.Adam([twin], lr=0.04 * 0.5 * 2.0 * 60 / 80, betas=(0.9, 0.997), eps=1e-12)
    moments, steps = torch.zeros(2, 1, 5), torch.tensor(0)
    for step in range(120):
        twin.grad = torch.tensor([[1.0, -1.0, np.sin(step), 0.0, 1e-3]], dtype=torch.float32)
        adam.step()
        twin.data.clamp_min_(0)
        rule.step_(weights, twin.grad, counts, moments, steps, length=1.0)
    assert weights[0, 0] == 0
    assert_close(weights, twin.data, tolerance=1e-4)


@pytest.mark.parametrize(
    ("form", "update"), [("diagonal", "loss"), ("diagonal", "paper"), ("diagonal", "step"), ("full", "step")]
)
def test_each_rule_moves_each_form(form, update):
    model = train({"metric_form": form, "metric_update": update}).model
    assert_valid_matrices(model.metric_matrices)
    assert (model.metric_matrices - torch.eye(8)).abs().max() > 1e-3
    assert not any(parameter is model.metric_weights for parameter in model.parameters())


def test_steps_follow_the_learning_rates_schedule():
    schedule = {"lr_scheduler": "Exponential", "lr_scheduler_kwargs": {"gamma": 0.0}}
    models = [train({"metric_form": "diagonal", "metric_update": "step"}, epochs=n, **schedule).model for n in (1, 2)]
    assert torch.equal(models[0].metric_weights, models[1].metric_weights)


def test_refusals():
    graph = random_graph()
    with pytest.raises(ValueError, match="need metric_form='full'"):
        TransA(triples_factory=graph, metric_form="diagonal", metric_mirrors=1)
    model = TransA(triples_factory=graph, metric_update="step", random_seed=0)
    with pytest.raises(ValueError, match="follows the optimizer"), adapting(model, graph):
        pass


@torch.no_grad()
@pytest.mark.parametrize("inverse", [False, True])
def test_self_loops_come_last_unless_the_relation_has_many(inverse):
    pairs = [(h, t) for h in range(9) for t in range(9) if h != t]
    stray, usual = [(h, 0, t) for h, t in [*pairs, (0, 0)]], [(h, 1, t) for h, t in [*pairs, (0, 0), (1, 1)]]
    graph = CoreTriplesFactory(torch.tensor(stray + usual), 9, 2, create_inverse_triples=inverse)
    model, triples = diagonal_model(graph, irreflexive=True), all_triples(graph)
    last = (triples[..., 0] == triples[..., 2]) & (triples[..., 1] < 1 + inverse)
    for scores in scores_by_each_method(model, triples):
        assert torch.equal(scores == torch.finfo().min, last)
        assert_close(scores[~last], oracle_scores(model, triples)[~last])
    assert diagonal_model(graph).score_hrt(triples[last]).min() > -10
