"""From scores that order one query's candidates to log-odds that compare across queries and relations.

They are the odds that a triple is a missing fact. They are fitted on the validation triples, against a weighted sample
of all the triples that could be formed.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..core.inverses import opposite, relation_of
from ..core.tables import AnyModel
from ..features.priors import Priors
from ..graph.index import GraphIndex
from ..graph.labels import is_among
from .examples import Examples
from .reranker import Reranker
from .sampling import NOTHING, Sampler

#: A graph is taken to lack as many facts as it has validation triples, and at least this share of all that it has.
MISSING_SHARE = 0.05
#: About the most queries in the sample, and the most that their number times the entities' may be.
_QUERIES, _SCORES = 4000, 400_000_000
#: The fewest anchors for a relation.
_FEWEST_ANCHORS = 3
#: The shares of the anchors that are drawn by their numbers of edges, by their priors, and evenly.
_BY_EDGES, _BY_PRIORS, _EVEN = 0.45, 0.45, 0.1
#: The most priors that are held at a time.
_PRIORS = 2**22
#: What the square of a relation's own intercept costs, and that of a change in the slope.
_PENALTY = 1.0
#: Scores below this quantile of the true triples' weigh this much, if so many true triples are left above it.
_TOP, _BELOW_TOP, _FEWEST_AT_TOP = 0.85, 0.15, 60


class _Scored(NamedTuple):
    """Triples by their scores and relations, and how many each stands for."""

    scores: Tensor
    relations: Tensor
    counts: Tensor


def calibrate(
    reranker: Reranker, model: AnyModel, known: Tensor, examples: Examples, irreflexive: Tensor
) -> tuple[float, Tensor]:
    """Return the slope, and each relation's intercept, for answers that draw on all `known` triples."""
    # No feature counts its own triple, so an example in the graph looks just as it would if it alone were missing.
    graph = GraphIndex.of(known[~is_among(known, examples.hidden_together)], model.num_entities, len(irreflexive))
    scores = reranker.raw_scores(model, graph, examples.triples).double()
    true = _Scored(scores, examples.triples[:, 1], examples.counts)
    others = _sample_all_triples(reranker, Sampler(model, graph, known, irreflexive))

    # Validation triples are few, so first let each relation's share of the graph say how many facts it lacks.
    missing = max(float(true.counts.sum()), MISSING_SHARE * len(known))
    expected = missing * reranker.sizes.clamp_min(1) / reranker.sizes.sum()
    both = _Scored(*map(torch.cat, zip(true, others, strict=True)))
    masses = both.relations.bincount(both.counts * both.scores.exp(), len(expected))
    guesses = (expected / masses).log().where(masses > 0, 0)
    true, others = (x._replace(scores=x.scores + guesses[x.relations]) for x in (true, others))
    slope, intercepts = _regress(true, others, missing, len(expected))
    return slope, (slope * guesses + intercepts).float()


def _sample_all_triples(reranker: Reranker, sampler: Sampler) -> _Scored:
    """Return a sample that stands for all triples but the known ones."""
    queries, anchor_counts = _draw_anchors(reranker, sampler.graph)
    parts = []
    for sample in sampler.sample(queries, reranker):
        relations, log_counts = relation_of(sample.rows), sample.log_counts[:, 1:]
        scores = reranker.weights.scores(sample.features[:, 1:], relations, reranker.extractor.columns)
        counts = log_counts.exp() * anchor_counts[sample.numbers, None]
        columns = scores.double(), relations[:, None].expand_as(counts), counts
        parts.append([column[log_counts > NOTHING] for column in columns])
    return _Scored(*(torch.cat(part) for part in zip(*parts, strict=True)))


