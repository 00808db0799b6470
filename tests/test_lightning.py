"""Training through PyKEEN's Lightning modules."""

import copy
import math
import os
import subprocess
import sys
from types import SimpleNamespace

import ddp_run
import pytest
import torch
from ddp_run import make_module, make_trainer
from helpers import assert_adapted, assert_close, assert_same_state, random_graph, random_model
from pykeen.contrib.lightning import LCWALitModule, SLCWALitModule
from pykeen.datasets import Nations
from pykeen.models import ERModel
from pykeen.pipeline import pipeline
from pytorch_lightning.tuner import Tuner

from pykeen_transa import TransAEvaluator, adapting, from_pipeline, recommended_options
from pykeen_transa.ops import sparse
from pykeen_transa.plugin.adaptation import Adaptation
from pykeen_transa.plugin.lightning import ShardedSLCWA, SharedLitModule, TransALightningCallback
from pykeen_transa.training import settings


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    """Gives what each of the two processes saved for a run."""
    folder = tmp_path_factory.mktemp("ranks")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "MASTER_ADDR": "127.0.0.1"}
    subprocess.run([sys.executable, ddp_run.__file__, folder], check=True, env=os.environ | loopback, timeout=300)
    return lambda name: [torch.load(folder / f"{name}-{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("name", ["full", "diagonal", "sparse"])
def test_two_processes_take_the_shared_steps_of_one(two_ranks, name):
    first, second = two_ranks(name)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    model = ddp_run.train_shared(name).model
    assert (model.metric_rule.form, model.sparse) == ("full" if name == "full" else "diagonal", name == "sparse")
    assert_adapted(model)
    torch.testing.assert_close(without_moments(first), without_moments(model.state_dict()), rtol=1e-3, atol=1e-3)


def test_the_ranks_divide_a_batchs_queries():
    module, parts = ddp_run.make_shared_module("full"), []
    batch = next(iter(module.train_dataloader()))
    for rank in range(3):
        module._trainer = SimpleNamespace(global_rank=rank, world_size=3)
        parts.append(module.on_before_batch_transfer(batch, 0).own)
    assert torch.equal(torch.cat(parts, dim=1), batch.own)


def test_a_last_batch_of_one_triple_reaches_both_ranks(two_ranks):
    torch.testing.assert_close(*two_ranks("short last batch"), rtol=0, atol=0)


def test_the_shared_module_trains_as_the_pipeline_does_and_gives_a_model_to_answer_with():
    dataset = Nations(create_inverse_triples=True)
    options = settings.override(recommended_options(dataset.training), dim=16, epochs=8, seed=0)
    module = SharedLitModule(dataset=dataset, **options)
    trainer = make_trainer(max_epochs=module.num_epochs)
    trainer.fit(module)
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0)
    assert trainer.callback_metrics["val_loss"] < math.log(dataset.num_entities)

    known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
    ours = TransAEvaluator().evaluate(module.model, dataset.testing.mapped_triples, additional_filter_triples=known)
    assert ours.get_metric("mrr") == pytest.approx(pipeline(dataset=dataset, **options).get_metric("mrr"), abs=0.05)
    assert len(from_pipeline(model=module.model, training=dataset.training).predict("usa", "embassy", k=2)) == 2


def test_a_sparse_module_steps_by_the_adagrad_kernel():
    assert type(ddp_run.make_shared_module("sparse").configure_optimizers()) is sparse.Adagrad


def test_the_shared_module_refuses_an_optimizer_that_needs_dense_gradients():
    module = SharedLitModule(dataset="Nations", model="TransA", model_kwargs={"sparse": True}, optimizer="Adam")
    with pytest.raises(ValueError, match="takes sparse gradients, and Adam does not"):
        module.configure_optimizers()


def test_the_fused_step_runs_under_mixed_precision():
    assert_adapted(ddp_run.train_shared("diagonal", precision="bf16-mixed").model)


def test_the_shared_module_refuses_another_loop():
    with pytest.raises(ValueError, match="training_loop must be 'shared', but got 'LCWA'"):
        SharedLitModule(training_loop="LCWA")


def without_moments(state):
    """The ranks' gradients for W are added and not averaged. No rule depends on that factor, but the moments do."""
    return {name: tensor for name, tensor in state.items() if not name.endswith("moments")}


@pytest.mark.parametrize("name", ddp_run.RUNS)
def test_two_slcwa_processes_equal_one_that_is_given_their_batches(two_ranks, name):
    (epochs, state), (other_epochs, other_state) = two_ranks(name)
    torch.testing.assert_close(state, other_state, rtol=0, atol=0)

    module = make_module(**ddp_run.RUNS[name])
    model, training = module.model, module.dataset.training
    optimizer = module.configure_optimizers()
    assert len(epochs) == 3
    for own, other in zip(epochs, other_epochs, strict=True):
        seen = torch.cat([batch["positives"] for batch in own + other])
        assert len(seen) == len(seen.unique(dim=0)) == training.num_triples
        with adapting(model, training, optimizer):
            for pair in zip(own, other, strict=True):
                optimizer.zero_grad()
                positives, negatives = (torch.cat([batch[key] for batch in pair]) for key in ("positives", "negatives"))
                model.loss.process_slcwa_scores(model.score_hrt(positives), model.score_hrt(negatives[:, 0])).backward()
                optimizer.step()
                model.post_parameter_update()
    assert_adapted(model)
    torch.testing.assert_close(without_moments(state), without_moments(model.state_dict()), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("kind", "rule"), [(SLCWALitModule, "paper"), (LCWALitModule, "loss"), (ShardedSLCWA, "step")])
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_one_process(kind, rule, precision):
    module = make_module(kind, metric_update=rule)
    make_trainer(callbacks=[TransALightningCallback()], max_epochs=1, precision=precision, limit_train_batches=3).fit(
        module
    )
    assert_adapted(module.model)
    assert not module.model.supervision.active


def test_lightning_without_the_callback_is_refused():
    with pytest.raises(RuntimeError, match="TransALightningCallback"):
        make_trainer().fit(make_module())


def test_the_interaction_alone_is_refused():
    module = make_module()
    dimensions = {"entity_representations_kwargs": {"shape": 4}}
    dimensions["relation_representations_kwargs"] = [{"shape": 4}, {"shape": (4, 4)}]
    module.model = ERModel(triples_factory=module.dataset.training, interaction="TransA", **dimensions)
    with pytest.raises(ValueError, match="cannot be trained alone"):
        make_trainer().fit(module)


def test_the_learning_rate_finder(tmp_path):
    module = make_module()
    start = copy.deepcopy(module.model)
    trainer = make_trainer(callbacks=[TransALightningCallback()], max_epochs=1, default_root_dir=tmp_path)
    finder = Tuner(trainer).lr_find(module, num_training=13)
    assert finder.suggestion() > 0
    assert_same_state(module.model, start)
    assert not module.model.supervision.active
    trainer.fit(module)
    assert_adapted(module.model)


def test_ranks_that_would_all_see_the_same_triples_are_refused():
    with pytest.raises(ValueError, match="Use ShardedSLCWA"):
        TransALightningCallback().setup(SimpleNamespace(world_size=2), make_module(SLCWALitModule), "fit")


def test_loss_scaling_does_not_distort_the_matrices(backend):
    graph, results = random_graph(), []
    for scales in ([None, None], [1024.0, torch.inf, 4.0]):
        model, batches = random_model(graph).train(), list(graph.mapped_triples.chunk(2))
        adaptation = Adaptation(model, graph)
        with model.supervision.during_run():
            for scale in scales:
                adaptation.start_batch(scale)
                batch = batches[0] if scale == torch.inf else batches.pop(0)
                (model.score_hrt(batch).sum() * (scale or 1)).backward()
                adaptation.finish_batch(None)
            adaptation.finish_epoch()
        results.append(model.metric_matrices)
    assert_close(*results)
