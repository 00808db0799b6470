"""Mirrored pairs of dimensions."""

import pytest
import torch
from helpers import assert_close, assert_valid_matrices, random_graph, train
from pykeen.triples import CoreTriplesFactory

from pykeen_transa import TransA

GRAPH = random_graph()


def test_a_pair_is_symmetric_and_keeps_self_loops_away():
    model = TransA(triples_factory=GRAPH, embedding_dim=2, metric_mirrors=1, power_norm=True).eval()
    model.entity_vectors.data[:3] = torch.tensor([[0.0, 0], [3, -3], [1, -1]])
    model.relation_vectors.data[0] = 3
    triples = torch.tensor([[0, 0, 1], [1, 0, 0], [0, 0, 0], [0, 0, 2], [2, 0, 0]])
    assert model.score_hrt(triples)[:, 0].tolist() == [0, 0, -18, -16, -16]


@pytest.mark.parametrize("options", [{}, {"entity_constrainer": None}, {"sparse": True}, {"metric_start": "ones"}])
def test_entities_stay_mirrored(backend, options):
    model = train({"metric_mirrors": 3, **options}, optimizer="adagrad", optimizer_kwargs={"lr": 0.3}).model
    vectors = model.entity_vectors
    assert torch.equal(vectors[:, :3], -vectors[:, 3:6])
    assert vectors.std(dim=0).min() > 0
    assert_valid_matrices(model.metric_matrices)
    if "entity_constrainer" not in options:
        assert_close(vectors.norm(dim=1), torch.ones(14))


def test_mirrors_let_a_symmetric_relation_be_learnt():
    couples = torch.tensor([[2 * i, 0, 2 * i + 1] for i in range(100)])
    back = couples.flip(dims=[1])
    training, testing = (CoreTriplesFactory(part, 200, 1) for part in (torch.cat([couples, back[20:]]), back[:20]))
    options = {"training": training, "testing": testing, "epochs": 60, "loss": "nssa", "loss_kwargs": {"margin": 3}}
    options |= {"negative_sampler": "mixed", "negative_sampler_kwargs": {"num_negs_per_pos": 8, "loops": 0.1}}
    options |= {"optimizer": "adagrad", "optimizer_kwargs": {"lr": 0.3}}
    without, mirrored = (
        train({"embedding_dim": 24, "entity_constrainer": None, "metric_mirrors": pairs}, **options) for pairs in (0, 4)
    )
    assert without.get_metric("hits@1") < 0.2 < 0.8 < mirrored.get_metric("hits@1")


def test_more_pairs_than_dimensions():
    with pytest.raises(ValueError, match="metric_mirrors=3 needs an embedding_dim of at least 6"):
        TransA(triples_factory=GRAPH, embedding_dim=5, metric_mirrors=3)
