"""The update rules, against sums worked out one triple at a time."""

import numpy as np
import pytest
import torch
from helpers import assert_close, assert_valid_matrices, magnitudes, random_graph, random_model
from hypothesis import given
from hypothesis import strategies as st
from pykeen.sampling import BernoulliNegativeSampler
from pykeen.training import LCWATrainingLoop, SLCWATrainingLoop
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory

from pykeen_transa import adapting
from pykeen_transa.core.update import MetricRule

GRAPH = random_graph(count=120, entities=12, relations=3)


class Batches(TrainingCallback):
    def __init__(self):
        super().__init__()
        self.seen = []

    def post_batch(self, epoch, batch, **kwargs):
        self.seen.append(batch)


def frozen_epochs(model, graph=GRAPH, loop=SLCWATrainingLoop, epochs=1, **options):
    """Train with a learning rate of 0, so that only the matrices move. Return the batches."""
    batches = Batches()
    loop(model=model, triples_factory=graph, optimizer_kwargs={"lr": 0.0}, **options).train(
        graph, num_epochs=epochs, batch_size=32, callbacks=batches, use_tqdm=False
    )
    return batches.seen


def rescaled(matrix, start, order):
    return matrix * np.linalg.norm(start.ravel(), order) / np.linalg.norm(matrix.ravel(), order)


def paper_sums(model, positives, negatives, masks=None):
    sums = np.zeros(model.metric_matrices.shape)
    for index, (positive, own) in enumerate(zip(positives, negatives, strict=True)):
        own = own if masks is None else own[masks[index]]
        for negative in own:
            for triple, sign in ((negative, 1), (positive, -1)):
                sums[triple[1]] += sign * np.outer(*[magnitudes(model, triple)] * 2) / len(own)
    return sums


