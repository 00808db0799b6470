"""A trained model with its labels."""

import dataclasses
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .answers import explanation, prediction
from .answers.breakdown import Breakdown
from .answers.classification import Classifier
from .answers.negatives import draw_negatives, sample, threshold_triples
from .answers.scoring import directions
from .answers.tested import Tested
from .core.devices import resolve_device
from .graph.labels import COLUMNS, Labels, is_seen, is_unknown
from .graph.layout import Layout
from .graph.reader import Triples, read
from .graph.reading import Reading
from .graph.splits import Splits, no_triples, read_negatives
from .plugin.model import TransA
from .storage.contents import Contents, Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pykeen.pipeline import PipelineResult

logger = logging.getLogger(__name__)

#: The most triples that a picture shows.
_PLOTTED_TRIPLES = 1000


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
        **layout: Unpack[Layout],
    ) -> pd.DataFrame:
        """Answer a file or table of queries, each with one cell empty or ``?``, as :meth:`predict` does.

        ``query`` numbers them from 1. One that cannot be answered gets a single row, with its ``problem``.
        ``layout`` takes :func:`read_triples`' reading options, such as ``columns``.
        """
        rows = self._read_questions(queries, layout, with_gaps=True).rows
        return prediction.answer(self.model, self.labels, self.splits.known, rows, k, candidates, include_known)

    def classify(self, triples: Triples, **layout: Unpack[Layout]) -> pd.DataFrame:
        """Give each row, in order, a ``score``, a ``probability`` and a ``verdict``, or else its ``problem``.

        A DataFrame keeps its index and its other columns, so the result can be assigned back to it.
        """
        reading = self._read_questions(triples, layout)
        ids = self.labels.encode(reading.rows)
        problems = self.labels.problems(reading.rows, is_unknown(ids).numpy())
        return _beside_rows(reading, self.classifier.judge(self.model, ids).assign(problem=problems))

    def rank(
        self, triples: Triples | None = None, *, include_trained: bool = False, **layout: Unpack[Layout]
    ) -> Breakdown:
        """Rank the given triples, or the held-out test triples, or else the validation triples.

        Triples that the model trained on are left out and counted, unless you set ``include_trained``.
        """
        tested = Tested.choose(self.splits, triples, include_trained, layout)
        breakdown = Breakdown.of(self.model, tested.true, self.splits.known, self.labels)
        return dataclasses.replace(breakdown, trained=tested.trained)

    def evaluate(
        self,
        triples: Triples | None = None,
        by: str | None = "relation",
        *,
        include_trained: bool = False,
        **layout: Unpack[Layout],
    ) -> pd.DataFrame:
        """Return :meth:`rank`'s metrics ``by`` ``"relation"``, ``"category"`` or, with None, overall."""
        return self.rank(triples, include_trained=include_trained, **layout).table(by)

    def evaluate_classification(
        self,
        triples: Triples | None = None,
        negatives: Triples | None = None,
        seed: int = 0,
        *,
        include_trained: bool = False,
        **layout: Unpack[Layout],
    ) -> pd.DataFrame:
        """Return accuracy, F1 and AUC, overall and per relation, on the triples that :meth:`rank` would take.

        The false triples are ``negatives`` and the rows that a ``truth_column`` marks as false; without ``triples``,
        those that :func:`fit` held out. Where there are none, they are drawn with the ``seed``.
        """
        tested = Tested.choose(self.splits, triples, include_trained, layout)
        false = tested.false
        if negatives is not None:
            given = read_negatives(negatives, self.labels, **layout)
            false = given if triples is None else torch.cat([false, given])
        elif not len(false):
            false = draw_negatives(tested.true, self.splits.known, self.model.num_entities, seed)
        return self.classifier.report(self.model, tested.true, false, self.labels)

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
        true = sample(known[known[:, 1] == self.labels.find("relation", str(relation))], _PLOTTED_TRIPLES)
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
        classifier = Part({"slope": self.classifier.slope}, {"thresholds": self.classifier.thresholds})
        Contents(self.model, self.splits, self.report, {"classifier": classifier}).write(Path(directory), overwrite)

    def _read_questions(self, triples: Triples, layout: Layout, with_gaps: bool = False) -> Reading:
        """Read rows that are asked about. A true/false column does no harm there, so it need not be named."""
        if layout.get("truth_column") is None:
            layout = layout | Layout(truth_column=False)
        return read(triples, queries=with_gaps, labels=self.labels, **layout)


def load(directory: str | PathLike[str], device: str | torch.device | None = "cpu") -> TrainedTransA:
    """Load a model folder. One that holds a partly trained model logs a warning.

    :param device: A torch device. None is CUDA if there is one.
    :raises ModelFolderError: If it is damaged, or comes from a newer release.
    """
    contents = Contents.read(Path(directory), resolve_device(device))
    if contents.report.get("interrupted"):
        logger.warning(
            "%s holds a partly trained model: its run was interrupted after epoch %d. Run fit with `resume` to go on.",
            directory,
            contents.report["epochs"],
        )
    stored = contents.parts["classifier"]
    classifier = Classifier(stored.tensors["thresholds"], stored.description["slope"])
    return TrainedTransA(contents.model, contents.splits, classifier, contents.report)


def from_pipeline(
    result: "PipelineResult", validation: Triples | None = None, testing: Triples | None = None
) -> TrainedTransA:
    """Convert the result of ``pipeline(model="TransA")``.

    A result keeps only its training triples, so pass the others if you have them: thresholds are best chosen on
    ``validation``, and both count as known.
    """
    if not isinstance(result.model, TransA):
        raise TypeError(f"This needs the result of a TransA, but its model is a {type(result.model).__name__}")
    labels = Labels.of_factory(result.training)
    validation_ids, testing_ids = (
        no_triples() if part is None else labels.encode(read(part, labels=labels).rows)
        for part in (validation, testing)
    )
    splits = Splits(labels, result.training.mapped_triples, validation_ids, testing_ids)
    return calibrate_and_measure(result.model, splits, {})


def calibrate_and_measure(model: TransA, splits: Splits, report: dict[str, Any]) -> TrainedTransA:
    """Choose a trained model's thresholds, and add its metrics to the report."""
    model.eval()
    known, report = splits.known, dict(report)
    for name, triples in (("validation", splits.validation), ("test", splits.test_sample)):
        if is_seen(triples).any():
            report[name] = Breakdown.of(model, triples, known, splits.labels).summary()
    report["thresholds_from"] = "validation" if "validation" in report else "training"
    true, false = threshold_triples(splits)
    if len(false):
        classifier = Classifier.fit(model, true, false)
    else:  # Every triple that can be formed is in the graph.
        classifier = Classifier(torch.full((model.num_real_relations,), -torch.inf, dtype=torch.float64), 1.0)
    return TrainedTransA(model, splits, classifier, report)


def _beside_rows(reading: Reading, results: pd.DataFrame) -> pd.DataFrame:
    """Put a row of results beside each row that was read. A caller's frame keeps its index and its own columns."""
    table = reading.rows.astype(object).join(results)
    if reading.frame is None:
        return table
    # Arrays go by position, where a Series would be matched to the frame's index.
    added = {name: table[name].array for name in table if name in results or name not in reading.frame}
    return reading.frame.assign(**added)


def _frame(values: Tensor, index: pd.Index | None = None) -> pd.DataFrame:
    return pd.DataFrame(values.detach().cpu().numpy(), index=index, copy=True)
