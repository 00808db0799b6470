"""The Triton back end, against the formula in float64: on a GPU if there is one, and else in Triton's interpreter."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import assert_close, random_graph, random_model
from pykeen.evaluation.ranks import Ranks
from pykeen.training import training_loop_resolver

from pykeen_transa import top_k
from pykeen_transa.core.formula import distance
from pykeen_transa.ops.dispatch import Backend, choose_backend
from pykeen_transa.ops.pairwise import pairwise_distances
from pykeen_transa.search.engine import rank

pytest.importorskip("triton")
from pykeen_transa.ops.backends.triton import pairwise as kernels

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
#: Operands in float16 keep 11 bits.
TOLERANCE = 1e-3


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """Ask for Triton, and list the kernels that are launched."""
    monkeypatch.setenv("PYKEEN_TRANSA_BACKEND", "triton")
    names, launch = [], kernels._launch
    monkeypatch.setattr(
        kernels, "_launch", lambda kernel, *rest: (names.append(kernel.fn.__name__), launch(kernel, *rest))
    )
    return names


def operands(queries, candidates, dim, size=1.0, heaviness=1.0):
    torch.manual_seed(0)
    noise = torch.rand(4, dim, dim) ** 4 * heaviness
    points, table = size * torch.randn(queries, dim), size * torch.randn(dim, candidates).T
    table[0] = points[0]  # A residual of 0, whose slope is 0.
    return [each.to(DEVICE) for each in (points, torch.randint(1, 4, (queries,)), noise + noise.mT, table)]


def formula(queries, rows, matrices, candidates):
    return distance(queries[:, None] - candidates, matrices[rows, None])


def exact_copy(values):
    return values.detach().double().requires_grad_() if values.is_floating_point() else values


# Several groups of queries, tiles of candidates and blocks of columns, none of them full.
SHAPES = [(35, 70, 19), (1, 1, 1), (3, 5, 100), (2, 3, 256)]
if DEVICE == "cuda":
    SHAPES += [(300, 1000, dim) for dim in (16, 32, 50, 64, 128, 200, 256)]


@pytest.mark.parametrize("shape", SHAPES)
def test_distances_and_all_three_gradients(launches, shape):
    queries, rows, matrices, candidates = ours = operands(*shape)
    exact = [exact_copy(each) for each in ours]
    # As small as those of a mean loss, which float16 would flush to 0.
    weights = 1e-9 * torch.randn(shape[:2], device=DEVICE)
    expected = formula(*exact)
    expected.backward(weights.double())

    metric_gradient = torch.zeros_like(matrices)
    actual = pairwise_distances(queries.requires_grad_(), rows, matrices, candidates.requires_grad_(), metric_gradient)
    actual.backward(weights)
    assert launches == ["forward", "backward"]
    torch.testing.assert_close(actual.double(), expected, rtol=TOLERANCE, atol=0)
    assert_close(queries.grad, exact[0].grad, TOLERANCE)
    assert_close(metric_gradient, exact[2].grad, TOLERANCE)
    assert_close(candidates.grad, exact[3].grad, TOLERANCE)


@pytest.mark.parametrize(("size", "heaviness"), [(1, 1), (1e6, 1e9), (1e-8, 1e-9), (0, 1)])
def test_bounds_hold_outside_the_range_of_float16(size, heaviness):
    ours = operands(3, 64, 2, size, heaviness)
    low, high = kernels.bounds(*ours)
    expected = formula(*map(exact_copy, ours))
    assert ((low <= expected) & (expected <= high)).all()
    assert (high - low).median() <= 4 * TOLERANCE * expected.median()


def test_no_queries_or_candidates():
    queries, rows, matrices, candidates = operands(2, 3, 4)
    assert pairwise_distances(queries[:0], rows[:0], matrices, candidates).shape == (0, 3)
    pairwise_distances(queries.requires_grad_(), rows, matrices, candidates[:0]).sum().backward()
    assert not queries.grad.any()


def test_ranks_and_top_k_are_those_of_float64(launches):
    graph = random_graph(entities=60)
    model, triples = random_model(graph).to(DEVICE), graph.mapped_triples[::25].to(DEVICE)
    # Crowds whose members float16 cannot tell apart. The last ten are equal to others.
    vectors = model.entity_vectors.data
    vectors.copy_(vectors[:5].repeat(12, 1) + 1e-5 * torch.randn_like(vectors))
    vectors[50:] = vectors[triples[:, 2].repeat(2)[:10]]
    tensors = model.entity_vectors, model.relation_vectors, model.metric_weights
    entities, relations, matrices = (each.detach().double() for each in tensors)
    distinct, places = entities.unique(dim=0, return_inverse=True)
    scores = -formula(entities[triples[:, 0]] + relations[triples[:, 1]], triples[:, 1], matrices, distinct)[:, places]

    expected, actual = Ranks.from_scores(scores.gather(1, triples[:, 2:]), scores), rank(model, triples, "tail").raw
    assert torch.equal(actual.optimistic, expected.optimistic)
    assert torch.equal(actual.pessimistic, expected.pessimistic)
    assert torch.equal(scores.gather(1, top_k(model, triples[:, :2], 5).ids), scores.topk(5).values)
    assert launches == ["forward", "forward"]


@pytest.mark.parametrize("update", ["loss", "fixed"])
def test_the_shared_loop_trains_as_on_the_torch_path(launches, monkeypatch, update):
    graph = random_graph(6)
    start = random_model(graph, dim=8, metric_update=update, loss="CrossEntropy").to(DEVICE)

    def train():
        torch.manual_seed(0)
        model = copy.deepcopy(start)
        options = {"optimizer": "SGD", "optimizer_kwargs": {"lr": 0.5}, "automatic_memory_optimization": False}
        loop = training_loop_resolver.make("shared", model=model, triples_factory=graph, negatives=20, **options)
        loop.train(graph, batch_size=6, use_tqdm=False)
        return model

    ours = train()
    assert launches == ["forward", "forward", "backward", "backward"]
    monkeypatch.delenv("PYKEEN_TRANSA_BACKEND")
    plain = train()
    assert len(launches) == 4
    assert_close(ours.entity_vectors, plain.entity_vectors, TOLERANCE)
    assert_close(ours.metric_weights, plain.metric_weights, TOLERANCE)


def test_only_the_option_chooses_triton_and_only_for_what_it_can_take(monkeypatch):
    vectors = torch.zeros(1, 257, device=DEVICE)
    assert choose_backend(vectors[:, :256], 5) is Backend.TRITON
    assert choose_backend(vectors, 5) is choose_backend(vectors[:, :8].double(), 5) is Backend.TORCH
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    assert choose_backend(vectors[:, :8].cpu(), 5) is Backend.TORCH
    monkeypatch.setenv("PYKEEN_TRANSA_BACKEND", "tritone")
    with pytest.raises(ValueError, match="must be 'triton' or unset, but is 'tritone'"):
        choose_backend(vectors, 5)
    monkeypatch.setenv("PYKEEN_TRANSA_BACKEND", "triton")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ImportError, match="pip install triton"):
        choose_backend(vectors, 5)


def test_the_kernels_compile_to_tensor_core_code(tmp_path):
    # In a process of its own, as Triton either interprets or compiles from its import on.
    targets = "80:256", "90:128", "90:50"
    cases = [f"{kernel}:{target}" for kernel in ("forward", "backward") for target in targets]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).with_name("compile_triton.py"), *cases]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    assert [report["case"] for report in reports if report["tensor_cores"]] == cases
    # What the smallest cards of these generations allow a program.
    assert max(report["shared_bytes"] for report in reports) <= 99 * 1024
