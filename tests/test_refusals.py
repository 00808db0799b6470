"""Nothing trains a non-TransA in silence."""

import copy

import pytest
import torch
from helpers import assert_adapted, random_graph, random_model, train
from pykeen.models import ERModel
from pykeen.pipeline import pipeline
from pykeen.training import SLCWATrainingLoop

from pykeen_transa import TransA, TransACallback, adapting

GRAPH = random_graph()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("embedding_dim", 0),
        ("embedding_dim", 2.5),
        ("metric_update", "Loss"),
        ("metric_start", "zeros"),
        ("metric_scale", 0),
        ("metric_scale", float("nan")),
        ("metric_norm", 3),
        ("metric_prior", -1),
        ("metric_rate", 0),
        ("metric_rate", "0.1"),
        ("metric_mirrors", 0.5),
        ("power_norm", "no"),
        ("sparse", None),
    ],
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .* but got {value!r}"):
        TransA(triples_factory=GRAPH, **{name: value})


def test_matrices_beyond_memory():
    with pytest.raises(MemoryError, match=r"4 x 1,000,000 x 1,000,000 numbers take 16,000.0 GB.* GB are available"):
        TransA(triples_factory=GRAPH, embedding_dim=10**6)


def test_the_interaction_alone():
    with pytest.raises(ValueError, match="Write model='TransA'"):
        pipeline(dataset="Nations", interaction="TransA", dimensions=4)


def test_the_callback_with_another_model():
    with pytest.raises(ValueError, match="needs a TransA, but the model is a TransE"):
        train(model="TransE", training_kwargs={"callbacks": TransACallback()})


def clipping(name, **options):
    return {"callbacks": name, "callbacks_kwargs": options}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "adam"}, "'Adagrad', 'SparseAdam' or 'SGD'"),
        ({"optimizer": "adagrad", "training_loop": "lcwa"}, "needs training_loop='sLCWA'"),
        ({"optimizer": "adagrad", "optimizer_kwargs": {"weight_decay": 0.1}}, "weight_decay"),
        ({"optimizer": "sgd", "optimizer_kwargs": {"momentum": 0.9}}, "momentum"),
        ({"optimizer": "sgd", "training_kwargs": {"gradient_clipping_max_abs_value": 1}}, "gradient_clipping"),
        ({"optimizer": "sgd", "training_kwargs": clipping("GradientNormClipping", max_norm=1)}, "GradientNormClipping"),
        ({"optimizer": "sgd", "training_kwargs": clipping("GradientAbsClipping", clip_value=1)}, "GradientAbsClipping"),
    ],
)
def test_sparse_with_what_needs_dense_gradients(options, message):
    with pytest.raises(ValueError, match=message):
        train({"sparse": True}, **options)


def own_epoch(model, fused=False):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1, fused=fused)
    for batch in GRAPH.mapped_triples.split(20):
        optimizer.zero_grad()
        (model.score_hrt(batch.flip(1)) - model.score_hrt(batch) + 1).relu().mean().backward()
        optimizer.step()
        model.post_parameter_update()


@pytest.mark.parametrize("fused", [False, True])
def test_a_loop_of_ones_own(backend, fused):
    model = random_model(GRAPH).reset_parameters_().train()
    with pytest.raises(RuntimeError, match=r"with pykeen_transa.adapting\("):
        own_epoch(model, fused)
    with adapting(model, GRAPH):
        own_epoch(model)
    assert_adapted(model)


def test_a_loop_that_steps_only_the_entities(backend):
    model = random_model(GRAPH, entity_constrainer=None).train()
    model.relation_vectors.requires_grad_(False)
    optimizer = torch.optim.SGD([model.entity_vectors], lr=0.01)

    def epoch():
        for batch in GRAPH.mapped_triples.split(20):
            optimizer.zero_grad()
            model.score_hrt(batch).mean().backward()
            optimizer.step()

    with pytest.raises(RuntimeError, match="would never adapt"):
        epoch()


def test_the_interaction_alone_may_score_and_keep_its_matrices_fixed():
    frozen = {"shape": (4, 4), "trainable": False, "initializer": "ones"}
    options = {"entity_representations_kwargs": {"shape": 4}, "interaction": "TransA", "triples_factory": GRAPH}
    free = ERModel(relation_representations_kwargs=[{"shape": 4}, {"shape": (4, 4)}], **options)
    free.score_hrt(GRAPH.mapped_triples)
    free.reset_parameters_()
    fixed = ERModel(relation_representations_kwargs=[{"shape": 4}, frozen], **options)
    assert len(SLCWATrainingLoop(model=fixed, triples_factory=GRAPH).train(GRAPH, 2, use_tqdm=False)) == 2


@pytest.mark.parametrize("options", [{}, {"metric_start": "ones"}, {"metric_mirrors": 2}, {"metric_form": "diagonal"}])
def test_untouched_matrices_do_not_pass_for_adapted(options):
    model = TransA(triples_factory=GRAPH, random_seed=0, **options)
    model.metric_weights.mul_(2)
    with pytest.raises(AssertionError, match="only 0 of 4 matrices"):
        assert_adapted(model)


def test_setting_weights_and_taking_gradients_is_not_training():
    model = random_model(GRAPH).train()
    for value in range(5):
        torch.nn.init.constant_(model.entity_vectors, value)
        model.score_hrt(GRAPH.mapped_triples)
    for _ in range(5):
        model.score_hrt(GRAPH.mapped_triples).sum().backward()
    assert model.relation_vectors.grad.any()


def test_a_fixed_metric_needs_no_callback():
    model = random_model(GRAPH, metric_update="fixed").train()
    before = model.entity_vectors.clone()
    own_epoch(model)
    assert not torch.equal(model.entity_vectors, before)


def test_pykeens_step_outside_its_loop():
    """PyKEEN's Lightning modules take their steps this way."""
    model, triples = random_model(GRAPH).train(), GRAPH.mapped_triples
    with adapting(model, GRAPH):
        unsupervised_copy = copy.deepcopy(model)
    batch = {"positives": triples, "negatives": triples[:, None].flip(2)}
    for each in (model, unsupervised_copy):
        with pytest.raises(RuntimeError, match="would never adapt"):
            SLCWATrainingLoop._process_batch_static(each, each.loss, None, batch, None, None)
