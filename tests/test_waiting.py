"""What makes the host wait for an accelerator, counted on a simulated one."""

from collections import Counter

import pytest
import torch
from helpers import assert_close, random_graph
from pandas.testing import assert_frame_equal
from pykeen.evaluation import RankBasedEvaluator
from pykeen.training import TrainingCallback, training_loop_resolver
from simulated_device import DEVICE, simulated_device

from pykeen_transa import TransA, TransAEvaluator, fit, load
from pykeen_transa.search.engine import top_k

GRAPH = random_graph(40)
#: More than the full form's "step" rule waits between its steps.
STEPS = 9


class BetweenSteps(TrainingCallback):
    """Takes the events of whole steps: from one batch's start to the next's, so with the drawing of a batch."""

    def __init__(self, events):
        super().__init__()
        self.events, self.so_far = events, []

    def pre_batch(self, **kwargs):
        self.so_far.append(self.events.copy())


def train(device, events, loop, loop_options, **options):
    model = TransA(triples_factory=GRAPH, embedding_dim=4, irreflexive=True, random_seed=0, **options).to(device)
    trainer = training_loop_resolver.make(
        loop, model=model, triples_factory=GRAPH, automatic_memory_optimization=False, **loop_options
    )
    callback = BetweenSteps(events)
    trainer.train(GRAPH, batch_size=4, callbacks=callback, use_tqdm=False, pin_memory=False)
    return model, callback.so_far[STEPS] - callback.so_far[0]


@pytest.mark.parametrize("form", ["diagonal", "full"])
@pytest.mark.parametrize("update", ["step", "loss"])
def test_a_step_of_the_shared_loop_never_waits(form, update):
    options = {"metric_form": form, "metric_update": update, "loss": "CrossEntropy"}
    expected, _ = train("cpu", Counter(), "shared", {"negatives": 8, "neighbours": 2}, **options)
    with simulated_device() as events:
        model, in_steps = train(DEVICE, events, "shared", {"negatives": 8, "neighbours": 2}, **options)
        assert not in_steps
        assert_close(model.metric_weights, expected.metric_weights, 1e-3)


@pytest.mark.parametrize("form", ["diagonal", "full"])
@pytest.mark.parametrize("update", ["step", "loss", "paper"])
def test_a_step_of_slcwa_downloads_only_in_pykeens_own_code(form, update):
    with simulated_device() as events:
        _, in_steps = train(DEVICE, events, "sLCWA", {}, metric_form=form, metric_update=update, regularizer="powersum")
    if update == "paper":  # PyKEEN shows callbacks the host's batch, so that rule uploads it again, with its weights.
        assert in_steps.pop(("upload", "pykeen_transa", "_add_as_in_paper")) == 2 * STEPS
    # PyKEEN uploads the positives and the negatives, and reads the loss twice.
    assert in_steps == {
        ("upload", "pykeen", "_process_batch_static"): 2 * STEPS,
        ("download", "pykeen", "_forward_pass"): 2 * STEPS,
    }


@pytest.mark.parametrize("form", ["diagonal", "full"])
def test_ranks_and_top_k_stay_on_the_device(monkeypatch, form):
    monkeypatch.setattr(RankBasedEvaluator, "process_scores_", None)
    model = TransA(triples_factory=GRAPH, embedding_dim=4, metric_form=form, irreflexive=True, random_seed=0)
    triples = GRAPH.mapped_triples

    def answer(device):
        options = {"additional_filter_triples": [triples], "device": device, "use_tqdm": False}
        mrr = TransAEvaluator().evaluate(model, triples[:20], **options).get_metric("mrr")
        return mrr, top_k(model, triples[:, 1:], 3, target="head", known=triples, candidates=triples[:, 2]).ids

    expected_mrr, expected_ids = answer(torch.device("cpu"))
    with simulated_device():
        mrr, ids = answer(DEVICE)
        assert ids.device == DEVICE
        assert (mrr, ids.tolist()) == (expected_mrr, expected_ids.tolist())


@pytest.mark.parametrize(
    ("work", "event"),
    [
        (lambda x: x.sum().item(), "download"),
        (lambda x: x.tolist(), "download"),
        (lambda x: x[x > 1], "data-dependent shape"),
        (lambda x: x.unique_consecutive(), "data-dependent shape"),
        (lambda x: x.repeat_interleave(x), "data-dependent shape"),
        (lambda x: x[torch.tensor([0])], "upload"),
    ],
)
def test_the_simulation_notices(work, event):
    with simulated_device() as events:
        values = torch.arange(4, device=DEVICE)
        work(values)
        with pytest.raises(RuntimeError, match="on the device and on the CPU"):
            values + torch.arange(4)
    assert events == {(event, "", ""): 1}


def test_a_model_that_fit_trains_on_the_device_answers_alike_on_cpu(tmp_path):
    rows = [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in random_graph(300).mapped_triples.tolist()]
    with simulated_device():
        trained = fit(rows, tmp_path / "model", epochs=1, embedding_dim=4, device=DEVICE.type, progress=False)
        assert trained.model.device == DEVICE
        answers = trained.predict("e0", "r0")
    assert_frame_equal(load(tmp_path / "model").predict("e0", "r0"), answers, rtol=1e-4)
