"""A trained model with its labels."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor

from . import storage
from .answers import explanation, prediction
from .answers.breakdown import Breakdown
from .answers.classification import Classifier, draw_negatives
from .answers.scoring import directions
from .graph.labels import COLUMNS, Labels
from .graph.splits import Splits, Triples, as_rows
from .plugin.model import TransA

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The most triples that thresholds are chosen on without validation data, and that a picture shows.
_CALIBRATION_TRIPLES, _PLOTTED_TRIPLES = 20_000, 1000


@dataclass(repr=False, eq=False)
class TrainedTransA:
    """What :func:`fit`, :func:`load` and :func:`from_pipeline` return. A score is minus a distance."""

    #: The PyKEEN model.
    model: TransA
    #: Its labels, and its training, validation and test triples.
    splits: Splits
    #: Its thresholds.
    classifier: Classifier
    #: How it was trained, and its ``validation`` and ``test`` metrics where there are any.
    report: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        model = self.model
        return f"<TrainedTransA: {model.num_entities} entities, {model.num_real_relations} relations>"

    @property
    def labels(self) -> Labels:
        """The ``entities`` and ``relations``, in the order of their ids."""
        return self.splits.labels

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        k: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        include_known: bool = False,
    ) -> pd.DataFrame:
        """Fill in the one part that is left out. Return ``head``, ``relation``, ``tail`` and ``score``, best first.

        The query's own entity is no answer unless the relation has a self-loop in the graph.

        :param k: How many answers, at most.
        :param candidates: The labels to choose from; all by default.
        :param include_known: Whether triples of the graph count as answers.
        :raises UnknownLabelError: With the closest labels.
        """
        parts = head, relation, tail
        if parts.count(None) != 1:
            raise ValueError("Give exactly two of head, relation and tail.")
        query = ["" if part is None else str(part) for part in parts]
        for column, part, label in zip(COLUMNS, parts, query, strict=True):
            if part is not None:
                self.labels.find(column, label)
        return self.predict_many([query], k, candidates=candidates, include_known=include_known)[[*COLUMNS, "score"]]

    def predict_many(
        self,
        queries: Triples,
        k: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        include_known: bool = False,
        **layout: Any,
    ) -> pd.DataFrame:
        """Answer a file or table of queries, each with one cell empty or ``?``, as :meth:`predict` does.

        ``query`` numbers them from 1. One that cannot be answered gets a single row, with its ``problem``.
        ``layout`` takes :func:`read_triples`' ``columns``, ``header`` and ``delimiter``.
        """
        rows = as_rows(queries, queries=True, **layout)
        return prediction.answer(self.model, self.labels, self.splits.known, rows, k, candidates, include_known)

    def classify(self, triples: Triples, **layout: Any) -> pd.DataFrame:
        """Give each row, in order, a ``score``, a ``probability`` and a ``verdict``, or else its ``problem``."""
        rows = as_rows(triples, **layout)
        ids = self.labels.encode(rows)
        judged = self.classifier.judge(self.model, ids).assign(problem=self.labels.problems(rows, (ids < 0).numpy()))
        return rows.astype(object).join(judged)

    def rank(self, triples: Triples | None = None, **layout: Any) -> Breakdown:
        """Rank the given triples, or the held-out test triples, or else the validation triples."""
        return Breakdown.of(self.model, self._held_out(triples, layout), self.splits.known, self.labels)

    def evaluate(self, triples: Triples | None = None, by: str | None = "relation", **layout: Any) -> pd.DataFrame:
        """Return :meth:`rank`'s metrics ``by`` ``"relation"``, ``"category"`` or, with None, overall."""
        return self.rank(triples, **layout).table(by)

    def evaluate_classification(
        self, triples: Triples | None = None, negatives: Triples | None = None, seed: int = 0, **layout: Any
    ) -> pd.DataFrame:
        """Return accuracy, F1 and AUC, overall and per relation, against given or seeded false triples."""
        true = self._held_out(triples, layout)
        if negatives is None:
            false = draw_negatives(true, self.splits.known, self.model.num_entities, seed)
        else:
            false = self.labels.encode(as_rows(negatives, **layout))
        return self.classifier.report(self.model, true, false, self.labels)

    def explain(self, head: str | None = None, relation: str | None = None, tail: str | None = None) -> pd.DataFrame:
        """Return what makes up a triple's distance; a relation's weights; or, given nothing, all weight differences."""
        if head is relation is tail is None:
            return explanation.weight_summary(self.model, self.labels)
        if relation is not None and head is tail is None:
            return explanation.dimension_weights(self.matrix(relation).to_numpy())
        if None in (head, relation, tail):
            raise ValueError("Give a relation, or a whole triple with its head and tail.")
        ids = [
            self.labels.find(column, str(part)) for column, part in zip(COLUMNS, (head, relation, tail), strict=True)
        ]
        return explanation.contributions(self.model, torch.tensor(ids))

    def plot(self, head: str | None = None, relation: str | None = None, tail: str | None = None) -> "Figure":
        """Draw :meth:`explain`'s answer for a relation or a triple. This needs matplotlib."""
        from .answers import plots

        if relation is None:
            raise ValueError("A picture needs a relation.")
        table = self.explain(head, relation, tail)
        if head is not None:
            return plots.triple_figure(f"({head}, {relation}, {tail})", table)
        known = self.splits.known
        true = _sample(known[known[:, 1] == self.labels.find("relation", str(relation))], _PLOTTED_TRIPLES)
        forms = (directions(self.model, x)[0] for x in (true, draw_negatives(true, known, self.model.num_entities)))
        near, far = (explanation.residuals(self.model, form).cpu().numpy() for form in forms)
        return plots.relation_figure(str(relation), self.matrix(relation).to_numpy(), table, near, far)

    def entity_embeddings(self) -> pd.DataFrame:
        """Return a row per entity, indexed by label."""
        return _frame(self.model.entity_vectors, self.labels.entities.rename("entity"))

    def relation_embeddings(self) -> pd.DataFrame:
        """Return a row per translation, indexed by ``relation`` and ``inverse``."""
        return _frame(self.model.relation_vectors, explanation.relation_rows(self.model, self.labels))

    def matrices(self) -> pd.DataFrame:
        """Return the rows of all matrices, indexed by ``relation``, ``inverse`` and ``row``."""
        matrices, relations = self.model.metric_matrices, explanation.relation_rows(self.model, self.labels)
        index = (
            relations.repeat(matrices.shape[1]).to_frame().assign(row=np.tile(range(matrices.shape[1]), len(matrices)))
        )
        return _frame(matrices.flatten(0, 1), pd.MultiIndex.from_frame(index))

    def matrix(self, relation: str) -> pd.DataFrame:
        """Return one relation's W_r. That of its inverse, if there is one, is in :meth:`matrices`."""
        row = self.labels.find("relation", str(relation)) * (1 + self.model.use_inverse_triples)
        return _frame(self.model.metric_matrices[row])

    def save(self, directory: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the model folder, atomically. A folder that holds anything is refused without ``overwrite``."""
        model, splits = self.model, self.splits
        options = {f"metric_{name}": value for name, value in dataclasses.asdict(model.metric_rule).items()}
        description = {
            "options": options | {"power_norm": model.interaction.power_norm},
            "inverse_triples": model.use_inverse_triples,
            "slope": self.classifier.slope,
            "report": self.report,
            "relations": self.labels.relations.tolist(),
            "entities": self.labels.entities.tolist(),
        }
        tensors = {name: getattr(model, name) for name in _WEIGHTS} | {name: getattr(splits, name) for name in _SPLITS}
        storage.write(Path(directory), description, tensors | {"thresholds": self.classifier.thresholds}, overwrite)

    def _held_out(self, triples: Triples | None, layout: dict[str, Any]) -> Tensor:
        if triples is not None:
            return self.labels.encode(as_rows(triples, **layout))
        if not len(self.splits.testing) and not len(self.splits.validation):
            raise ValueError("This model has no held-out triples. Give the triples to evaluate it on.")
        return self.splits.testing if len(self.splits.testing) else self.splits.validation


_WEIGHTS = ("entity_vectors", "relation_vectors", "metric_matrices")
_SPLITS = ("training", "validation", "testing")


def load(directory: str | PathLike[str]) -> TrainedTransA:
    """Load a model folder, on CPU.

    :raises ModelFolderError: If it is damaged, or comes from a newer release.
    """
    description, tensors = storage.read(Path(directory))
    labels = Labels(*(pd.Index(description[kind], dtype=object) for kind in ("entities", "relations")))
    model = TransA(
        triples_factory=KGInfo(len(labels.entities), len(labels.relations), description["inverse_triples"]),
        embedding_dim=tensors["entity_vectors"].shape[1],
        entity_initializer=torch.nn.init.zeros_,
        relation_initializer=torch.nn.init.zeros_,
        entity_constrainer=None,
        random_seed=NoRandomSeedNecessary,
        **description["options"],
    )
    for name in _WEIGHTS:
        getattr(model, name).data = tensors[name]
    splits = Splits(labels, *(tensors[name] for name in _SPLITS))
    classifier = Classifier(tensors["thresholds"], description["slope"])
    return TrainedTransA(model.eval(), splits, classifier, description["report"])


def from_pipeline(result: Any, validation: Triples | None = None, testing: Triples | None = None) -> TrainedTransA:
    """Convert the result of ``pipeline(model="TransA")``.

    A result keeps only its training triples, so pass the others if you have them: thresholds are best chosen on
    ``validation``, and both count as known.
    """
    if not isinstance(result.model, TransA):
        raise TypeError(f"This needs the result of a TransA, but its model is a {type(result.model).__name__}")
    labels, training = Labels.of_factory(result.training), result.training.mapped_triples
    held_out = (training[:0] if part is None else labels.encode(as_rows(part)) for part in (validation, testing))
    return finish(result.model, Splits(labels, training, *held_out), {})


def finish(model: TransA, splits: Splits, report: dict[str, Any], negatives: Tensor | None = None) -> TrainedTransA:
    """Choose a trained model's thresholds, and add its metrics to the report."""
    model.eval()
    known, report = splits.known, dict(report)
    for name, triples in (("validation", splits.validation), ("test", splits.testing)):
        if (triples >= 0).all(dim=1).any():
            report[name] = Breakdown.of(model, triples, known, splits.labels).summary()
    report["thresholds_from"] = "validation" if "validation" in report else "training"
    true = splits.validation if "validation" in report else _sample(splits.training, _CALIBRATION_TRIPLES)
    false = draw_negatives(true, known, model.num_entities) if negatives is None else negatives
    if not len(false) and negatives is None:  # Every triple that can be formed is in the graph.
        classifier = Classifier(torch.full((model.num_real_relations,), -torch.inf, dtype=torch.float64), 1.0)
    else:
        classifier = Classifier.fit(model, true, false)
    return TrainedTransA(model, splits, classifier, report)


def _sample(triples: Tensor, count: int) -> Tensor:
    return triples[torch.randperm(len(triples), generator=torch.Generator().manual_seed(0))[:count]]


def _frame(values: Tensor, index: pd.Index | None = None) -> pd.DataFrame:
    return pd.DataFrame(values.detach().cpu().numpy(), index=index, copy=True)
