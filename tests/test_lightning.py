"""Training through PyKEEN's Lightning modules."""

import copy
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
from pykeen.models import ERModel
from pytorch_lightning.tuner import Tuner

from pykeen_transa import adapting
from pykeen_transa.plugin.adaptation import Adaptation
from pykeen_transa.plugin.lightning import ShardedSLCWA, TransALightningCallback


def test_two_processes_equal_one_that_is_given_their_batches(tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "MASTER_ADDR": "127.0.0.1"}
    subprocess.run([sys.executable, ddp_run.__file__, tmp_path], check=True, env=os.environ | loopback, timeout=200)
    for name, options in ddp_run.RUNS.items():
        assert_equals_one_process(*(torch.load(tmp_path / f"{name}-{rank}.pt") for rank in (0, 1)), options)


def assert_equals_one_process(first_rank, second_rank, options):
    (epochs, state), (other_epochs, other_state) = first_rank, second_rank
    torch.testing.assert_close(state, other_state, rtol=0, atol=0)

    module = make_module(**options)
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
    # The ranks' gradients for W are added and not averaged. No rule depends on that factor, but the moments hold it.
    weights = {name: tensor for name, tensor in model.state_dict().items() if not name.endswith("moments")}
    torch.testing.assert_close({name: state[name] for name in weights}, weights, rtol=1e-4, atol=1e-5)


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
