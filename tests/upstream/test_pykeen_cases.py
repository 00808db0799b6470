"""PyKEEN's own test contracts. `make test-upstream` fetches its sdist, which provides `tests.cases`."""

import torch

import pykeen_transa
from tests import cases


class TestInteraction(cases.InteractionTestCase):
    cls = pykeen_transa.TransAInteraction

    def _exp_score(self, h, r, t):
        a = (h + r[0] - t).abs()
        return -(a @ r[1] @ a).sqrt()


class TestModel(cases.DistanceModelTestCase):
    cls = pykeen_transa.TransA

    def _check_constraints(self):
        norms = self.instance.entity_vectors.norm(dim=1)
        assert torch.allclose(norms, torch.ones_like(norms))


class TestModelWithInverseTriples(TestModel):
    create_inverse_triples = True
