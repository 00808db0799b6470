"""The loop with shared negatives."""

import math

import numpy as np
import pytest
import torch
from helpers import assert_close, assert_same_state, magnitudes, oracle_scores, random_graph, train
from pykeen.datasets import Nations
from pykeen.hpo import hpo_pipeline
from pykeen.pipeline import pipeline
from pykeen.triples import CoreTriplesFactory

from pykeen_transa import SharedTrainingLoop, TransA, adapting, recommended_options
from pykeen_transa.graph.splits import Splits
from pykeen_transa.plugin import shared_loop
from pykeen_transa.plugin.adaptation import Adaptation
from pykeen_transa.training import settings

DIAGONAL = {"metric_form": "diagonal", "metric_update": "step", "entity_constrainer": None, "irreflexive": True}
SHARED = {"training_loop": "shared", "loss": "CrossEntropy"}


def loop_and_batches(graph, model_kwargs=None, batch_size=110, **options):
    model = TransA(triples_factory=graph, loss="CrossEntropy", random_seed=1, **DIAGONAL | (model_kwargs or {}))
    loop = SharedTrainingLoop(model=model, triples_factory=graph, **options)
    return loop, loop._create_training_data_loader(graph, sampler=None, batch_size=batch_size, drop_last=False)


def as_triples(batch, answers):
    triples = torch.stack(torch.broadcast_tensors(batch.anchors[..., None], batch.rows[..., None], answers), dim=-1)
    return torch.cat([triples[:1], triples[1:].flip(-1)])


@pytest.mark.parametrize("inverse", [False, True])
def test_an_epoch_asks_each_query_once_and_leaves_other_answers_in_the_pool_alone(inverse):
    graph = random_graph(400, inverse=inverse)
    loop, batches = loop_and_batches(graph, negatives=20, neighbours=3)
    loop.model.irreflexive_rows.copy_(torch.arange(graph.num_relations) % 2)
    facts, asked = graph._add_inverse_triples_if_necessary(graph.mapped_triples).tolist(), []
    known = set(map(tuple, facts))
    for batch in batches:
        asked += as_triples(batch, batch.own[..., :1]).view(-1, 3).tolist()
        neighbours = as_triples(batch, batch.own[..., 1:]).view(-1, 3).tolist()
        expected = [(h, r, t) in known or (h == t and r % 2 == 1) for h, r, t in neighbours]
        assert batch.own_excluded.flatten().tolist() == expected
        is_loop = (batch.pool == batch.anchors[..., None]) & (batch.rows[..., None] % 2 == 1)
        assert torch.equal(batch.excluded()[..., 3:], is_loop | (batch.pool == batch.own[..., :1]))
    assert sorted(asked) == sorted(facts * (2 - inverse))


def test_neighbours_are_within_two_steps():
    graph = random_graph(150, entities=200)
    batch = next(iter(loop_and_batches(graph, neighbours=4)[1]))
    edges = torch.eye(200).index_put_(tuple(graph.mapped_triples[:, ::2].T), torch.tensor(1.0))
    one, two = edges + edges.T > 0, (edges + edges.T).matrix_power(2) > 0
    near = [step[batch.anchors[..., None], batch.own] | step[batch.own[..., :1], batch.own] for step in (one, two)]
    assert near[1].all()
    assert not near[0].all()


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize(("restated", "spared"), [(18, True), (8, False)])
def test_a_neighbour_that_another_relation_implies_is_no_negative(inverse, restated, spared):
    # Entity 0 has 20 parts under relation 0, and relation 1 says the reverse of some, but not of the last.
    parts = [(0, 0, part) for part in range(1, 21)]
    wholes = [(part, 1, 0) for part in range(1, restated + 1)] + [(20, 1, 21)]
    graph = CoreTriplesFactory(torch.tensor(parts + wholes), 22, 2, create_inverse_triples=inverse)
    batch = next(iter(loop_and_batches(graph, neighbours=200)[1]))
    heads, rows, tails = as_triples(batch, batch.own[..., 1:]).unbind(dim=-1)
    asked = (heads == 20) & (rows == (2 if inverse else 1))
    assert batch.own_excluded[asked & (tails == 0)].unique().tolist() == [spared]
    assert batch.own_excluded[asked & (tails > 0) & (tails < 20)].unique().tolist() == [False]


