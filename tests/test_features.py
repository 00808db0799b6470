"""Every feature against its plain definition."""

import math
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import oracle_scores, random_model, random_triples
from pykeen.triples import CoreTriplesFactory

from pykeen_transa.core.inverses import both_directions
from pykeen_transa.features import collecting, rules, tally
from pykeen_transa.features.embedding import ModelScore
from pykeen_transa.features.extractor import Extractor
from pykeen_transa.features.links import Links
from pykeen_transa.features.neighbours import SharedNeighbours
from pykeen_transa.features.paths import Paths
from pykeen_transa.features.rules import Rules
from pykeen_transa.features.walks import PathLimits
from pykeen_transa.graph.index import GraphIndex

ENTITIES, RELATIONS = 12, 3
RANDOM = random_triples(42, ENTITIES, RELATIONS)
#: Relation 0 is mostly symmetric, and entity 3 has a self-loop as its only edge of relation 2.
TRIPLES = torch.cat([RANDOM, RANDOM[RANDOM[:, 1] == 0][:9].flip(1)]).unique(dim=0)
TRIPLES = torch.cat([TRIPLES[(TRIPLES[:, 1] != 2) | (TRIPLES[:, ::2] != 3).all(dim=1)], torch.tensor([[3, 2, 3]])])


def edges_of(triples):
    edges = defaultdict(set)
    for source, row, target in both_directions(triples).tolist():
        edges[source].add((row, target))
    return edges


def all_paths(edges, steps, most_product=np.inf):
    """Each path that visits no entity twice, as its entities, its rows and the product of its middles' degrees."""
    paths = [((s, t), (row,), 1) for s in list(edges) for row, t in edges[s] if s != t]
    for entities, rows, product in paths:
        product *= len(edges[entities[-1]])
        if len(rows) < steps and product <= most_product:
            paths += [((*entities, t), (*rows, row), product) for row, t in edges[entities[-1]] if t not in entities]
    return paths


def confidence_features(name, weighted):
    """From (confidence, weight) pairs."""
    highest, total = max((each for each, _ in weighted), default=0), sum(each * weight for each, weight in weighted)
    logs = {f"{name}_log_highest": math.log1p(100 * highest) / 2, f"{name}_log_sum": math.log1p(100 * total) / 2}
    return {f"{name}_highest": 2 * highest, **logs}


def plain_links(edges, source, row, target):
    def pairs(row):
        return {(start, end) for start in list(edges) for own, end in edges[start] if own == row and start != end}

    others = [other for other, end in edges[source] if end == target != source and other != row]
    sizes = [(len(pairs(row) & pairs(other)), max(len(pairs(row)), len(pairs(other)))) for other in others]
    overlap = max((shared / (larger + 5) for shared, larger in sizes if shared >= larger / 4), default=0)
    return {
        "links.self_loop": source == target,
        "links.linked": bool(others),
        "links.twin": math.log1p(40 * overlap**5),
    }


def plain_paths(edges, limits):
    """Return the features of each (source, row, target)."""
    paths, found = all_paths(edges, *limits), defaultdict(list)
    cases = Counter(steps for _, steps, _ in paths)
    holds = Counter(
        (steps, row) for on, steps, _ in paths for row, t in edges[on[0]] if t == on[-1] and steps != (row,)
    )
    for on, steps, product in paths:
        for row in range(2 * RELATIONS):
            if holds[steps, row] >= 2:
                confidence = holds[steps, row] / (cases[steps] + 5)
                found[on[0], row, on[-1], min(len(steps), 3)].append((confidence, product**-0.5))

    def features(*edge):
        names = enumerate(("paths.one_step", "paths.two_steps", "paths.more_steps"), 1)
        return {key: x for length, name in names for key, x in confidence_features(name, found[*edge, length]).items()}

    return features


def plain_peers(edges, most_peers, side, entity, row, other):
    weighted = []
    for own_row, end in edges[entity] - {(row, other)}:
        peers = [peer for back, peer in edges[end] if back == own_row ^ 1 and peer != entity]
        confidence = sum((row, other) in edges[peer] for peer in peers) / (len(peers) + 5)
        if len(peers) < most_peers and confidence >= 0.04:
            weighted.append((confidence, confidence))
    return confidence_features(f"neighbours.{side}_peers", weighted)


def plain_priors(edges, side, entity, row, other):
    def holders(row):
        return {each for each in range(ENTITIES) if any(own == row for own, _ in edges[each])}

    def affinity(given):
        base_rate = len(holders(row)) / ENTITIES
        share = (len(holders(row) & holders(given)) + base_rate) / (len(holders(given)) + 1)
        return 0 if given == row else math.log((share + 0.001) / (base_rate + 0.001)) / 2

    itself = {(row, other), (row ^ 1, other)} if entity == other and (row, other) in edges[entity] else {(row, other)}
    rows = [own for own, _ in edges[entity] - itself]
    fit = sum(map(affinity, set(rows))) / max(1, len(set(rows)))
    values = row in rows, math.log1p(rows.count(row)), math.log1p(len(rows)) - 3, fit, not edges[entity]
    return {
        f"{side}.{name}": x
        for name, x in zip(("has_edges", "log_edges", "log_degree", "type_fit", "has_no_facts"), values, strict=True)
    }