def _draw_anchors(reranker: Reranker, graph: GraphIndex) -> tuple[Tensor, Tensor]:
    """Draw among all entities for each relation. Return them as queries, and how many entities each stands for."""
    # Seen from the side of the few, a few anchors cover much of a relation.
    all_rows, roots = opposite(reranker.extractor.leading_rows), reranker.sizes.sqrt()
    quotas = (min(_QUERIES, _SCORES / graph.entity_count) * roots / roots.sum()).ceil().clamp_min(_FEWEST_ANCHORS)
    queries, counts, generator = [], [], np.random.default_rng(0)
    degrees = graph.degrees()
    for rows in all_rows.split(max(1, _PRIORS // graph.entity_count)):
        priors = Priors(graph, rows).weighted(rows, reranker.prior_weights(rows)).double().softmax(dim=1)
        for row, own_priors in zip(rows.tolist(), priors.numpy(), strict=True):
            shares, (sources, sizes) = _BY_PRIORS * own_priors + _EVEN / len(own_priors), graph.sources_of(row)
            shares[sources] += _BY_EDGES * sizes / max(1, sizes.sum())
            quota = float(quotas[relation_of(row)])
            chances = (quota * shares).clip(max=1) if quota < len(shares) else np.ones(len(shares))
            # Systematic sampling, with the sources in a row: an anchor is taken where the sum passes a whole number.
            order = np.append(sources[np.argsort(sizes, kind="stable")], np.delete(np.arange(len(shares)), sources))
            taken = order[np.diff(np.floor(chances[order].cumsum() + generator.random()), prepend=0) > 0]
            taken = taken[degrees[taken] > 0]
            queries.append(np.stack([taken, np.full(len(taken), row), taken], axis=1))
            counts.append(1 / chances[taken])
    return torch.from_numpy(np.concatenate(queries)).long(), torch.from_numpy(np.concatenate(counts))


@torch.enable_grad()
def _regress(true: _Scored, others: _Scored, missing: float, relations: int) -> tuple[float, Tensor]:
    """Fit the log-odds of the probability p that one of the others is a missing fact.

    For each missing fact there are V / M true triples like it, with V true triples in all and M missing facts. So the
    odds that a triple of either kind is a true one are p V / M.
    """
    log_slope, shared, own = (torch.zeros(size, dtype=torch.float64, requires_grad=True) for size in (1, 1, relations))
    # The line cannot fit everywhere, and people read the top of a list. Weighing by the score alone adds no bias.
    top, unit_count = true.scores.quantile(min(_TOP, max(0, 1 - _FEWEST_AT_TOP / len(true.scores)))), true.counts.mean()
    true_weights, other_weights = (
        x.counts / unit_count * torch.where(x.scores >= top, 1, _BELOW_TOP) for x in (true, others)
    )
    # This evens out the curvatures, which differ as the relations' numbers of triples do.
    units = (true.relations.bincount(true_weights, relations) + 2 * _PENALTY).rsqrt()
    unit, centre = 1 / math.sqrt(1 + true_weights.sum()), true.scores.mean()
    optimizer = torch.optim.LBFGS([log_slope, shared, own], max_iter=40, line_search_fn="strong_wolfe")

    def line() -> tuple[Tensor, Tensor]:
        slope = (unit * log_slope).exp()
        return slope, (1 - slope) * centre + unit * shared + units * own

    def log_odds(scored: _Scored, slope: Tensor, intercepts: Tensor) -> Tensor:
        return logsigmoid(slope * scored.scores + intercepts[scored.relations]) + (true.counts.sum() / missing).log()

    def loss() -> Tensor:
        for_true, for_others = (log_odds(scored, *line()) for scored in (true, others))
        likelihood = true_weights @ logsigmoid(for_true) + other_weights @ logsigmoid(-for_others)
        changes = torch.cat([units * own, unit * log_slope, 0.3 * unit * shared])
        total = _PENALTY * changes.square().sum() - likelihood
        optimizer.zero_grad()
        total.backward()
        return total

    optimizer.step(loss)
    slope, intercepts = line()
    return slope.item(), intercepts.detach()
