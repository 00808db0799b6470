"""TransA with PyKEEN's unchanged parts."""

import gc
import multiprocessing
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from helpers import (
    assert_adapted,
    assert_close,
    assert_same_state,
    oracle_scores,
    random_graph,
    random_model,
    run_python,
    train,
)
from pykeen import predict
from pykeen.datasets import Nations
from pykeen.nn.init import PretrainedInitializer
from pykeen.training import LCWATrainingLoop, SLCWATrainingLoop
from pykeen.training.callbacks import MultiTrainingCallback, TrainingCallback
from torch.optim.optimizer import register_optimizer_step_post_hook

from pykeen_transa import TransACallback
from pykeen_transa.ops.backends.numba import rows
from pykeen_transa.ops.dispatch import MIN_ENTITIES


@pytest.mark.parametrize("sampler", ["basic", "bernoulli", "pseudotyped", "mixed"])
@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize(("loss", "rule"), [("marginranking", "paper"), ("nssa", "loss")])
def test_slcwa(sampler, filtered, loss, rule):
    sampling = {"filtered": filtered, "num_negs_per_pos": 3}
    result = train({"metric_update": rule}, loss=loss, negative_sampler=sampler, negative_sampler_kwargs=sampling)
    assert_adapted(result.model)


@pytest.mark.parametrize("loop", ["slcwa", "lcwa", "symmetriclcwa"])
@pytest.mark.parametrize("loss", ["marginranking", "nssa", "crossentropy"])
def test_loops_and_losses_learn_with_inverse_triples(backend, loop, loss):
    options = {"dataset_kwargs": {"create_inverse_triples": True}, "optimizer_kwargs": {"lr": 0.05}, "epochs": 3}
    result = train(training_loop=loop, loss=loss, training_kwargs={"batch_size": 800}, **options)
    assert_adapted(result.model)
    assert result.model.metric_matrices.shape == (110, 8, 8)
    assert result.losses[-1] < result.losses[0]


@pytest.mark.parametrize(
    ("loop", "pieces"), [("slcwa", {"sub_batch_size": 50}), ("lcwa", {"sub_batch_size": 50, "slice_size": 5})]
)
def test_sub_batches_and_slices_change_nothing(backend, loop, pieces):
    options = {"training_loop": loop, "loss": "nssa" if loop == "slcwa" else "crossentropy", "optimizer": "sgd"}
    options |= {"optimizer_kwargs": {"lr": 0.1}, "training_loop_kwargs": {"automatic_memory_optimization": False}}
    whole, split = (train(training_kwargs=kwargs, **options).model for kwargs in ({}, pieces))
    assert_close(split.metric_matrices, whole.metric_matrices, 1e-3)
    assert_close(split.entity_vectors, whole.entity_vectors, 1e-3)


class Snapshots(TrainingCallback):
    def __init__(self, into):
        super().__init__()
        self.into = into

    def post_epoch(self, epoch, epoch_loss, **kwargs):
        self.into.append(self.model.metric_matrices.clone())


def test_early_stopping_restores_the_best_matrices():
    seen = []
    stopping = {"frequency": 1, "patience": 2, "relative_delta": 10.0}
    result = train(epochs=9, stopper="early", stopper_kwargs=stopping, training_kwargs={"callbacks": Snapshots(seen)})
    assert len(seen) == 3
    assert torch.equal(result.model.metric_matrices, seen[0])
    assert not torch.equal(seen[0], seen[2])


def test_own_callbacks_get_their_kwargs_and_see_the_new_matrices():
    seen = []
    result = train(training_kwargs={"callbacks": [Snapshots, Snapshots], "callbacks_kwargs": {"into": seen}})
    assert len(seen) == 4
    assert torch.equal(seen[-1], result.model.metric_matrices)


@pytest.mark.parametrize("hint", ["transa", TransACallback, [MultiTrainingCallback([TransACallback()])]])
def test_naming_the_callback_does_not_run_it_twice(hint):
    options = {"model_kwargs": {"metric_update": "paper"}, "training_loop": "lcwa", "loss": "crossentropy"}
    assert_same_state(train(training_kwargs={"callbacks": hint}, **options).model, train(**options).model)