def test_the_offsets_make_the_pool_stand_in_for_every_entity_once():
    graph = random_graph(30, entities=12)
    batches = loop_and_batches(graph, negatives=8, by_degree=0.75, stand_in=1)[1]
    pools, offsets = map(torch.cat, zip(*(batches._draw_pool() for _ in range(3000)), strict=True))
    assert pools.bincount().max() > 1.5 * pools.bincount().min()
    assert_close(pools.bincount(offsets.exp()) / 3000, torch.ones(12), tolerance=0.05)


@pytest.mark.parametrize(
    ("dim", "negatives", "options"),
    [(19, 21, {}), (32, 37, {"power_norm": True}), (1, 1, {}), (19, 21, {"sparse": True})],
)
def test_the_loss_and_all_gradients_equal_the_formulas(backend, threads, dim, negatives, options):
    threads(2)
    graph, options = random_graph(300), options | {"embedding_dim": dim}
    loop, batches = loop_and_batches(graph, options, negatives=negatives, neighbours=2, stand_in=0.5)
    model, batch = loop.model, next(iter(batches))
    model.metric_weights.uniform_(0.1, 9)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    tables = model.entity_vectors, model.relation_vectors, model.metric_weights
    entities, relations, weights = (table.detach().double().requires_grad_() for table in tables)
    triples = torch.cat([as_triples(batch, batch.own), as_triples(batch, batch.pool)], dim=2)
    h, r, t = triples.unbind(dim=-1)
    f = (weights[r] * (entities[h] + relations[r] - entities[t]) ** 2).sum(dim=-1)
    logits = (-f if model.interaction.power_norm else -f.sqrt()) + torch.cat([torch.zeros(3), batch.offsets])
    logits[..., 1:][batch.excluded()] = -math.inf
    expected = -logits.log_softmax(dim=2)[..., 0].mean()
    (3 * expected).backward()

    with adapting(model, graph, optimizer):
        loss = loop._process_batch(batch, 0, 110)
        (3 * loss).backward()
        optimizer.step()
    assert_close(loss, expected, tolerance=1e-4)
    assert_close(model.entity_vectors.grad.to_dense(), entities.grad, tolerance=1e-3)
    assert_close(model.relation_vectors.grad.to_dense(), relations.grad, tolerance=1e-3)
    assert_close(10 * model.relation_representations[1].moments[0], weights.grad, tolerance=1e-3)


def test_both_sides_score_their_own_triples_under_a_full_matrix():
    loop, batches = loop_and_batches(random_graph(), {"metric_form": "full", "metric_start": "ones"}, 9, negatives=5)
    batch = next(iter(batches))
    triples = torch.cat([as_triples(batch, batch.own), as_triples(batch, batch.pool)], dim=2)
    assert_close(shared_loop._scores(loop.model, batch, mode=None), oracle_scores(loop.model, triples))


@pytest.mark.parametrize(
    "options",
    [
        {"model_kwargs": DIAGONAL | {"sparse": True}, "optimizer": "Adagrad", "optimizer_kwargs": {"lr": 0.3}},
        {"model_kwargs": {"metric_update": "step"}, "loss": "NSSA", "loss_kwargs": {"margin": 1}},
        {"model": "ComplEx", "training_kwargs": {"label_smoothing": 0.1, "sub_batch_size": 100}},
        {"model": "RotatE", "loss": "MarginRanking", "dataset_kwargs": {"create_inverse_triples": True}},
    ],
    ids=["sparse", "full", "ComplEx", "RotatE"],
)
def test_models_and_losses_learn(options):
    losses = train(**SHARED | {"optimizer_kwargs": {"lr": 0.05}, "epochs": 4} | options).losses
    assert losses[-1] < 0.95 * losses[0]


