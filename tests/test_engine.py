"""The query engine, against a loop over the formula in float64."""

import numpy as np
import pytest
import torch
from helpers import random_graph
from pykeen.evaluation.ranks import Ranks

from pykeen_transa import TransA, top_k
from pykeen_transa.core.inverses import directed
from pykeen_transa.search.engine import QueryEngine, queries_for, rank
from pykeen_transa.search.kernels import sweep
from pykeen_transa.search.known import IdLists
from pykeen_transa.search.problem import ScoreOffsets

ENTITIES = 700


def make(form="diagonal", inverse=False, dim=21, twins=False, **options):
    graph = random_graph(4000, ENTITIES, 9, inverse)
    model = TransA(triples_factory=graph, embedding_dim=dim, metric_form=form, random_seed=1, **options).eval()
    noise = torch.rand_like(model.metric_weights)
    model.metric_weights.copy_(noise if form == "diagonal" else noise + noise.mT)
    if twins:
        # 20 crowds, far from the origin, whose members are equal or differ in the last bit of one coordinate.
        vectors = (model.entity_vectors.data[:20] + 3).repeat(ENTITIES // 20, 1)
        rows, columns = torch.arange(ENTITIES // 2), torch.randint(dim, (ENTITIES // 2,))
        vectors[rows, columns] = vectors[rows, columns].nextafter(torch.tensor(9.0))
        model.entity_vectors.data.copy_(vectors)
    return model, graph.mapped_triples


def random_offsets(queries):
    """Scales that include 0, priors and listed scores with ties, and lists that some queries share."""
    listed = torch.rand(5, ENTITIES) < torch.tensor([0, 0.002, 0.02, 0.2, 1])[:, None]
    edges = torch.nn.functional.pad(listed.sum(dim=1).cumsum(0), (1, 0))
    lists, ids = torch.randint(5, (queries,)), listed.nonzero()[:, 1]
    return ScoreOffsets(
        constants=torch.randint(-8, 8, (queries,)) / 4,
        prior=torch.randint(-2, 2, (3, ENTITIES)) / 4,
        prior_rows=torch.randint(3, (queries,)),
        scale=torch.tensor([2.5, 0, 0.01, 1])[torch.arange(queries) % 4],
        listed=IdLists(edges[lists], edges[lists + 1], ids),
        listed_scores=torch.randint(-40, 8, ids.shape) / 4,
    )


def model_scores(model, anchor, relation, heads, backward=False):
    entities, translations = (each.detach().double().numpy() for each in (model.entity_vectors, model.relation_vectors))
    row, sign = relation, -1 if heads else 1
    if model.use_inverse_triples:
        row, sign = 2 * relation + (heads != backward), -1 if backward else 1
    a = np.abs(entities[anchor] + sign * translations[row] - entities)
    weights = model.metric_weights[row].double().numpy()
    f = (weights * a * a).sum(axis=1) if weights.ndim == 1 else ((a @ weights) * a).sum(axis=1)
    return -f if model.interaction.power_norm else -np.sqrt(f)


def loop(model, triples, target, known, offsets=None, both_directions=False):
    """Yield each query's truth, scores and mask of known answers."""
    flip = (lambda each: each.flip(1)) if target == "head" else (lambda each: each)
    known = flip(known).numpy()
    for i, (anchor, relation, truth) in enumerate(flip(triples).tolist()):
        scores = model_scores(model, anchor, relation, target == "head")
        if both_directions:
            scores = (scores + model_scores(model, anchor, relation, target == "head", backward=True)) / 2
        if offsets is not None:
            added = offsets.prior[offsets.prior_rows[i]] + offsets.constants[i]
            scores = float(offsets.scale[i]) * scores + added.numpy()
            own = slice(offsets.listed.starts[i], offsets.listed.stops[i])
            scores[offsets.listed.ids[own].numpy()] = offsets.listed_scores[own].numpy()
        if model.irreflexive_rows is not None:
            scores[anchor] = -np.inf
        yield truth, scores, np.isin(np.arange(ENTITIES), known[(known[:, :2] == (anchor, relation)).all(axis=1), 2])


def assert_matches_the_loop(model, triples, target, known, candidates=None, offsets=None, both_directions=False, k=7):
    engine, queries = QueryEngine(model, known, both_directions=both_directions), queries_for(triples, target)
    ranks, dense = engine.ranks(queries, candidates, offsets), engine.scores(queries, candidates, offsets)
    best = engine.best(queries, k, candidates, offsets)
    allowed = np.isin(np.arange(ENTITIES), np.arange(ENTITIES) if candidates is None else candidates)
    for i, (truth, scores, is_known) in enumerate(loop(model, triples, target, known, offsets, both_directions)):
        for actual, among in zip(ranks, (allowed, allowed & (~is_known | (np.arange(ENTITIES) == truth))), strict=True):
            assert actual.optimistic[i] == 1 + (scores[among] > scores[truth]).sum()
            assert actual.pessimistic[i] == (scores[among] >= scores[truth]).sum()
            assert actual.number_of_options[i] == among.sum()
        scores[is_known | ~allowed] = -np.inf
        expected = np.argsort(-scores, kind="stable")[: best.ids.shape[1]]
        assert best.ids[i].tolist() == np.where(np.isfinite(scores[expected]), expected, -1).tolist()
        np.testing.assert_allclose(best.scores[i], scores[expected], rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(dense[i], scores[allowed], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("target", "inverse"), [("tail", False), ("head", False), ("head", True)])
@pytest.mark.parametrize(
    "options", [{"twins": True}, {"power_norm": True, "dim": 1}, {"irreflexive": True, "dim": 130}]
)
def test_diagonal_ranks_and_top_k_are_those_of_float64(backend, target, inverse, options):
    model, known = make(inverse=inverse, **options)
    assert_matches_the_loop(model, known[::170], target, known[::3])


@pytest.mark.parametrize("options", [{"twins": True}, {"form": "full"}, {"form": "full", "power_norm": True}])
@pytest.mark.parametrize("few", [False, True])
def test_terms(backend, options, few):
    model, known = make(irreflexive=True, **options)
    triples = known[::170]
    candidates = torch.cat([triples[:, 2], torch.arange(0, ENTITIES, 9)]) if few else None
    assert_matches_the_loop(
        model, triples, "tail", known, candidates, random_offsets(len(triples)), k=200 if few else 7
    )


@pytest.mark.parametrize("form", ["diagonal", "full"])
@pytest.mark.parametrize("target", ["head", "tail"])
def test_both_directions(form, target):
    model, known = make(form, inverse=True)
    triples = known[::300]
    assert_matches_the_loop(model, triples, target, known, offsets=random_offsets(len(triples)), both_directions=True)


@pytest.mark.parametrize("form", ["diagonal", "full"])
def test_a_self_loop_is_last_and_no_answer(backend, form):
    model, known = make(form, irreflexive=True)
    model.relation_vectors.data.zero_()
    triples = known[::400].clone()
    triples[::2, 2] = triples[::2, 0]
    assert_matches_the_loop(model, triples, "tail", known)
    assert (rank(model, triples, "tail").raw.optimistic[::2] == ENTITIES).all()
    reflexive = QueryEngine(model, irreflexive=torch.zeros(9, dtype=torch.bool))
    assert torch.equal(reflexive.best(directed(triples), 1).ids[:, 0], triples[:, 0])


def test_any_entity_representation_is_ranked_without_its_dropout(backend):
    options = {
        "entity_representations": "embedding",
        "entity_representations_kwargs": {"normalizer": "normalize", "dropout": 0.5},
    }
    model, known = make("full", irreflexive=True, **options)
    triples = known[::400]
    ranks = rank(model.train(), triples, "head").raw
    scores = model.predict(triples, "head")
    assert torch.equal(ranks.realistic, Ranks.from_scores(scores.gather(1, triples[:, :1]), scores).realistic)


@pytest.mark.parametrize("form", ["diagonal", "full"])
def test_heads_and_tails_are_searched_together(backend, form):
    model, known = make(form)
    engine, sides = QueryEngine(model, known), [queries_for(known[::170], target) for target in ("head", "tail")]
    assert torch.equal(engine.best(torch.cat(sides), 5).ids, torch.cat([engine.best(each, 5).ids for each in sides]))


def test_a_query_gets_the_same_answers_alone_and_on_any_threads(backend, threads):
    model, known = make(twins=True)
    together = top_k(model, known[:900, :2], known=known).ids
    assert torch.equal(top_k(model, known[5:6, :2], known=known).ids, together[5:6])
    threads(3)
    assert torch.equal(top_k(model, known[:900, :2], known=known).ids, together)


@pytest.mark.parametrize("backend", ["kernels"], indirect=True)
@pytest.mark.parametrize("options", [{"form": "diagonal"}, {"form": "full"}])
def test_bounds_spare_most_exact_distances(backend, monkeypatch, options):
    model, known = make(**options)
    if options["form"] == "full":
        model.metric_weights.mul_(0.01).add_(model.metric_rule.starting_matrix(model.metric_weights))
    measured, run = [], sweep.run
    monkeypatch.setattr(sweep, "run", lambda *parts: measured.append(run(*parts)))
    triples = known[::100].clone()
    triples[:, 2] = top_k(model, triples[:, :2], 3).ids[:, 2]
    rank(model, triples, "tail")
    assert len(measured) == 2
    assert max(measured) < 0.3 * len(triples) * ENTITIES


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda offsets: offsets.prior.fill_(torch.nan), "finite"),
        (lambda offsets: offsets.listed_scores.fill_(torch.inf), "finite"),
        (lambda offsets: offsets.scale.neg_(), "scales at least 0"),
        (lambda offsets: offsets.prior.resize_(3, 5), "not for 30 queries among 700 entities"),
    ],
)
def test_terms_that_do_not_fit_are_refused(change, message):
    model, known = make()
    offsets = random_offsets(30)
    change(offsets)
    with pytest.raises(ValueError, match=message):
        QueryEngine(model).best(directed(known[:30]), 1, offsets=offsets)


def test_bad_models_and_truths_are_refused():
    model, known = make()
    with pytest.raises(IndexError, match="true answer 3 is not among the candidates"):
        rank(model, torch.tensor([[0, 0, 3]]), "tail", candidates=torch.tensor([2, 4]))
    with pytest.raises(IndexError, match="no entity -1"):
        QueryEngine(model).ranks(torch.tensor([[0, 0, -1]]))
    model.metric_weights[0, 0] = -1
    with pytest.raises(ValueError, match="negative entry"):
        rank(model, known[:5], "tail")
    model.entity_vectors.data[0, 0] = 1e20
    with pytest.raises(RuntimeError, match="diverged"):
        rank(model, known[:5], "tail")