@pytest.mark.parametrize(("start", "norm", "scale"), [("identity", 2, 1.0), ("ones", 1, 0.5)])
def test_loss_rule(backend, start, norm, scale):
    model = random_model(GRAPH, 5, metric_start=start, metric_norm=norm, metric_scale=scale)
    model.loss.margin = margin = 0.2
    batches = frozen_epochs(model, epochs=2)
    first = scale * (np.eye(5) if start == "identity" else np.ones((5, 5)))
    expected, violations = np.stack([first] * 3), []
    for epoch in (batches[: len(batches) // 2], batches[len(batches) // 2 :]):
        sums = np.zeros_like(expected)
        for batch in epoch:
            for positive, (negative,) in zip(batch["positives"], batch["negatives"], strict=True):
                a, b, relation = magnitudes(model, positive), magnitudes(model, negative), positive[1]
                near, far = np.sqrt(a @ expected[relation] @ a), np.sqrt(b @ expected[relation] @ b)
                violations.append(near - far + margin > 0)
                if violations[-1]:
                    sums[relation] += (np.outer(b, b) / far - np.outer(a, a) / near) / len(batch["positives"])
        for relation, closed_form in enumerate(np.maximum(sums, 0)):
            count = int((GRAPH.mapped_triples[:, 1] == relation).sum())
            if closed_form.any():
                target = (count * rescaled(closed_form, first, norm) + 20 * first) / (count + 20)
                expected[relation] = rescaled(0.9 * expected[relation] + 0.1 * target, first, norm)
    assert 0 < np.mean(violations) < 1
    assert_close(model.metric_matrices, expected, 1e-4)


@pytest.mark.parametrize(
    "sampler", [{}, {"filtered": True, "filterer": "python-set"}, {"corruption_scheme": ("head", "relation", "tail")}]
)
def test_paper_rule(backend, sampler):
    model = random_model(GRAPH, 5, metric_update="paper")
    batches = frozen_epochs(model, negative_sampler_kwargs={"num_negs_per_pos": 3, **sampler})
    sums = sum(paper_sums(model, batch["positives"], batch["negatives"], batch.get("masks")) for batch in batches)
    expected = [rescaled(matrix, np.eye(5), 2) if matrix.any() else np.eye(5) for matrix in np.maximum(sums, 0)]
    assert_close(model.metric_matrices, np.stack(expected), 1e-4)


@pytest.mark.parametrize(("rule", "loop", "epochs"), [("paper", LCWATrainingLoop, 1), ("once", SLCWATrainingLoop, 3)])
def test_the_papers_form_from_negatives_of_its_own(backend, monkeypatch, rule, loop, epochs):
    drawn, corrupt = [], BernoulliNegativeSampler.corrupt_batch

    def record(self, positive_batch):
        drawn.append(corrupt(self, positive_batch))
        return drawn[-1]

    monkeypatch.setattr(BernoulliNegativeSampler, "corrupt_batch", record)
    model = random_model(GRAPH, 5, metric_update=rule)
    frozen_epochs(model, loop=loop, epochs=epochs)
    sums = np.maximum(paper_sums(model, GRAPH.mapped_triples, *drawn), 0)
    expected = [rescaled(matrix, np.eye(5), 2) if matrix.any() else np.eye(5) for matrix in sums]
    assert_close(model.metric_matrices, np.stack(expected), 1e-4)


def test_the_once_rule_trains_as_the_fixed_one_even_when_a_run_goes_on():
    models = [random_model(GRAPH, 5, metric_update=rule) for rule in ("once", "fixed")]
    for model in models:
        torch.manual_seed(0)
        loop = SLCWATrainingLoop(model=model, triples_factory=GRAPH)
        for epochs in (2, 4):
            torch.manual_seed(epochs)
            loop.train(GRAPH, num_epochs=epochs, batch_size=32, continue_training=epochs > 2, use_tqdm=False)
    assert_close(models[0].entity_vectors, models[1].entity_vectors.detach())
    assert not torch.equal(models[0].metric_matrices, models[1].metric_matrices)


@pytest.mark.parametrize(("decay", "limit"), [(0.5, 9.0), (1.0, 6.0)])
def test_decay_bounds_how_far_a_steady_gradient_moves_a_weight(decay, limit):
    rule = MetricRule("step", "identity", 3.0, 2, 0, 0.5, form="diagonal", decay=decay)
    weights, moments, steps = torch.full((1, 2), 3.0), torch.zeros(2, 1, 2), torch.zeros((), dtype=torch.long)
    for _ in range(600):
        rule.step_(weights, torch.tensor([[-1.0, 0.0]]), torch.ones(1), moments, steps, 1.0)
    assert_close(weights, [[limit, 3.0]], tolerance=0.02)


def test_fixed_rule():
    model = random_model(GRAPH, 5, metric_update="fixed")
    frozen_epochs(model)
    assert torch.equal(model.metric_matrices, torch.eye(5).expand(3, 5, 5))


def test_a_triple_enters_only_its_own_matrix(backend):
    model = random_model(GRAPH, 5)
    before = model.metric_matrices.clone()
    with adapting(model, GRAPH):
        model.score_hrt(torch.tensor([[0, 1, 2]])).sum().backward()
    assert (model.metric_matrices != before).any(dim=(1, 2)).tolist() == [False, True, False]


@pytest.mark.parametrize("rule", ["loss", "paper"])
def test_relations_with_one_triple_or_none(backend, rule):
    graph = CoreTriplesFactory(torch.cat([GRAPH.mapped_triples, torch.tensor([[0, 3, 1]])]), 12, 5)
    model = random_model(graph, 5, metric_update=rule)
    frozen_epochs(model, graph, epochs=30)
    assert_valid_matrices(model.metric_matrices)
    assert torch.equal(model.metric_matrices[4], torch.eye(5))
    if rule == "loss":
        assert (model.metric_matrices[3] - torch.eye(5)).abs().max() < 0.1


@given(
    update=st.sampled_from(["loss", "paper"]),
    norm=st.sampled_from([1, 2]),
    prior=st.sampled_from([0, 20]),
    dim=st.integers(1, 6),
    size=st.sampled_from([0, 1e-35, 1, 1e35]),
    seed=st.integers(0, 99),
)
def test_matrices_stay_valid_and_keep_their_norm(update, norm, prior, dim, size, seed):
    rule, generator = MetricRule(update, "identity", 2.0, norm, prior, 0.1), torch.Generator().manual_seed(seed)
    matrices = 2 * torch.eye(dim).repeat(4, 1, 1)
    for _ in range(3):
        rule.apply_(matrices, size * torch.randn(4, dim, dim, generator=generator), torch.tensor([0.0, 1, 5, 1e6]))
    assert_valid_matrices(matrices)
    assert_close(matrices.flatten(1).norm(norm, dim=1), torch.full((4,), 2 * dim ** (1 / norm)))


def test_overflowed_sums_stop_training():
    model = random_model(GRAPH, 5)
    with pytest.raises(RuntimeError, match="diverged"), adapting(model, GRAPH):
        model.supervision.metric_gradient[0, 0, 1] = torch.inf
    assert_valid_matrices(model.metric_matrices)