def test_validation_loss_does_not_enter_the_matrices():
    options = {"training_loop": "lcwa", "loss": "crossentropy", "epochs": 1}
    watching = {"callbacks": "evaluation-loss", "callbacks_kwargs": {"triples_factory": Nations().validation}}
    assert_same_state(train(training_kwargs=watching, **options).model, train(**options).model)


def test_positional_arguments_and_continued_training():
    graph = random_graph()
    models = []
    for stops in ([3], [1, 3]):
        models.append(random_model(graph))
        loop = LCWATrainingLoop(model=models[-1], triples_factory=graph)
        for index, epochs in enumerate(stops):
            loop.train(graph, epochs, 64, continue_training=index > 0, use_tqdm=False)
    assert_same_state(*models)


def test_wrapped_in_another_model():
    result = train({"base": "transa"}, model="CooccurrenceFiltered", epochs=1)
    assert_adapted(result.model.base)


def test_initializers_and_constrainers(backend):
    start = torch.randn(14, 8)
    given = start.clone()
    options = {"entity_initializer": PretrainedInitializer(given)}
    free = train(options | {"entity_constrainer": None}).model
    assert (free.entity_vectors - start).abs().max() < 0.05
    assert torch.equal(given, start)
    model = train(options | {"relation_constrainer": "normalize"}).model
    assert_close(model.entity_vectors.norm(dim=1), torch.ones(14))
    assert_close(model.relation_vectors.norm(dim=1), torch.ones(55))


def test_papers_regularizer_shrinks_the_vectors():
    options = {"model_kwargs": {"entity_constrainer": None, "power_norm": True}, "optimizer_kwargs": {"lr": 0.02}}
    plain = train(**options).model
    regularized = train(regularizer="powersum", regularizer_kwargs={"weight": 5.0}, **options).model
    assert regularized.entity_vectors.norm() < 0.9 * plain.entity_vectors.norm()


def test_predictions_and_pickle(tmp_path):
    result = train()
    result.save_to_directory(tmp_path)
    model = torch.load(tmp_path / "trained_model.pkl", weights_only=False)
    assert_same_state(model, result.model)
    for pack in (predict.predict_all(model, k=20), predict.predict_triples(model, triples=Nations().testing)):
        assert_close(pack.scores, oracle_scores(model, pack.result))
    for column, name in enumerate(("head", "relation", "tail")):
        frame = predict.predict_target(model, **{"head": 1, "relation": 1, "tail": 1} | {name: None}).df
        triples = torch.ones(len(frame), 3, dtype=torch.long)
        triples[:, column] = torch.tensor(frame[f"{name}_id"].tolist())
        assert_close(torch.tensor(frame["score"].tolist()), oracle_scores(model, triples))


RESUMED_RUNS = {
    "plain": {},
    "paper": {"model_kwargs": {"metric_update": "paper"}, "training_loop": "lcwa", "loss": "crossentropy"},
    "large": {"model_kwargs": {"sparse": True}, "optimizer": "adagrad", "workers": 2},
}


def run_with_checkpoint(name, directory, epochs):
    options = dict(RESUMED_RUNS[name])
    if name == "large":
        multiprocessing.set_forkserver_preload(["pykeen.pipeline"])  # Or each epoch's workers would import it anew.
        options["training"] = options["testing"] = random_graph(600, MIN_ENTITIES)
    checkpoint = {"checkpoint_name": name, "checkpoint_directory": directory, "num_workers": options.pop("workers", 0)}
    return train(epochs=epochs, training_kwargs=checkpoint, **options).model


def test_resuming_in_a_new_process_equals_an_unbroken_run(tmp_path):
    code = "import sys, test_training as t\nfor name in t.RESUMED_RUNS: t.run_with_checkpoint(name, sys.argv[1], 2)"
    run_python(code, tmp_path / "broken", cwd=Path(__file__).parent)
    for name in RESUMED_RUNS:
        assert (tmp_path / "broken" / name).exists()
        assert_same_state(*(run_with_checkpoint(name, tmp_path / run, 4) for run in ("broken", "unbroken")))


