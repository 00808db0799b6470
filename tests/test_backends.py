"""The choice of a back end, the kernels' cache, and what a step asks of an accelerator."""

import importlib
import sys

import pytest
import torch
from helpers import assert_adapted, assert_close, oracle_scores, random_graph, random_model, train

from pykeen_transa import TransA
from pykeen_transa.ops import triples as triple_ops
from pykeen_transa.ops.backends.numba import pairwise, simd, threads
from pykeen_transa.ops.backends.torch.triples import RelationTiles
from pykeen_transa.ops.dispatch import MIN_ENTITIES
from pykeen_transa.plugin.adaptation import Adaptation

LARGE = random_graph(entities=MIN_ENTITIES)


@pytest.mark.parametrize(("entities", "kernel_calls"), [(MIN_ENTITIES - 1, 0), (MIN_ENTITIES, 1)])
def test_a_small_pool_reaches_the_kernel_where_the_graph_is_large(monkeypatch, entities, kernel_calls):
    calls, kernel = [], pairwise.distances
    monkeypatch.setattr(pairwise, "distances", lambda *arguments: calls.append(1) or kernel(*arguments))
    model, triples = random_model(random_graph(entities=entities)), torch.tensor([[0, 1, 2], [3, 0, 4]])
    scores = model.score_t(triples[:, :2], tails=triples[:, 2])
    assert_close(scores.diagonal(), oracle_scores(model, triples))
    assert len(calls) == kernel_calls


def test_no_kernel_runs_where_numba_is_switched_off(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    monkeypatch.setattr(threads, "empty_array", None)  # Every launch of a kernel needs it.
    options = {"training": LARGE, "testing": LARGE, "optimizer": "adagrad", "evaluator": "TransA"}
    assert_adapted(train({"sparse": True}, **options).model)


@pytest.mark.parametrize("edited", ["own", "shared"])
def test_an_edit_to_any_kernel_source_ends_the_cache(tmp_path, monkeypatch, edited):
    for folder in ("own", "shared"):
        (tmp_path / folder).mkdir()
        monkeypatch.syspath_prepend(tmp_path / folder)
    imports = "from pykeen_transa.ops.backends.numba.simd import inline, kernel\n"
    user = f"{imports}from cached_part import part\nanswer = kernel(lambda: part())"
    (tmp_path / "own" / "cached_user.py").write_text(user)
    monkeypatch.setattr(simd, "_SOURCES", tmp_path / "shared")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    outcomes = []
    for value in (1, 1, 2):
        (tmp_path / edited / "cached_part.py").write_text(f"{imports}part = inline(lambda: {value})")
        simd._digest_of_sources.cache_clear()
        importlib.invalidate_caches()
        answer = importlib.import_module("cached_user").answer
        outcomes.append((answer(), bool(answer.stats.cache_hits)))
        del sys.modules["cached_user"], sys.modules["cached_part"]
    assert outcomes == [(1, False), (1, True), (2, False)]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_cache_that_was_cut_short_is_written_anew(tmp_path, monkeypatch, pattern):
    def call():
        answer = importlib.import_module("cut_short").answer
        outcome = answer(), bool(answer.stats.cache_hits)
        del sys.modules["cut_short"]
        return outcome

    code = "from pykeen_transa.ops.backends.numba.simd import kernel\nanswer = kernel(lambda: 42)"
    (tmp_path / "cut_short.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    call()
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    assert [call(), call()] == [(42, False), (42, True)]


@pytest.mark.parametrize("dim", [3, 32, 50])
def test_the_kernel_for_many_triples_under_a_diagonal(monkeypatch, dim):
    monkeypatch.setattr(triple_ops, "_MANY", 0)
    monkeypatch.setattr(triple_ops, "residual_distances", None)
    model = TransA(triples_factory=LARGE, embedding_dim=dim, metric_form="diagonal", random_seed=0)
    model.metric_weights.uniform_()
    with torch.no_grad():
        for triples in (LARGE.mapped_triples, LARGE.mapped_triples[:0]):
            assert_close(model.score_hrt(triples)[:, 0], oracle_scores(model, triples))
        for outside in ([MIN_ENTITIES, 0, 0], [0, 4, 0], [0, 0, MIN_ENTITIES], [0, 0, -1]):
            with pytest.raises(IndexError, match="an id outside"):
                model.score_hrt(torch.tensor([outside]))


def test_a_kernel_refuses_to_write_to_a_copy():
    with pytest.raises(ValueError, match="only a contiguous tensor"):
        threads.written(torch.ones(3, 2).T)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric_update": "paper", "regularizer": "powersum"},
        {"metric_update": "step", "metric_mirrors": 2},
        {"metric_update": "step", "metric_form": "diagonal"},
        {"entity_representations_kwargs": {"normalizer": "normalize"}},
    ],
    ids=str,
)
def test_a_step_reads_no_value_off_the_device(options):
    """Meta tensors have shapes and no values, so a transfer or a shape that depends on the data raises an error."""
    model = TransA(triples_factory=LARGE, embedding_dim=8, random_seed=0, **options).to("meta")
    positives = LARGE.mapped_triples.to("meta")
    batch = {"positives": positives, "negatives": positives.flip(1)[:, None]}
    optimizer, adaptation = torch.optim.SGD(model.parameters()), Adaptation(model, LARGE)
    adaptation._batches = model.metric_rule.batches_per_step - 1
    with model.supervision.during_run():
        adaptation.start_batch(loss_scale=8.0)
        scores = model.score_hrt(positives), model.score_t(positives[:, :2], tails=positives[:7, 2])
        (model.loss.process_slcwa_scores(*scores) + model.collect_regularization_term()).backward()
        adaptation.finish_batch(batch, optimizer)
        optimizer.step()
        model.post_parameter_update()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


class OffCpu(torch.Tensor):
    is_cpu = False


@pytest.mark.parametrize(("count", "relations"), [(0, 3), (1, 1), (5, 40), (41, 40), (300, 7)])
@pytest.mark.parametrize("skew", [1, 8])
def test_tiles_of_an_accelerators_fixed_shape_hold_any_batch(count, relations, skew):
    torch.manual_seed(0)
    a, owners = torch.rand(count, 3), (relations * torch.rand(count) ** skew).long()
    matrices, weights, totals = torch.rand(relations, 3, 3), torch.randn(count), torch.zeros(relations, 3, 3)
    tiles = RelationTiles(a.as_subclass(OffCpu), owners, relations)
    assert tiles.tiles.shape == RelationTiles(a.to("meta"), owners.to("meta"), relations).tiles.shape
    assert_close(tiles.times(matrices), torch.einsum("ni,nij->nj", a, matrices[owners]))
    tiles.add_outer_products(totals, weights)
    assert_close(totals, torch.zeros_like(totals).index_add(0, owners, torch.einsum("n,ni,nj->nij", weights, a, a)))
