"""Small graphs, odd models and the float64 oracle."""

import copy
import subprocess
import sys

import numpy as np
import torch
from pykeen.pipeline import pipeline
from pykeen.triples import CoreTriplesFactory
from torch.nn.functional import normalize

from pykeen_transa import TransA


def random_triples(count, entities, relations, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.stack([torch.randint(n, (count,), generator=generator) for n in (entities, relations, entities)], 1)


def random_graph(count=200, entities=37, relations=4, inverse=False):
    triples = random_triples(count, entities, relations).unique(dim=0)
    return CoreTriplesFactory(triples, entities, relations, create_inverse_triples=inverse)


def random_model(graph, dim=19, **options):
    """A model whose matrices are symmetric, non-negative and, from d = 2 on, mostly indefinite."""
    model = TransA(triples_factory=graph, embedding_dim=dim, random_seed=1, **options)
    noise = torch.rand_like(model.metric_matrices)
    model.metric_matrices.copy_(noise + noise.mT)
    return model.eval()


def magnitudes(model, triple):
    head, relation, tail = (int(i) for i in triple)
    entities, relations = (t.detach().cpu().double().numpy() for t in (model.entity_vectors, model.relation_vectors))
    return np.abs(entities[head] + relations[relation] - entities[tail])


def oracle_scores(model, triples):
    """The formula, one triple at a time, for ids of shape (..., 3)."""
    matrices, scores = model.metric_matrices.cpu().double().numpy(), []
    for triple in triples.reshape(-1, 3):
        a = magnitudes(model, triple)
        f = a @ matrices[int(triple[1])] @ a
        scores.append(-f if model.interaction.power_norm else -np.sqrt(f))
    return torch.tensor(scores, dtype=torch.float64).view(triples.shape[:-1])


def assert_close(actual, expected, tolerance=2e-5):
    expected = torch.as_tensor(expected).double().cpu()
    slack = tolerance * float(expected.detach().abs().max()) if expected.numel() else 0
    torch.testing.assert_close(actual.double().cpu(), expected, rtol=tolerance, atol=slack)


def assert_valid_matrices(matrices):
    assert torch.equal(matrices, matrices.mT)
    assert matrices.isfinite().all()
    assert (matrices >= 0).all()
    assert (matrices.amax(dim=(1, 2)) > 0).all()


def assert_adapted(model):
    """Many of the matrices have left those that training starts from, by more than a factor."""
    assert_valid_matrices(model.metric_matrices)
    start = copy.deepcopy(model.metric)
    start.reset_parameters()
    before, after = (normalize(weights.flatten(1)) for weights in (start.matrices, model.metric_weights))
    moved = (after - before).abs().amax(dim=1) > 1e-4
    assert moved.float().mean() >= 0.25, f"only {int(moved.sum())} of {len(moved)} matrices have moved"


def assert_same_state(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def train(model_kwargs=None, **options):
    """Run the pipeline briefly, on Nations unless told otherwise."""
    defaults = {"epochs": 2, "random_seed": 1, "use_tqdm": False, "device": "cpu", "model": "TransA"}
    defaults |= {} if "training" in options else {"dataset": "Nations"}
    return pipeline(model_kwargs={"embedding_dim": 8} | (model_kwargs or {}), **defaults | options)


def run_python(code, *arguments, **options):
    """Run code in a new interpreter and return what it printed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout
