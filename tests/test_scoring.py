"""Every scoring path, and its gradients, against the plain formula."""

import pytest
import torch
from helpers import assert_close, oracle_scores, random_graph, random_model, random_triples
from pykeen.models import ERModel, TransE
from torch.utils._python_dispatch import TorchDispatchMode

from pykeen_transa import TransAInteraction, adapting
from pykeen_transa.ops import triples as triples_module
from pykeen_transa.ops.backends.numba import threads as threads_module

GRAPH = random_graph()
BATCH = GRAPH.mapped_triples[::17]
COLUMNS = {"heads": 0, "relations": 1, "tails": 2}


def score_all(model, target, ids=None, **options):
    column = COLUMNS[target]
    pairs = BATCH[:, [c for c in range(3) if c != column]]
    return getattr(model, f"score_{target[0]}")(pairs, **{target: ids}, **options)


def expanded(target, ids):
    ids = ids.expand(len(BATCH), -1)
    triples = BATCH[:, None].repeat(1, ids.shape[1], 1)
    triples[..., COLUMNS[target]] = ids
    return triples


@pytest.mark.parametrize("dim", [1, 5, 16, 19, 50])
@pytest.mark.parametrize("power_norm", [False, True])
@pytest.mark.parametrize("grad", [False, True])
def test_all_paths_equal_the_formula(backend, dim, power_norm, grad):
    model = random_model(GRAPH, dim, power_norm=power_norm)
    triples = random_triples(500, 37, 4)
    with torch.set_grad_enabled(grad):
        assert_close(model.score_hrt(triples), oracle_scores(model, triples)[:, None])
        assert_close(ERModel.score_hrt(model, triples), oracle_scores(model, triples)[:, None])
        for target in COLUMNS:
            ids = torch.arange(4 if target == "relations" else 37)
            assert_close(score_all(model, target), oracle_scores(model, expanded(target, ids)))


@pytest.mark.parametrize("target", COLUMNS)
@pytest.mark.parametrize("ids", [torch.tensor([3, 0, 3]), random_triples(len(BATCH), 4, 4)], ids=["shared", "own"])
def test_chosen_candidates_and_slices(backend, target, ids):
    model = random_model(GRAPH)
    assert_close(score_all(model, target, ids, slice_size=2), oracle_scores(model, expanded(target, ids)))


def test_long_batches_are_scored_in_chunks(backend, monkeypatch):
    monkeypatch.setattr(triples_module, "_CHUNK", 100)
    model = random_model(GRAPH)
    with torch.no_grad():
        assert_close(model.score_hrt(BATCH)[:, 0], oracle_scores(model, BATCH))


def test_float64_keeps_its_precision(backend):
    model = random_model(GRAPH).double()
    assert_close(model.score_hrt(BATCH)[:, 0], oracle_scores(model, BATCH), 1e-12)
    assert_close(score_all(model, "tails"), oracle_scores(model, expanded("tails", torch.arange(37))), 1e-12)


def test_empty_batches(backend):
    model = random_model(GRAPH)
    scores = model.score_hrt(BATCH[:0])
    scores.sum().backward()
    assert scores.shape == (0, 1)
    assert not model.entity_vectors.grad.any()
    assert model.score_t(BATCH[:0, :2]).shape == (0, 37)
    assert model.score_t(BATCH[:2, :2], tails=BATCH[:0, 0]).shape == (2, 0)


@pytest.mark.parametrize("triple", [[37, 0, 0], [0, 4, 0], [0, 0, -1]])
def test_ids_out_of_range_are_refused(backend, triple):
    with pytest.raises(IndexError):
        random_model(GRAPH).score_hrt(torch.tensor([triple]))


@pytest.mark.parametrize(("start", "norm"), [("identity", 2), ("ones", 1)])
def test_starting_matrices_give_transe(backend, start, norm):
    model = random_model(GRAPH, metric_start=start).reset_parameters_()
    transe = TransE(triples_factory=GRAPH, embedding_dim=19, scoring_fct_norm=norm, random_seed=2)
    transe.load_state_dict(model.state_dict(), strict=False)
    assert_close(model.score_hrt(BATCH), transe.score_hrt(BATCH))
    for target in COLUMNS:
        assert_close(score_all(model, target), score_all(transe, target))


def test_interaction_takes_an_asymmetric_matrix():
    h, r, t = torch.tensor([[1.0, 0.0], [1.0, 1.0], [0.0, 4.0]])
    matrix = torch.tensor([[1.0, 2.0], [0.0, 1.0]])
    assert TransAInteraction(power_norm=True)(h, (r, matrix), t) == -(4 + 2 * 2 * 3 + 9)
    assert TransAInteraction()(h, (r, matrix), t) == -5


