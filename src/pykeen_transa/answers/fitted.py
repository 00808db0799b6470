"""A fitted model's parts, and the indexes over them, each of which is built when it is first needed."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor
lazy from pykeen.models import Model

from ..core.irreflexive import irreflexive_relations
from ..core.tables import AnyModel, Tables
from ..graph.labels import Labels, is_among
from ..graph.overlap import twins_of
from ..graph.splits import Splits
from ..reranker.reranker import Reranker
from ..search.engine import QueryEngine
from .classification import Classifier
from .domains import Domains
from .hierarchy import Hierarchies
from .presenting import Presenter
from .reasons import Reasons
from .scorer import Scorer
lazy from ..plugin.tables import model_of


@dataclass(frozen=True, repr=False, eq=False)
class Fitted:
    """What `TrainedTransA` adds its methods to."""

    embedding: AnyModel
    splits: Splits
    classifier: Classifier
    report: dict[str, Any] = field(default_factory=dict)
    reranker: Reranker | None = None

    @classmethod
    def of(cls, other: Fitted) -> Self:
        """Take another's parts."""
        return cls(other.embedding, other.splits, other.classifier, other.report, other.reranker)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy holds only the parts, and builds its own indexes."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @cached_property
    def model(self) -> Model:
        """The PyKEEN model. A loaded one is built on first use, and its `to` does not move the tables that answer."""
        return model_of(self.embedding) if isinstance(self.embedding, Tables) else self.embedding

    def tables(self, need: str = "This describes TransA's vectors and matrices") -> Tables:
        """Return a TransA's tables. For another model, raise a `TypeError` that starts with the `need`."""
        if (tables := Tables.of(self.embedding)) is None:
            raise TypeError(f"{need}, but this model is a {type(self.embedding).__name__}.")
        return tables

    @property
    def labels(self) -> Labels:
        return self.splits.labels

    @cached_property
    def training_scorer(self) -> Scorer:
        """It draws on the training triples, as all metrics do."""
        return Scorer.after_training(self.embedding, self.splits.training, self.reranker, self.labels.is_symmetric())

    @cached_property
    def scorer(self) -> Scorer:
        """It draws on all known triples, as all answers do."""
        known, training = self.splits.known, self.splits.training
        if len(known) == len(training):
            return self.training_scorer
        scorer = Scorer.after_training(self.embedding, known, self.reranker, self.labels.is_symmetric())
        irreflexive = irreflexive_relations(training, len(self.labels.relations))
        return replace(scorer, irreflexive=irreflexive, held_out=len(known) - len(training))

    @cached_property
    def presenter(self) -> Presenter:
        return Presenter(self.scorer, self.classifier, self.labels)

    @cached_property
    def reasons(self) -> Reasons:
        return Reasons(self.scorer, self.labels, self.splits.false)

    def for_review(self, answers: pd.DataFrame, reasons: bool, progress: bool = False) -> pd.DataFrame:
        """Give a table of answers a `note` column if the graph has a hierarchy, and a `reason` column if asked."""
        if not (self._hierarchies or reasons):
            return answers
        answered = answers.dropna(subset="score").sort_values("probability", ascending=False, kind="stable")
        triples, columns = self.labels.encode(answered), dict[str, Any]()
        if self._hierarchies:
            columns["note"] = self._hierarchies.notes(triples)
        if reasons:
            columns["reason"] = self.reasons.best(triples, progress)
        return answers.join(pd.DataFrame(columns, answered.index, dtype=str))

    def probability(self, head: int, relation: int, tail: int) -> float:
        """Return the probability that `predict` gives a triple."""
        triples = torch.tensor([[head, relation, tail]])
        table = self.presenter.table(triples, self.scorer.scores(triples), given=torch.ones(3, dtype=torch.bool))
        return float(table["probability"].item())

    def headline(self, head: int, relation: int, tail: int) -> str:
        """Return a triple by name, with its probability."""
        return f"{self.reasons.title(head, relation, tail)}: probability {self.probability(head, relation, tail):.3g}"

    def engine(self, include_known: bool = False) -> QueryEngine:
        """Return the engine that leaves out the known triples, or one that does not. Neither offers a false one."""
        return self.scorer.engine(self._false) if include_known else self._engine

    def domains(self, any_type: bool = False) -> Domains:
        """Return the types that each relation joins, or no limit."""
        return self._domains.unrestricted() if any_type else self._domains

    @cached_property
    def _engine(self) -> QueryEngine:
        return self.scorer.engine(torch.cat([self.scorer.triples, self._false]))

    @cached_property
    def _false(self) -> Tensor:
        """The triples that were given as false, in every way that the graph could state them."""
        false, known = self.labels.both_ways(self.splits.false), self.scorer.triples
        false = torch.cat([false, twins_of(false, known, len(self.labels.relations))])
        return false[~is_among(false, known)]

    @cached_property
    def _hierarchies(self) -> Hierarchies:
        return Hierarchies(self.scorer.graph, self.labels)

    @cached_property
    def _domains(self) -> Domains:
        return Domains.of(self.labels, self.scorer.triples)
