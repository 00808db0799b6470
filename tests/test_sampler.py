import pytest
import torch

from pykeen_transa import MixedNegativeSampler

# Relation 0 is 1-N, from entity 0 to 1..9; relation 1 links 20..24 to 30..34; relation 2 has no triples.
TRIPLES = torch.tensor([[0, 0, t] for t in range(1, 10)] + [[20 + i, 1, 30 + i] for i in range(5)])


def sample(**options):
    torch.manual_seed(0)
    options = {"num_negs_per_pos": 400, "num_entities": 1000, "num_relations": 3} | options
    negatives = MixedNegativeSampler(mapped_triples=TRIPLES, **options).corrupt_batch(TRIPLES)
    changed = negatives != TRIPLES[:, None]
    assert (changed.sum(dim=2) == 1).all()
    assert not changed[..., 1].any()
    return negatives, changed[..., 0]


@pytest.mark.parametrize(("side", "shares"), [("bernoulli", [0.9, 0.5]), ("both", [0.5, 0.5]), ("tail", [0, 0])])
def test_sides(side, shares):
    at_head = sample(side=side)[1].float()
    assert [at_head[:9].mean(), at_head[9:].mean()] == pytest.approx(shares, abs=0.04)


def test_typed_negatives_come_from_the_relations_own_side():
    tails = sample(side="tail", typed=0.5)[0][9:, :, 2]
    # A fifth of the typed draws hit the true tail, and are drawn uniformly instead.
    assert ((tails >= 30) & (tails < 35)).float().mean() == pytest.approx(0.4, abs=0.04)


def test_loops():
    negatives = sample(loops=1.0)[0]
    assert torch.equal(negatives[:, 0, 0], negatives[:, 0, 2])
    assert (negatives[:, 1:, 0] == negatives[:, 1:, 2]).float().mean() < 0.01


@pytest.mark.parametrize("options", [{"side": "head"}, {"typed": 2}, {"loops": -1}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sample(**options)
