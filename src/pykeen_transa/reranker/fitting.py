"""Fitting the reranker: the queries that it learns from, and the order of its steps."""

import logging
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..core.inverses import both_directions
from ..core.tables import AnyModel
from ..features.extractor import Extractor
from ..features.texts import Texts
from ..graph.index import GraphIndex
from ..graph.labels import distinct_triples
from ..graph.splits import Splits
from .calibration import calibrate
from .descent import Descent
from .examples import Examples
from .newcomers import Newcomers
from .reranker import Reranker, sizes_of
from .sampling import Sample, Sampler
from .weights import Weights

logger = logging.getLogger(__name__)

#: Fewer validation triples than this are joined by hidden training triples, up to this share of those.
_ENOUGH, _HIDDEN = 600, 0.1
#: From this many triples on, one in so many is fitted on first.
_PILOT_FROM, _PILOT = 1000, 6
#: But with texts it has at least this many queries, as fewer would fail to show that those help.
_JUDGED = 900


class Lesson(NamedTuple):
    """Queries (anchor, row, answer) to learn from, in a graph that lacks their answers."""

    sampler: Sampler
    queries: Tensor
    extractor: Extractor

    def sample(self, reranker: Reranker, part: int) -> Sample:
        """Draw the candidates for one in `part` of the queries."""
        queries = self.queries[: len(self.queries) // part + 1]
        return Sample.joined(self.sampler.sample(queries, replace(reranker, extractor=self.extractor)))


@torch.no_grad()
def fit_reranker(
    model: AnyModel, graph: GraphIndex, splits: Splits, texts: Texts | None, irreflexive: Tensor, blind: bool = False
) -> Reranker:
    """Count over the training triples, which `graph` indexes, and fit the weights on the validation triples.

    :param blind: Whether to leave out the model's score, as the model has trained on those.
    """
    extractor, sizes = Extractor.count(model, graph, texts), (graph.entity_count, graph.row_count // 2)
    if blind:
        extractor = _blind(extractor)
    reranker = Reranker(extractor, Weights.start(extractor), sizes_of(graph), len(splits.known))

    validation = distinct_triples(splits.among_trained(splits.validation))
    examples = Examples.choose(splits.training, validation, *sizes)
    if len(examples.revealed):
        graph = GraphIndex.of(torch.cat([splits.training, examples.revealed]), *sizes)
    known = torch.cat([splits.training, validation])
    sampler = Sampler(model, graph, known, irreflexive)

    chosen = examples.triples
    lessons = [Lesson(sampler, _queries(chosen), extractor)]
    if (wanted := min(_ENOUGH - len(chosen), int(_HIDDEN * len(splits.training)))) > 0:
        lessons.append(_hidden_triples(model, splits, known, extractor, irreflexive, wanted))

    # A sample misses what its weights think unlikely. So a few queries first find better weights to draw it by.
    pilot = _PILOT if texts is None else min(_PILOT, 2 * len(chosen) // _JUDGED)
    parts = (pilot, 1) if len(chosen) >= _PILOT_FROM else (1,)
    with_texts = None
    for part in parts:
        descent = Descent(extractor, graph, Sample.joined(lesson.sample(reranker, part) for lesson in lessons))
        if with_texts is None:  # Only the first sample is a fair judge, as the texts had no say in it.
            with_texts = descent.texts_help()
        reranker = replace(reranker, weights=descent.fit(with_texts=with_texts))
    if texts and not with_texts:
        logger.info(
            "Names and labels did not improve held-out predictions, so they serve only entities without triples."
        )
    weights = reranker.weights.rescaled(*calibrate(reranker, model, splits.known, examples, irreflexive))
    reranker = replace(reranker, weights=weights)

    if texts and (newcomers := Newcomers.hide(model, splits.training, known, texts, irreflexive, 2 * len(chosen))):
        for part in parts:
            sample = Lesson(newcomers.sampler, newcomers.queries, extractor).sample(reranker, part)
            reranker = replace(reranker, weights=Descent(extractor, graph, sample).fit_newcomers(weights))
        weights = newcomers.calibrated(reranker, sample)

    linear = weights.linear + weights.linear.new_tensor([feature.assumed for feature in extractor.features])
    weights = replace(weights, linear=linear)
    if blind:
        for each in filter(None, (weights, weights.newcomers)):
            each.linear[:, extractor.columns.model] = each.hidden[extractor.columns.model] = 0
    return replace(reranker, weights=weights)


def _queries(triples: Tensor) -> Tensor:
    """Return each triple's two queries side by side, so that `Descent` can keep them together."""
    return both_directions(triples).view(2, -1, 3).transpose(0, 1).flatten(0, 1)


def _blind(extractor: Extractor) -> Extractor:
    return replace(extractor, model_score=replace(extractor.model_score, spread=torch.tensor(torch.inf)))


def _hidden_triples(
    model: AnyModel, splits: Splits, known: Tensor, extractor: Extractor, irreflexive: Tensor, count: int
) -> Lesson:
    """Hide training triples, an entity's only one too, as no hold-out does. The model knows them, so it has no say."""
    shuffled = splits.training[torch.randperm(len(splits.training), generator=torch.Generator().manual_seed(0))]
    graph = GraphIndex.of(shuffled[count:], model.num_entities, len(irreflexive))
    families = Extractor.count(model, graph, None, like=extractor).families
    sampler = Sampler(model, graph, known, irreflexive, splits.has_facts)
    return Lesson(sampler, _queries(shuffled[:count]), _blind(replace(extractor, families=families)))