@pytest.mark.parametrize("change", [{"metric_prior": 5.0}, {"power_norm": True}, {"entity_constrainer": None}])
def test_a_checkpoint_with_other_options_is_refused(tmp_path, change):
    checkpoint = {"checkpoint_name": "run", "checkpoint_directory": tmp_path}
    train(training_kwargs=checkpoint)
    with pytest.raises(RuntimeError, match="different training loop setup"):
        train(change, training_kwargs=checkpoint)


@pytest.mark.parametrize(
    ("optimizer", "settings"), [("adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 1e-3}), ("sgd", {})]
)
def test_sparse_equals_dense(backend, optimizer, settings):
    graph = random_graph(entities=300)
    options = {"training": graph, "testing": graph, "loss": "nssa", "training_kwargs": {"batch_size": 32}}
    options |= {"optimizer": optimizer, "optimizer_kwargs": {"lr": 0.1, **settings}}
    dense, sparse = (train({"sparse": sparse, "embedding_dim": 19}, **options).model for sparse in (False, True))
    torch.testing.assert_close(sparse.state_dict(), dense.state_dict(), rtol=1e-3, atol=1e-4)


def test_the_adagrad_kernel_hides_no_gradient_and_ends_with_the_run(monkeypatch):
    graph, seen, stepped, step = random_graph(entities=MIN_ENTITIES), [], [], rows.adagrad_
    monkeypatch.setattr(rows, "adagrad_", lambda table, *rest: stepped.append(table) or step(table, *rest))
    model = random_model(graph, sparse=True)
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=graph,
        optimizer="adagrad",
        lr_scheduler="exponential",
        lr_scheduler_kwargs={"gamma": 0.9},
    )
    given = loop.optimizer
    with register_optimizer_step_post_hook(lambda *_: seen.append(model.entity_vectors.grad.is_sparse)):
        loop.train(graph, use_tqdm=False)
    assert seen == [True]
    assert list(map(len, stepped)) == [MIN_ENTITIES, 4]
    assert type(given) is type(loop.optimizer) is torch.optim.Adagrad


@pytest.mark.parametrize("options", [{}, {"regularizer": "lp"}])
@pytest.mark.parametrize("filtered", [False, True])
def test_scoring_in_one_call_gives_pykeens_own_steps(options, filtered):
    class Stock(SLCWATrainingLoop):
        pass

    graph, models, calls = random_graph(), [], []
    for kind in (SLCWATrainingLoop, Stock):
        model = random_model(graph, loss="nssa", **options)
        model.score_hrt = Mock(wraps=model.score_hrt)
        sampling = {"num_negs_per_pos": 3, "filtered": filtered}
        loop = kind(model=model, triples_factory=graph, optimizer="sgd", negative_sampler_kwargs=sampling)
        loop.train(graph, num_epochs=2, use_tqdm=False)
        assert "_process_batch" not in vars(loop)
        models.append((loop.losses_per_epochs, model.state_dict()))
        calls.append(model.score_hrt.call_count)
    torch.testing.assert_close(*models)
    assert calls == [4 if options or filtered else 2, 4]


def test_sparse_adam_with_a_regularizer(backend):
    result = train({"sparse": True, "regularizer": "powersum"}, optimizer="sparseadam")
    assert_adapted(result.model)
    assert_close(result.model.entity_vectors.norm(dim=1), torch.ones(14))


def test_sparse_steps_constrain_only_the_rows_they_touch(backend):
    model = random_model(random_graph(), sparse=True)
    model.entity_vectors.data *= 3
    model.score_hrt(torch.tensor([[1, 0, 2]])).sum().backward()
    model.post_parameter_update()
    assert_close(model.entity_vectors.norm(dim=1)[:4], [3, 1, 1, 3])


def test_training_leaves_the_garbage_collector_as_it_was():
    graph = random_graph()
    loop = SLCWATrainingLoop(model=random_model(graph), triples_factory=graph)
    loop.train(graph, use_tqdm=False)
    assert gc.get_freeze_count() > 1000
    gc.unfreeze()
    try:
        loop.train(graph, use_tqdm=False)
        assert gc.get_freeze_count() < 1000
    finally:
        gc.freeze()
