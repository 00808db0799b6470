"""All families together: the features of a triple, by name and in order.

To let relations share weights, each is read along its *leading* row, the one that goes from the many to the few.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..core.inverses import opposite, relation_of, row_of, undirected
from ..core.tables import AnyModel
from ..graph.index import GraphIndex
from .collecting import Batch, collect
from .embedding import ModelScore
from .family import Feature, PairFamily
from .links import Links
from .neighbours import SharedNeighbours
from .paths import Paths
from .priors import NO_FACTS, Priors
from .texts import Texts
from .vectors import OwnVectors
from .words import Words

PAIR_FAMILIES: tuple[type[PairFamily], ...] = Links, Paths, SharedNeighbours, Words, OwnVectors


class Columns(NamedTuple):
    """Where the features stand: those of the pair, the priors of the leading row's ends, and the model's score."""

    pair: slice
    source: slice
    target: slice
    model: int

    @property
    def no_facts(self) -> list[int]:
        """Those that mark the source and the target as entities without facts."""
        return [self.source.start + NO_FACTS, self.target.start + NO_FACTS]


def current_versions() -> dict[str, int]:
    """Return each family's version."""
    versions = {family.name: family.version for family in PAIR_FAMILIES}
    return versions | {Priors.name: Priors.version, ModelScore.name: ModelScore.version}


@dataclass(frozen=True)
class Extractor:
    """What the features need beside a model and a graph: all that is counted once, over the training triples."""

    families: tuple[PairFamily, ...]
    model_score: ModelScore
    leading_rows: Tensor

    @classmethod
    def count(cls, model: AnyModel, graph: GraphIndex, texts: Texts | None, like: Extractor | None = None) -> Self:
        """Count over a graph. Weights that were fitted on another graph need features `like` that one's."""
        if like is None:
            counted = [kind.count(graph, None, texts) for kind in PAIR_FAMILIES]
        else:
            counted = [family.count(graph, family, texts) for family in like.families]
        families = tuple(family for family in counted if family is not None)
        holders, forward = torch.from_numpy(np.diff(graph.row_starts)), row_of(torch.arange(graph.row_count // 2))
        leading = forward.where(holders[forward] >= holders[opposite(forward)], opposite(forward))
        return cls(families, ModelScore.measure(model, graph), leading)

    def family[Family: PairFamily](self, kind: type[Family]) -> Family | None:
        """Return the family of this class, if it is in use."""
        return next((family for family in self.families if isinstance(family, kind)), None)

    @property
    def texts(self) -> Texts | None:
        """The entities' texts, if words are in use."""
        words = self.family(Words)
        return None if words is None else words.texts

    def with_texts(self, graph: GraphIndex, texts: Texts | None) -> Self:
        """Put other texts in place of its own, and keep all counts."""
        counted = (each.count(graph, each, texts) or each if each.reads_texts else each for each in self.families)
        return replace(self, families=tuple(counted))

    def versions(self) -> dict[str, int]:
        """Return the version of each family that is in use."""
        unused = {kind.name for kind in PAIR_FAMILIES if self.family(kind) is None}
        return {name: version for name, version in current_versions().items() if name not in unused}

    @cached_property
    def features(self) -> list[Feature]:
        """All features, with their families' names in front of their own."""
        groups = [(family.name, family.features) for family in self.families]
        groups += [("source", Priors.features), ("target", Priors.features), (ModelScore.name, ModelScore.features)]
        return [each._replace(name=f"{prefix}.{each.name}") for prefix, features in groups for each in features]

    @cached_property
    def from_texts(self) -> Tensor:
        """Which features come from the words or the user's vectors."""
        families = {family.name for family in self.families if family.reads_texts}
        return torch.tensor([feature.name.partition(".")[0] in families for feature in self.features])

    @cached_property
    def columns(self) -> Columns:
        """Where each kind of feature stands."""
        source = sum(len(family.features) for family in self.families)
        target, model = source + len(Priors.features), source + 2 * len(Priors.features)
        return Columns(slice(source), slice(source, target), slice(target, model), model)

    def batches(
        self, model: AnyModel, graph: GraphIndex, anchors: Tensor, rows: Tensor, wanted: Tensor | None = None
    ) -> Iterator[FeatureBatch]:
        """Yield each query (anchor, row, ?) in one batch, which describes any candidates, or only its `wanted` one."""
        for batch in collect(graph, self.families, anchors, rows, wanted):
            yield FeatureBatch(self, model, batch, Priors(graph, torch.cat([batch.rows, opposite(batch.rows)])))

    def tensors(self) -> dict[str, Tensor]:
        """Return what `from_tensors` needs."""
        parts = {each.name: each.tensors() for each in self.families} | {ModelScore.name: vars(self.model_score)}
        named = {f"{name}.{key}": tensor for name, part in parts.items() for key, tensor in part.items()}
        return named | {"leading_rows": self.leading_rows}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Undo `tensors`."""

        def part(name: str) -> dict[str, Tensor]:
            return {key.partition(".")[2]: tensor for key, tensor in tensors.items() if key.startswith(f"{name}.")}

        families = tuple(kind.from_tensors(part(kind.name)) for kind in PAIR_FAMILIES if part(kind.name))
        forward = row_of(torch.arange(len(tensors["leading_rows"])))
        return cls(families, ModelScore(**part(ModelScore.name)), forward + tensors["leading_rows"] % 2)


@dataclass(frozen=True)
class FeatureBatch:
    """A batch of queries, with all that it takes to describe any of their candidates."""

    extractor: Extractor
    model: AnyModel
    queries: Batch
    priors: Priors

    def triples(self, places: Tensor, candidates: Tensor) -> Tensor:
        """Return the (n, 3) triples that some candidates of the distinct queries at `places` stand for."""
        return undirected(torch.stack([self.queries.anchors[places], self.queries.rows[places], candidates], dim=1))

    def features(self, places: Tensor, candidates: Tensor, tallies: Tensor | None = None) -> Tensor:
        """Return the (n, features) description of such candidates. Give their tallies if they are at hand."""
        extractor, anchors, rows = self.extractor, self.queries.anchors[places], self.queries.rows[places]
        leading = extractor.leading_rows[relation_of(rows)]
        from_source = rows == leading
        sources, targets = anchors.where(from_source, candidates), candidates.where(from_source, anchors)
        tallies = self.queries.tallies_of(places, candidates) if tallies is None else tallies
        # Each feature's values are contiguous here, so that each step is vectorised.
        by_family = tallies.T.contiguous().split([family.width for family in extractor.families])
        parts = [family.describe(own, from_source) for family, own in zip(extractor.families, by_family, strict=True)]
        parts += [self.priors.of(leading, sources, targets), self.priors.of(opposite(leading), targets, sources)]
        return torch.cat([*parts, extractor.model_score.of(self.model, self.triples(places, candidates))[None]]).T
