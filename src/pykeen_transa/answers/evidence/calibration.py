"""From scores that order one query's candidates to log-odds that compare across queries and relations.

They are the odds that a triple is a missing fact, if as many facts are missing as there are validation triples. So
they are fitted on the validation triples, against a weighted sample of all the triples that could be formed.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ...core.inverses import opposite, relation_of, undirected
from ...graph.index import GraphIndex
from .evidence import Evidence
from .sampling import NOTHING, Sampler

#: About the most queries in the sample, and the most that their number times the entities' may be.
_QUERIES, _SCORES = 4000, 400_000_000
#: The most self-loops in the sample.
_LOOPS = 10_000
#: What the square of a relation's own intercept costs, and that of a change in the slope.
_PENALTY = 1.0
#: Scores below this quantile of the true triples' weigh this much.
_TOP, _BELOW_TOP = 0.85, 0.15


def calibrate(
    evidence: Evidence, sampler: Sampler, queries: Tensor, scores: Tensor, share: float
) -> tuple[float, Tensor]:
    """Return the slope, and each relation's intercept.

    :param queries: Validation triples as (anchor, row, answer), in both directions.
    :param scores: Their scores.
    :param share: Which share of all validation triples they are.
    """
    graph, weights = evidence.graph, evidence.weighing.weights
    # Seen from the side of the few, a few anchors cover much of a relation.
    rows = opposite(weights.leading_rows)
    drawn, anchor_weights = _draw_anchors(graph, rows)
    is_loop = queries[:, 0] == queries[:, 2]
    is_covered = (queries[:, 1] == rows[relation_of(queries[:, 1])]) & (_are_in(graph, queries) | is_loop)
    true_scores, true_relations = scores[is_covered].double(), relation_of(queries[is_covered, 1])

    parts = [_open_loops(evidence, sampler, rows)]
    for sample in sampler.sample(drawn, weights):
        relations = relation_of(drawn[sample.numbers, 1])
        is_open = sample.log_weights[:, 1:] > NOTHING
        counts = sample.log_weights[:, 1:].exp() * anchor_weights[sample.numbers, None]
        columns = weights.weigh(sample.features[:, 1:], relations), relations[:, None].expand_as(counts), counts
        parts.append([column[is_open] for column in columns])
    false_scores, false_relations, counts = (torch.cat(part) for part in zip(*parts, strict=True))

    # Where a relation has few validation triples, its share of the graph says how many to expect.
    sizes = torch.from_numpy(graph.row_sizes()).double()[rows] + 1
    expected = sizes / sizes.sum() * max(1, len(true_scores)) / share
    masses = torch.zeros_like(expected).index_add_(0, false_relations, counts * false_scores.double().exp())
    masses.index_add_(0, true_relations, true_scores.exp())
    guesses = (expected / masses).log().where(masses > 0, 0)
    true = true_scores + guesses[true_relations], true_relations
    false = false_scores + guesses[false_relations], false_relations
    slope, intercepts = _regress(true, false, counts * share, len(rows))
    return slope, (slope * guesses + intercepts).float()


def _draw_anchors(graph: GraphIndex, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Draw sources of these rows by their numbers of edges. Return them as queries, and how many each stands for."""
    roots, generator = np.sqrt(graph.row_sizes()[rows.numpy()]), np.random.default_rng(0)
    quotas = np.ceil(min(_QUERIES, _SCORES / graph.entity_count) * roots / roots.sum())
    queries, weights = [], []
    for row, quota in zip(rows.tolist(), quotas, strict=True):
        sources, sizes = graph.sources_of(row)
        chances = (quota * sizes / max(1, sizes.sum())).clip(max=1) if quota < len(sizes) else np.ones(len(sizes))
        order = np.argsort(sizes, kind="stable")
        # Systematic sampling: an anchor is taken where the cumulative chances pass a whole number.
        taken = order[np.diff(np.floor(chances[order].cumsum() + generator.random()), prepend=0) > 0]
        queries.append(np.stack([sources[taken], np.full(len(taken), row), sources[taken]], axis=1))
        weights.append(1 / chances[taken])
    return torch.from_numpy(np.concatenate(queries)).long(), torch.from_numpy(np.concatenate(weights))


def _open_loops(evidence: Evidence, sampler: Sampler, rows: Tensor) -> list[Tensor]:
    """Return the scores, relations and weights of a sample of the self-loops that no drawn anchor could cover.

    A query ranks its self-loop alike from both ends, so the softmax cannot learn which entities have one.
    """
    rows, entities = rows[~sampler.irreflexive], evidence.graph.entity_count
    count = min(entities, max(1, _LOOPS // max(1, len(rows))))
    anchors = torch.randperm(entities, generator=torch.Generator().manual_seed(0))[:count].repeat(len(rows))
    loops = torch.stack([anchors, rows.repeat_interleave(count), anchors], dim=1)
    loops = undirected(loops[~_are_in(evidence.graph, loops)])
    loops = loops[~sampler.known.contain(loops)]
    return [evidence.scores(loops), loops[:, 1], torch.full((len(loops),), entities / count, dtype=torch.float64)]


def _are_in(graph: GraphIndex, queries: Tensor) -> Tensor:
    """Say which queries have an answer in the graph."""
    keys = torch.from_numpy(graph.group_sources).long() * graph.row_count + torch.from_numpy(graph.group_rows)
    wanted = queries[:, 0] * graph.row_count + queries[:, 1]
    return keys[torch.searchsorted(keys, wanted).clamp_max(len(keys) - 1)] == wanted


@torch.enable_grad()
def _regress(
    true: tuple[Tensor, Tensor], false: tuple[Tensor, Tensor], counts: Tensor, relations: int
) -> tuple[float, Tensor]:
    """Fit the log-odds to (scores, relations), where each false one stands for `counts` triples.

    Half of the facts that training lacks are taken to be validation triples, so even a sure one is there by a chance of
    one half, and the rest of them are among the "false" ones.
    """
    log_slope, shared, own = (torch.zeros(size, dtype=torch.float64, requires_grad=True) for size in (1, 1, relations))
    # The line cannot fit everywhere, and people read the top of a list. Weighing by the score alone adds no bias.
    top = true[0].quantile(_TOP) if len(true[0]) else torch.inf
    true_weights, false_weights = ((scores >= top).double().clamp_min(_BELOW_TOP) for scores, _ in (true, false))
    false_weights = false_weights * counts
    # This evens out the curvatures, which differ as the relations' numbers of triples do.
    units = (true[1].bincount(true_weights, relations) + 2 * _PENALTY).rsqrt()
    unit = 1 / math.sqrt(1 + true_weights.sum())
    centre = true[0].mean().nan_to_num()
    optimizer = torch.optim.LBFGS([log_slope, shared, own], max_iter=40, line_search_fn="strong_wolfe")

    def line() -> tuple[Tensor, Tensor]:
        slope = (unit * log_slope).exp()
        return slope, (1 - slope) * centre + unit * shared + units * own

    def loss() -> Tensor:
        slope, intercepts = line()
        is_fact = [slope * scores + intercepts[own_relations] + math.log(2) for scores, own_relations in (true, false)]
        likelihood = true_weights @ logsigmoid(is_fact[0]) + false_weights @ torch.log1p(-is_fact[1].sigmoid() / 2)
        changes = torch.cat([units * own, unit * log_slope, 0.3 * unit * shared])
        total = _PENALTY * changes.square().sum() - likelihood
        optimizer.zero_grad()
        total.backward()
        return total

    optimizer.step(loss)
    slope, intercepts = line()
    return slope.item(), intercepts.detach()