@pytest.mark.parametrize("path", ["triples", "sparse", *COLUMNS])
@pytest.mark.parametrize("dim", [3, 35])
def test_gradients_and_sums_equal_autograd(backend, path, dim):
    model = random_model(GRAPH, dim, sparse=path == "sparse")
    if path in COLUMNS:
        triples = expanded(path, torch.arange(4 if path == "relations" else 37))
    else:
        triples = random_triples(600, 37, 3)
    weights = torch.randn(triples.shape[:-1]) * (torch.rand(triples.shape[:-1]) < 0.8)

    tensors = model.entity_vectors, model.relation_vectors, model.metric_matrices
    entities, relations, matrices = (tensor.detach().double().requires_grad_() for tensor in tensors)
    h, r, t = triples.unbind(dim=-1)
    (TransAInteraction()(entities[h], (relations[r], matrices[r]), entities[t]) * weights).sum().backward()

    with adapting(model, GRAPH):
        # Two calls and one backward pass, as in a step of sLCWA.
        if path in COLUMNS:
            scores = score_all(model, path)
        else:
            scores = torch.cat([model.score_hrt(part)[:, 0] for part in triples.split(500)])
        (scores * weights).sum().backward()
        assert_close(model.supervision.metric_gradient.triu(), matrices.grad.triu())
    assert model.entity_vectors.grad.is_sparse == (path == "sparse")
    assert_close(model.entity_vectors.grad.to_dense(), entities.grad)
    assert_close(model.relation_vectors.grad.to_dense(), relations.grad)
    assert not model.metric_matrices.requires_grad


def test_separate_backward_passes_stay_separate(backend):
    model = random_model(GRAPH)
    expected = torch.autograd.grad(ERModel.score_hrt(model, BATCH[3:]).sum(), model.entity_vectors)[0]
    first, second = model.score_hrt(BATCH[:3]), model.score_hrt(BATCH[3:])
    first.sum().backward()
    assert_close(torch.autograd.grad(second.sum(), model.entity_vectors)[0], expected)


def test_gradient_is_finite_at_zero_distance(backend):
    model = random_model(GRAPH)
    model.relation_vectors.data.zero_()
    loop = torch.tensor([[5, 0, 5]])
    (model.score_hrt(loop).sum() + model.score_t(loop[:, :2]).sum()).backward()
    assert model.entity_vectors.grad.isfinite().all()


@pytest.mark.parametrize("target", ["triples", *COLUMNS])
@pytest.mark.parametrize(("name", "p"), [("powersum", 2), ("powersum", 3), ("lp", 2)])
def test_regularizer_term_equals_pykeens(target, name, p):
    options = {"regularizer": name, "regularizer_kwargs": {"weight": 0.2, "p": p}}
    model = random_model(GRAPH, metric_update="fixed", entity_constrainer=None, **options)
    transe = TransE(triples_factory=GRAPH, embedding_dim=19, random_seed=2, **options)
    transe.load_state_dict(model.state_dict(), strict=False)
    for each in (model.train(), transe):
        each.score_hrt(BATCH) if target == "triples" else score_all(each, target)
    assert_close(model.collect_regularization_term(), transe.collect_regularization_term())


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and not result.is_sparse:
            self.size = max(self.size, result.numel())
        return result


def test_no_matrix_per_triple_and_no_residual_per_pair(backend):
    graph = random_graph(entities=500)
    model, triples = random_model(graph, 32), random_triples(400, 500, 4)
    with LargestTensor() as largest, adapting(model, graph):
        model.score_hrt(triples).sum().backward()
        model.score_t(triples[:50, :2]).sum().backward()
    assert 50 * 500 <= largest.size < 400 * 32 * 32 / 8


@pytest.mark.parametrize("backend", ["kernels"], indirect=True)
@pytest.mark.parametrize("openmp", [True, False])
def test_kernels_use_torchs_thread_count_and_do_not_depend_on_it(backend, threads, monkeypatch, openmp):
    if not openmp:
        monkeypatch.setattr(threads_module, "_openmp_parallel", None)
    results = []
    for count in (1, 3):
        threads(count)
        parts = []
        threads_module.run_in_parts(lambda *call, parts=parts: parts.append(call[:2]), work=100)
        assert sorted(parts) == [(part, count) for part in range(count)]
        model = random_model(GRAPH)
        with adapting(model, GRAPH):
            (model.score_hrt(GRAPH.mapped_triples)[:, 0] @ torch.linspace(-1, 2, GRAPH.num_triples)).backward()
            sums = model.supervision.metric_gradient.triu()
        results.append((sums, model.entity_vectors.grad))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    with pytest.raises(ZeroDivisionError):
        threads_module.run_in_parts(lambda part, *_: 1 / (part - 1), work=100)