@pytest.mark.parametrize(("limits", "most_peers"), [((2, 1000), 500), ((4, 200), 3), ((3, 7), 2)])
def test_features_equal_their_definitions_from_both_ends(limits, most_peers, monkeypatch, threads, backend):
    threads(2)
    monkeypatch.setattr(tally, "CANDIDATES", 30)
    monkeypatch.setattr(collecting, "_TABLE", 36)
    graph, model = (
        GraphIndex.of(TRIPLES, ENTITIES, RELATIONS),
        random_model(CoreTriplesFactory(TRIPLES, ENTITIES, RELATIONS), 4),
    )
    families = Links.count(graph, None), Paths(Rules.count(graph, PathLimits(*limits))), SharedNeighbours(most_peers)
    extractor = Extractor(families, ModelScore(torch.tensor([1.0, 2, 3]), torch.tensor(0.5)), torch.tensor([0, 3, 4]))

    anchors, rows = torch.cartesian_prod(torch.arange(ENTITIES), torch.arange(2 * RELATIONS)).repeat(2, 1).T
    found = torch.zeros(len(rows), ENTITIES, len(extractor.features))
    for batch in extractor.batches(model, graph, anchors, rows):
        places, numbers = batch.queries.places, batch.queries.numbers
        everyone = batch.features(places.repeat_interleave(ENTITIES), torch.arange(ENTITIES).repeat(len(places)))
        found[numbers] += everyone.reshape(len(places), ENTITIES, -1)
    wanted = torch.randint(ENTITIES, rows.shape, generator=torch.Generator().manual_seed(0))
    for batch in extractor.batches(model, graph, anchors, rows, wanted):
        places, numbers = batch.queries.places, batch.queries.numbers
        torch.testing.assert_close(batch.features(places, wanted[numbers]), found[numbers, wanted[numbers]])

    edges, expected = edges_of(TRIPLES), []
    paths = plain_paths(edges, limits)
    for anchor, asked in zip(anchors.tolist()[: len(rows) // 2], rows.tolist(), strict=False):
        for candidate in range(ENTITIES):
            row = (0, 3, 4)[asked // 2]
            source, target = (anchor, candidate) if asked == row else (candidate, anchor)
            features = plain_links(edges, source, row, target) | paths(source, row, target)
            for side in (("source", source, row, target), ("target", target, row ^ 1, source)):
                features |= plain_peers(edges, most_peers, *side) | plain_priors(edges, *side)
            triple = [target, row // 2, source] if row % 2 else [source, row // 2, target]
            expected.append(
                features | {"model.score": 2 * (row // 2 + 1 + float(oracle_scores(model, torch.tensor(triple))))}
            )
    found = pd.DataFrame(found.flatten(0, 1), columns=[feature.name for feature in extractor.features], dtype=float)
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected * 2, dtype=float), check_like=True, atol=1e-4)
    assert limits[0] != 4 or (found.filter(regex="[^s]$|edges$").std() > 0).all()


@pytest.mark.parametrize(("triples", "steps"), [(500, 4), (700, 2)])
def test_long_paths_count_in_a_sparse_graph(triples, steps):
    rules = Paths.count(GraphIndex.of(random_triples(triples, 100, 2), 100, 2), None).rules
    assert (rules.steps >= 0).sum(axis=1).max() == steps


def test_a_hub_and_many_relations_do_not_blow_up_the_counts():
    leaves = torch.arange(1, 200_001)
    star = torch.stack([leaves, leaves % 2, 0 * leaves], dim=1)
    others = random_triples(20_000, 2000, 5000) + torch.tensor([1, 0, 1])
    graph = GraphIndex.of(torch.cat([star, others]), 200_001, 5000)
    families = [kind.count(graph, None) for kind in (Links, Paths, SharedNeighbours)]
    (batch,) = collecting.collect(graph, families, torch.tensor([199_999, 0]), torch.tensor([2, 1]))
    # The hub is no middle, and the other leaves are no peers.
    assert batch.starts.diff().min() < 10


def test_a_sample_still_counts_single_steps_in_full(monkeypatch):
    graph, limits = GraphIndex.of(random_triples(2000, 50, 2), 50, 2), PathLimits(2, 1000)
    whole = Rules.count(graph, limits)
    monkeypatch.setattr(rules, "_BUDGET", 100_000)
    sampled = Rules.count(graph, limits)
    whole, sampled = (
        pd.DataFrame({"holds": x.holds, "cases": x.cases}, index=[x.rows, *x.steps.T]).sort_index()
        for x in (whole, sampled)
    )
    assert sampled.loc[:, -1, :].equals(whole.loc[:, -1, :])
    assert sampled["cases"].sum() < whole["cases"].sum() / 2
    np.testing.assert_allclose(sampled["holds"] / sampled["cases"], whole["holds"] / whole["cases"], atol=0.06)
