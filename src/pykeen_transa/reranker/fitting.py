"""Fitting the reranker, by a softmax over the candidates of held-out queries."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..core.inverses import both_directions, opposite, relation_of
from ..core.tables import AnyModel
from ..features.extractor import Extractor
from ..features.texts import Texts
from ..graph.index import GraphIndex
from ..graph.labels import distinct_triples
from ..graph.splits import Splits
from .calibration import calibrate
from .examples import Examples
from .newcomers import Newcomers
from .reranker import Reranker, sizes_of
from .sampling import Sample, Sampler
from .weights import HIDDEN, Weights

#: Fewer validation triples than this are joined by hidden training triples, up to this share of those.
_ENOUGH, _HIDDEN = 600, 0.1
#: From this many triples on, one in so many is fitted on first.
_PILOT_FROM, _PILOT = 1000, 6
#: Adam's batch and first rate; its passes over the queries, and the fewest and most steps.
_BATCH, _RATE, _PASSES, _STEPS = 256, 0.03, 8, (40, 600)
#: The most that the rate times the steps may be. Weights that travel further fit the sampled candidates too closely.
_TRAVEL = 5.0
#: What a squared change of a shared weight costs, in units of one query's loss.
_SHARED_PENALTY = 2.0
#: What that of a relation's own bias in the network costs.
_BIAS_PENALTY = 6.0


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
    lessons = [Lesson(sampler, both_directions(chosen).view(2, -1, 3).transpose(0, 1).flatten(0, 1), extractor)]
    if (wanted := min(_ENOUGH - len(chosen), int(_HIDDEN * len(splits.training)))) > 0:
        lessons.append(_hidden_triples(model, splits, known, extractor, irreflexive, wanted))

    # A sample misses what its weights think unlikely. So a few queries first find better weights to draw it by.
    parts = (_PILOT, 1) if len(chosen) >= _PILOT_FROM else (1,)
    for part in parts:
        sample = Sample.joined(lesson.sample(reranker, part) for lesson in lessons)
        reranker = replace(reranker, weights=_fit(extractor, graph, sample))
    weights = reranker.weights.rescaled(*calibrate(reranker, model, splits.known, examples, irreflexive))
    reranker = replace(reranker, weights=weights)

    if texts and (newcomers := Newcomers.hide(model, splits.training, known, texts, irreflexive, 2 * len(chosen))):
        for part in parts:
            sample = Lesson(newcomers.sampler, newcomers.queries, extractor).sample(reranker, part)
            reranker = replace(reranker, weights=_fit(extractor, graph, sample, newcomers_of=weights))
        weights = newcomers.calibrated(reranker, sample)

    linear = weights.linear + weights.linear.new_tensor([feature.assumed for feature in extractor.features])
    weights = replace(weights, linear=linear)
    if blind:
        for each in filter(None, (weights, weights.newcomers)):
            each.linear[:, extractor.columns.model] = each.hidden[extractor.columns.model] = 0
    return replace(reranker, weights=weights)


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
    return Lesson(sampler, both_directions(shuffled[:count]), _blind(replace(extractor, families=families)))


def _traits(graph: GraphIndex, leading: Tensor) -> Tensor:
    """Describe each relation by its size and its mean numbers of partners, so that similar ones can share weights."""
    sizes, holders = (torch.from_numpy(each).float() + 1 for each in (graph.row_sizes(), np.diff(graph.row_starts)))
    partners = sizes / holders
    traits = torch.stack([sizes[leading], partners[leading], partners[opposite(leading)]], dim=1).log()
    shares = sizes[leading] / sizes[leading].sum()
    return 0.25 * (traits - shares @ traits)


@torch.enable_grad()
def _fit(extractor: Extractor, graph: GraphIndex, sample: Sample, newcomers_of: Weights | None = None) -> Weights:
    """A relation's weights are the start's, plus shared changes, changes by its traits, and changes of its own.

    :param newcomers_of: Keep these weights, and fit only their correction for entities without facts.
    """
    relations = relation_of(sample.rows)
    start, traits, columns = Weights.start(extractor), _traits(graph, extractor.leading_rows), extractor.columns
    penalties = start.linear.new_tensor([feature.penalty for feature in extractor.features] + [_BIAS_PENALTY] * HIDDEN)
    width, count = len(penalties), len(relations)
    shapes = (width,), (traits.shape[1], width), start.hidden.shape, start.output.shape, (len(traits), width)
    changes = [start.linear.new_zeros(shape, requires_grad=True) for shape in shapes]
    shared, by_traits, hidden, output, own = changes
    is_model = torch.arange(len(extractor.features)) == columns.model

    def weights() -> Weights:
        linear, biases = (shared + traits @ by_traits + own).split([len(is_model), HIDDEN], dim=1)
        changed = replace(start, linear=linear, biases=biases, hidden=start.hidden + hidden, output=output)
        if newcomers_of is not None:
            return replace(newcomers_of, newcomers=changed)
        linear = start.linear + linear
        # A longer distance never makes a triple likelier, so the search can go by the nearest candidates.
        return replace(changed, linear=softplus(linear, beta=8).where(is_model, linear))

    steps = int(np.clip(_PASSES * count / _BATCH, *_STEPS))
    rate = min(_RATE, _TRAVEL / steps)
    optimizer = torch.optim.Adam(changes, rate, fused=True)
    generator = torch.Generator().manual_seed(0)
    for step in range(steps):
        batch = torch.randint(count, (_BATCH,), generator=generator)
        scores = weights().scores(sample.features[batch], relations[batch], columns) + sample.log_counts[batch]
        penalty = (penalties * own.square()).sum() + _SHARED_PENALTY * sum(x.square().sum() for x in changes[:-1])
        optimizer.zero_grad()
        ((scores.logsumexp(dim=1) - scores[:, 0]).mean() + penalty / count).backward()
        optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
        optimizer.step()
    return Weights.from_tensors({name: tensor.detach().clone() for name, tensor in weights().tensors().items()})
