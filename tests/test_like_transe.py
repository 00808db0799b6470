"""What works with PyKEEN's TransE works with TransA, or stops with a reason."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_adapted, assert_close, assert_same_state, oracle_scores, random_graph, random_model, train
from pykeen.datasets import Nations
from pykeen.hpo import hpo_pipeline
from pykeen.losses import loss_resolver
from pykeen.models import ERModel
from pykeen.models.uncertainty import predict_hrt_uncertain
from pykeen.nn import Embedding, NodePieceRepresentation, TextRepresentation, TransformedRepresentation
from pykeen.nn.init import PretrainedInitializer
from pykeen.training import SLCWATrainingLoop
from pykeen.training.callbacks import TrainingCallback

from pykeen_transa import TransA, TransAEvaluator, adapting, top_k

GRAPH = random_graph(inverse=True)
TRIPLES = GRAPH.mapped_triples[:9]
STEPS = [({"sparse": True}, "adagrad"), ({}, "adam")]


def trained(model, optimizer="adam", **options):
    loop = SLCWATrainingLoop(model=model, triples_factory=GRAPH, optimizer=optimizer, optimizer_kwargs={"lr": 0.1})
    loop.train(GRAPH, num_epochs=2, use_tqdm=False, **options)
    return model


@pytest.mark.parametrize(("options", "optimizer"), STEPS)
def test_pretrained_vectors_from_a_data_frame(backend, options, optimizer):
    vectors = np.random.default_rng(0).normal(size=(37, 19)).astype(np.float32)
    column_major = torch.tensor(pd.DataFrame(vectors.astype(np.float64)).to_numpy().copy(order="F"))
    assert not column_major.is_contiguous()
    plain, odd = (
        trained(random_model(GRAPH, entity_initializer=PretrainedInitializer(start), **options), optimizer)
        for start in (torch.from_numpy(vectors), column_major)
    )
    assert_same_state(plain, odd)


@pytest.mark.parametrize(("options", "optimizer"), STEPS)
def test_column_major_vectors_that_are_assigned(backend, options, optimizer):
    class Transpose(TrainingCallback):
        def pre_batch(self, **kwargs):
            self.model.entity_vectors.data = self.model.entity_vectors.data.T.contiguous().T

    plain, odd = (trained(random_model(GRAPH, **options), optimizer, callbacks=each) for each in (None, Transpose()))
    assert not odd.entity_vectors.is_contiguous()
    assert_close(odd.entity_vectors, plain.entity_vectors, 1e-3)


def features():
    base = Embedding.from_pretrained(torch.rand(37, 5, generator=torch.Generator().manual_seed(0)))
    return TransformedRepresentation(transformation=torch.nn.Linear(5, 8), base=base)


def text():
    labels = [f"entity {'abcdefg'[i % 7]}{'uvwxyz'[i // 7]}" for i in range(37)]
    return TextRepresentation(
        labels=labels, encoder="characterembedding", encoder_kwargs={"dim": 8, "aggregation": "mean"}
    )


REPRESENTATIONS = {
    "normalizer": lambda: {"entity_representations_kwargs": {"normalizer": torch.tanh}},
    "dropout": lambda: {"entity_representations_kwargs": {"dropout": 0.2}},
    "by name": lambda: {"entity_representations": "embedding"},
    "features": lambda: {"entity_representations": features()},
    "text": lambda: {"entity_representations": text()},
    "node piece": lambda: {
        "entity_representations": NodePieceRepresentation,
        "entity_representations_kwargs": {"triples_factory": GRAPH, "token_representations_kwargs": {"shape": 8}},
    },
}


@pytest.mark.parametrize(
    ("kind", "form", "rule"),
    [
        *((kind, "full", "loss") for kind in REPRESENTATIONS),
        ("text", "full", "paper"),
        ("features", "diagonal", "step"),
    ],
)
def test_any_entity_representation_trains_and_all_methods_agree(backend, kind, form, rule):
    options = {"embedding_dim": 8, "metric_form": form, "metric_update": rule, "random_seed": 0}
    model = trained(TransA(triples_factory=GRAPH, **options, **REPRESENTATIONS[kind]()))
    assert_adapted(model)
    expected = oracle_scores(model, TRIPLES)[:, None]
    assert all(module.training for module in model.modules()), "reading the vectors must leave the mode alone"
    model.eval()
    assert_close(model.score_hrt(TRIPLES), expected)
    assert_close(model(*TRIPLES[0]), expected[0, 0])
    assert_close(ERModel.score_hrt(model, TRIPLES), expected)
    assert_close(model.score_t(TRIPLES[:, :2]).gather(1, TRIPLES[:, 2:]), expected, 1e-3)
    assert_close(model.score_t(TRIPLES[:, :2], tails=TRIPLES[:, 2:]), expected)
    assert_close(model.score_h(TRIPLES[:, 1:]).gather(1, TRIPLES[:, :1]), expected, 1e-3)
    assert_close(model.score_r(TRIPLES[:, ::2]).gather(1, TRIPLES[:, 1:2]), expected, 1e-3)
    assert_close(top_k(model, TRIPLES[:, :2], k=3).scores, model.predict_t(TRIPLES[:, :2]).topk(3).values, 1e-3)


@pytest.mark.parametrize("rule", ["loss", "paper"])
def test_a_plain_embedding_adapts_as_our_table_does(backend, rule):
    ours = random_model(GRAPH, metric_update=rule, entity_constrainer=None, regularizer="lp")
    theirs = random_model(GRAPH, metric_update=rule, entity_representations=Embedding, regularizer="lp")
    theirs.load_state_dict(ours.state_dict())
    for model in (ours, theirs):
        torch.manual_seed(0)
        with adapting(model, GRAPH):
            (model.score_hrt(TRIPLES).sum() + model.collect_regularization_term()).backward()
    assert_close(theirs.metric_matrices, ours.metric_matrices)
    assert_close(next(theirs.entity_representations.parameters()).grad, ours.entity_vectors.grad)


def test_a_normalizer_that_is_set_later(backend):
    model = random_model(GRAPH)
    plain = copy.deepcopy(model)
    model.entity_representations[0].normalizer = torch.sin
    plain.entity_vectors.data.sin_()
    assert_close(model.score_hrt(TRIPLES), plain.score_hrt(TRIPLES))
    ranks = [TransAEvaluator(filtered=False).evaluate(each, TRIPLES).get_metric("mr") for each in (model, plain)]
    assert ranks[0] == ranks[1]


def test_dropout_gives_uncertainty(backend):
    model = random_model(GRAPH, entity_representations_kwargs={"dropout": 0.3})
    assert predict_hrt_uncertain(model, TRIPLES).uncertainty.min() > 0
    assert torch.equal(model.predict_hrt(TRIPLES), model.predict_hrt(TRIPLES)), "dropout must be off again"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embedding_dim": 9}, r"has the shape \(8,\), but embedding_dim is 9"),
        ({"sparse": True}, "sparse is for TransA's own table"),
        ({"metric_mirrors": 1}, "metric_mirrors is for"),
        ({"entity_initializer": "normal"}, "entity_initializer is for"),
        ({"entity_constrainer": "clamp"}, "entity_constrainer is for"),
    ],
)
def test_options_that_do_not_fit_a_representation(options, message):
    with pytest.raises(ValueError, match=message):
        TransA(triples_factory=GRAPH, entity_representations=features(), **{"embedding_dim": 8} | options)


@pytest.mark.parametrize("loss", sorted(loss_resolver.lookup_dict))
def test_the_matrices_adapt_under_every_loss(loss):
    assert_adapted(trained(random_model(GRAPH, 8, loss=loss)))


def test_the_number_of_parameters_includes_the_matrices():
    full, diagonal = (TransA(triples_factory=Nations().training, metric_form=form) for form in ("full", "diagonal"))
    assert full.num_parameters == (14 + 55) * 50 + 55 * 50 * 50
    assert full.num_parameter_bytes == 4 * full.num_parameters
    assert diagonal.num_parameters == (14 + 55) * 50 + 55 * 50


def test_a_dimension_too_small_for_the_mirrors_fails_only_its_trial():
    result = hpo_pipeline(
        training=GRAPH,
        testing=random_graph(),
        validation=random_graph(),
        model="TransA",
        model_kwargs={"metric_mirrors": 3},
        model_kwargs_ranges={"embedding_dim": {"type": "categorical", "choices": [4]}},
        n_trials=2,
    )
    assert [trial.state.name for trial in result.study.trials] == ["FAIL", "FAIL"]


def test_a_checkpoint_is_refused_by_a_model_with_a_normalizer(tmp_path):
    checkpoint = {"checkpoint_name": "run", "checkpoint_directory": tmp_path}
    train(training_kwargs=checkpoint)
    with pytest.raises(RuntimeError, match="different training loop setup"):
        train({"entity_representations_kwargs": {"normalizer": "normalize"}}, training_kwargs=checkpoint)


def test_a_loss_with_a_margin_that_only_pulls_for_now_leaves_the_matrices_alone():
    model = train(loss="NSSA", loss_kwargs={"margin": 1e-3}, model_kwargs={"metric_scale": 100.0}, epochs=1).model
    assert torch.equal(model.metric_matrices, 100 * torch.eye(8).expand_as(model.metric_matrices))