def test_a_checkpoint_resumes_exactly(tmp_path):
    options = SHARED | {"model_kwargs": DIAGONAL, "training_loop_kwargs": {"negatives": 6, "neighbours": 1}}
    saving = {"checkpoint_name": "run.pt", "checkpoint_directory": tmp_path}
    train(epochs=1, training_kwargs=dict(saving), **options)
    assert_same_state(train(epochs=3, training_kwargs=saving, **options).model, train(epochs=3, **options).model)


def test_hpo_with_a_stopper():
    study = hpo_pipeline(
        dataset="Nations",
        model="TransA",
        model_kwargs=DIAGONAL,
        training_kwargs={"num_epochs": 2, "use_tqdm": False},
        stopper="early",
        stopper_kwargs={"frequency": 1},
        n_trials=1,
        **SHARED,
    ).study
    assert study.best_value > 0
    assert "training.batch_size" in study.best_params


def test_an_entity_that_the_model_lacks_is_an_error(backend):
    loop, batches = loop_and_batches(random_graph())
    batch = next(iter(batches))
    batch.own[0, 0, 0] = 10**9
    with pytest.raises(IndexError):
        loop._process_batch(batch, 0, 110)


def test_refusals():
    with pytest.raises(ValueError, match="negatives must be a whole number of at least 1, but got 0"):
        train(training_loop_kwargs={"negatives": 0}, **SHARED)
    with pytest.raises(ValueError, match="by_degree must be a number from 0 to 1"):
        train(training_loop_kwargs={"by_degree": 2}, **SHARED)


@pytest.mark.parametrize("form", ["full", "diagonal"])
def test_the_papers_rule_sums_over_the_batchs_own_negatives(form, monkeypatch):
    monkeypatch.setattr("pykeen_transa.plugin.adaptation._CHUNK", 200)  # Several parts.
    graph, options = random_graph(), {"metric_update": "paper", "metric_form": form, "embedding_dim": 5}
    loop, batches = loop_and_batches(graph, options, 20, negatives=7, neighbours=2)
    batch, adaptation = next(iter(batches)), Adaptation(loop.model, graph)
    adaptation.finish_batch(batch)
    triples = torch.cat([as_triples(batch, batch.own), as_triples(batch, batch.pool)], dim=2).flatten(0, 1)
    kept = ~batch.excluded().flatten(0, 1)
    expected = torch.zeros(4, 5, 5)
    for own, own_kept in zip(triples, kept, strict=True):
        a = torch.from_numpy(np.stack([magnitudes(loop.model, triple) for triple in own]))
        negatives = a[1:][own_kept]
        expected[own[0, 1]] += a[0].outer(a[0]) - negatives.T @ negatives / len(negatives)
    if form == "full":
        assert_close(adaptation.outer_products.triu(), expected.triu())
    else:
        assert_close(adaptation.outer_products, expected.diagonal(dim1=1, dim2=2))


def test_hpo_leaves_out_options_without_effect():
    fixed = {"model_kwargs": DIAGONAL | {"metric_update": "fixed"}, "epochs": 1, "training_kwargs": {"use_tqdm": False}}
    searched = hpo_pipeline(dataset="Nations", model="TransA", n_trials=1, **SHARED | fixed).study.best_params
    assert {name for name in searched if name.startswith("model.")} == {"model.embedding_dim", "model.metric_scale"}


def test_recommended_options_are_fits_and_run_in_the_pipeline():
    dataset = Nations(create_inverse_triples=True)
    options = recommended_options(dataset.training)
    fits = settings.choose(Splits.make(dataset.training, hold_out=False))
    assert options | {"dataset_kwargs": fits["dataset_kwargs"]} == fits | {"evaluator": "TransA"}
    assert pipeline(dataset=dataset, use_tqdm=False, **settings.override(options, 16, 8, 0)).get_metric("mrr") > 0.6


@pytest.mark.parametrize(
    ("triples", "entities", "form", "neighbours"),
    [(900, 20, "full", 0), (900, 900, "diagonal", 8), (12000, 900, "diagonal", 0)],
)
def test_the_settings_follow_the_graph(triples, entities, form, neighbours):
    options = recommended_options(random_graph(triples, entities))
    assert options["model_kwargs"]["metric_form"] == form
    assert options["training_loop_kwargs"].get("neighbours", 0) == neighbours
