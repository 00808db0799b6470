"""A trained model with its labels."""

import dataclasses
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .answers import discovery, explanation, prediction
from .answers.breakdown import Breakdown
from .answers.classification import Classifier
from .answers.domains import Domains
from .answers.evidence.evidence import Weighing
from .answers.evidence.rules import Rules
from .answers.evidence.signs import Reach
from .answers.judgement import Judgement
from .answers.negatives import draw_negatives, sample
from .answers.neighbours import nearest
from .answers.presenting import Presenter, distance_column, name_columns, names_of
from .answers.reasons import Reasons
from .answers.scorer import Scorer
from .answers.scoring import directions
from .answers.tested import Tested
from .core.devices import resolve_device
from .core.inverses import row_of
from .graph.labels import COLUMNS, UNKNOWN, Labels, is_among, is_seen, is_unknown
from .graph.reading import Symmetric
from .graph.splits import Splits, no_triples, read_negatives
from .io.layout import Layout, Triples
from .io.names import NameSource
from .io.reader import Reading, read
from .plugin.model import TransA
from .plugin.queries import QueryEngine
from .storage.contents import Contents, Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pykeen.pipeline import PipelineResult

logger = logging.getLogger(__name__)

#: The most triples that a picture shows.
_PLOTTED_TRIPLES = 1000


@dataclass(repr=False, eq=False)
class TrainedTransA:
    """What :func:`fit`, :func:`load` and :func:`from_pipeline` return.

    One score ranks and classifies a triple. It weighs TransA's distance and the graph's evidence, and is the log-odds
    that the triple is a missing fact. In a model without evidence it is minus the distance.
    """

    #: The PyKEEN model.
    model: TransA
    #: Its labels, and its training, validation and test triples.
    splits: Splits
    #: Its thresholds.
    classifier: Classifier
    #: How it was trained, and its ``validation`` and ``test`` metrics where there are any.
    report: dict[str, Any] = field(default_factory=dict)
    #: How it weighs the evidence, or None if it answers by distance alone.
    weighing: Weighing | None = None

    def __repr__(self) -> str:
        model = self.model
        return f"<TrainedTransA: {model.num_entities} entities, {model.num_real_relations} relations>"

    @property
    def labels(self) -> Labels:
        """The ``entities`` and ``relations``, in the order of their ids."""
        return self.splits.labels

    @cached_property
    def scorer(self) -> Scorer:
        """Scores triples by their ids, drawing on all known triples.

        :meta private:
        """
        if len(known := self.splits.known) == len(self.splits.training):
            return self._training_scorer
        return dataclasses.replace(self._training_scorer, triples=known)

    def scorer_without(self, triples: Tensor) -> Scorer:
        """Return a scorer that draws on the training triples, but not on any of these.

        :meta private:
        """
        scorer, training = self._training_scorer, self.splits.training
        if not is_among(triples, training).any():
            return scorer
        scorer = dataclasses.replace(scorer, triples=training[~is_among(training, triples)])
        return scorer if self.weighing is None else scorer.weighing_by(self.weighing.recounted(scorer.graph))

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        k: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        include_known: bool = False,
        any_type: bool = False,
    ) -> pd.DataFrame:
        """Fill in the one part that is left out. Return the answers, best first.

        The columns are ``head``, ``relation``, ``tail``, ``score``, ``probability`` and ``distance``, and ``head_name``
        and so on where there are names. The probability is :meth:`discover`'s. The query's own entity is no answer
        unless 2% of the relation's triples are self-loops. A symmetric relation answers alike from either side.

        :param k: How many answers, at most.
        :param candidates: The labels to choose from; all by default.
        :param include_known: Whether triples of the graph count as answers.
        :param any_type: Whether to give answers of a type that the relation never has in that place, too.
        :raises UnknownLabelError: With the closest labels.
        """
        parts = head, relation, tail
        if parts.count(None) != 1:
            raise ValueError("Give exactly two of head, relation and tail.")
        query, target = torch.tensor([self.labels.find_triple(*parts)]), COLUMNS[parts.index(None)]
        engine, domains = self._engine_for(include_known), self._domains_for(any_type)
        _, triples, scores = prediction.complete(self._presenter, engine, domains, query, target, k, candidates)
        return self._presenter.table(triples, scores)

    def predict_many(
        self,
        queries: Triples,
        k: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        include_known: bool = False,
        any_type: bool = False,
        **layout: Unpack[Layout],
    ) -> pd.DataFrame:
        """Answer a file or table of queries, each with one cell empty or ``?``, as :meth:`predict` does.

        ``query`` numbers them from 1. One that cannot be answered gets a single row, with its ``problem``.
        ``layout`` takes :func:`read_triples`' reading options, such as ``columns``.
        """
        rows = self._read_questions(queries, layout, with_gaps=True).rows
        engine, domains = self._engine_for(include_known), self._domains_for(any_type)
        return prediction.answer(self._presenter, engine, domains, rows, k, candidates)

    def discover(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        k: int = 100,
        *,
        heads: Iterable[str] | None = None,
        tails: Iterable[str] | None = None,
        any_type: bool = False,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Return exactly the k likeliest triples that the graph lacks, best first, in :meth:`predict`'s columns.

        Give any of the head, the relation and the tail to search only there. A fact of a symmetric relation is listed
        once. The ``probability`` compares across relations, and supposes that the graph lacks as many facts as it has
        validation triples. So the sum of a list's probabilities is how many of those to expect in it.

        :param heads: The labels to choose heads from, in place of one ``head``; likewise ``tails``.
        :param any_type: Whether to list heads and tails of a type that the relation never has there, too.
        :param progress: Whether a long search shows a progress bar.
        """
        prediction.check_k(k)
        head_id, relation_id, tail_id = self.labels.find_triple(head, relation, tail)
        ends = self._choices("head", head_id, heads), self._choices("tail", tail_id, tails)
        relations = torch.arange(len(self.labels.relations)) if relation is None else torch.tensor([relation_id])
        domains = self._domains_for(any_type)
        found = discovery.discover(self._presenter, self._engine, domains, relations, *ends, k, progress)
        return self._presenter.table(*found)

    def similar(self, entity: str, k: int = 10, *, relation: str | None = None, any_type: bool = False) -> pd.DataFrame:
        """Return an entity's k nearest others: ``entity``, ``distance`` and, where there are names, ``name``.

        :param relation: Measure by this relation's W_r, and not by the mean of all.
        :param any_type: Whether to list entities of other types than its own, too.
        """
        prediction.check_k(k)
        relation_id = None if relation is None else self.labels.find("relation", str(relation))
        entity_id = self.labels.find("head", str(entity))
        ids, distances = nearest(self.model, entity_id, k, relation_id, self._domains_for(any_type).peers(entity_id))
        table = pd.DataFrame({"entity": self.labels.entities[ids.numpy()], "distance": distances.double().numpy()})
        return table.assign(name=names_of(self.labels, "head", ids)) if self.labels.names_of("head") else table

    def classify(self, triples: Triples, true_share: float = 0.5, **layout: Unpack[Layout]) -> pd.DataFrame:
        """Give each row, in order, a ``score``, a ``probability`` and a ``verdict``, or else its ``problem``.

        ``distance`` is TransA's, and ``in_training`` marks the rows that the model trained on, whose scores flatter
        them. A DataFrame keeps its index and its other columns, so the result can be assigned back to it.

        :param true_share: The share of the rows that you expect to be true. To screen many candidates, set it low.
        """
        reading = self._read_questions(triples, layout)
        ids = self.labels.encode(reading.rows)
        problems = self.labels.problems(reading.rows, is_unknown(ids).numpy())
        judged = self.classifier.judge(self.scorer, ids, true_share).assign(
            distance=distance_column(self.scorer, ids),
            in_training=is_among(ids, self.splits.training).numpy(),
            **name_columns(self.labels, ids),
            problem=problems,
        )
        return _beside_rows(reading, judged)

    def rank(
        self, triples: Triples | None = None, *, include_trained: bool = False, **layout: Unpack[Layout]
    ) -> Breakdown:
        """Rank the given triples, or the held-out test triples, or else the validation triples.

        Triples that the model trained on are left out and counted, unless you set ``include_trained``. The evidence
        comes from the training triples, and never from one that is ranked.
        """
        tested = Tested.choose(self.splits, triples, include_trained, layout)
        breakdown = Breakdown.of(self.scorer_without(tested.true), tested.true, self.splits.known, self.labels)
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
        return self.classifier.report(self.scorer_without(tested.true), tested.true, false, self.labels)

    def evidence(self, head: str, relation: str, tail: str) -> pd.DataFrame:
        """Return the reasons that the graph gives for a triple, each true of the graph, or say that it gives none.

        ``kind`` is ``known``, ``path``, ``peers``, ``similar`` or ``none``, and ``reason`` is a sentence. The pattern
        ``holds`` in so many of its ``cases``, which makes its ``confidence``. ``triples`` lists those that it cites.
        """
        return self._reasons.table(*self.labels.find_triple(head, relation, tail))

    def explain(self, head: str | None = None, relation: str | None = None, tail: str | None = None) -> pd.DataFrame:
        """Return what makes up a triple's distance; a relation's weights; or, given nothing, all weight differences.

        For a triple, begin with :meth:`evidence`, as the command does.
        """
        if head is relation is tail is None:
            return explanation.weight_summary(self.model, self.labels)
        if relation is not None and head is tail is None:
            return explanation.dimension_weights(self.matrix(relation).to_numpy())
        if None in (head, relation, tail):
            raise ValueError("Give a relation, or a whole triple with its head and tail.")
        return explanation.contributions(self.model, torch.tensor(self.labels.find_triple(head, relation, tail)))

    def plot(self, head: str | None = None, relation: str | None = None, tail: str | None = None) -> "Figure":
        """Draw :meth:`explain`'s answer for a relation, or for a triple below its paths. This needs matplotlib."""
        from .answers import plots

        if relation is None:
            raise ValueError("A picture needs a relation.")
        table = self.explain(head, relation, tail)
        if head is not None:
            ids = self.labels.find_triple(head, relation, tail)
            return plots.triple_figure(self._reasons.title(*ids), self._reasons.drawn_paths(*ids), table)
        known = self.splits.known
        true = sample(known[known[:, 1] == self.labels.find("relation", str(relation))], _PLOTTED_TRIPLES)
        forms = (directions(self.model, x)[0] for x in (true, draw_negatives(true, known, self.model.num_entities)))
        near, far = (explanation.residuals(self.model, form).cpu().numpy() for form in forms)
        return plots.relation_figure(
            self.labels.names_of("relation").name(str(relation)), self.matrix(relation).to_numpy(), table, near, far
        )

    def audit(self, true_share: float = 0.99, *, progress: bool = True) -> pd.DataFrame:
        """Return the graph's own triples with the ``probability`` that each is true, the least likely first.

        This trains three models, so that each triple is judged by one, and by counts, that have not seen it.
        ``support`` is how many triples of its rarer entity the counts did see: with few, little is known.

        :param true_share: The share of the graph that you expect to be true. It does not change the order.
        """
        from .training.auditing import audit  # Training takes long to import, and answering does not need it.

        judgement = Judgement(self._training_scorer, self.classifier)
        return audit(judgement, self.splits, self.report.get("run"), true_share, progress)

    def update(
        self,
        triples: Triples,
        *,
        names: NameSource | None = None,
        symmetric: Symmetric = False,
        progress: bool = True,
        **layout: Unpack[Layout],
    ) -> "TrainedTransA":
        """Return a new model that has learned these triples too, with their new entities and relations.

        It trains on briefly, and keeps this one's settings, weights and held-out triples. This one does not change.

        :param names: Names, descriptions and types for the new ids, as in :func:`fit`.
        :param symmetric: True, or the new relations that hold both ways. The model's own stay as they are.
        """
        from .training.updating import update

        model, splits, report = update(
            self.model, self.splits, self.report, triples, names, symmetric, progress, layout
        )
        return calibrate_and_measure(model, splits, report, like=self, progress=progress)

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
        relation_id = self.labels.find("relation", str(relation))
        row = row_of(relation_id) if self.model.use_inverse_triples else relation_id
        return _frame(self.model.metric(torch.tensor([row]))[0])

    def save(self, directory: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the model folder, atomically. A folder that holds anything is refused without ``overwrite``."""
        classifier = Part({"slope": self.classifier.slope}, {"thresholds": self.classifier.thresholds})
        if self.classifier.sharpness is not None:
            classifier.tensors["sharpness"] = self.classifier.sharpness
        parts = {"classifier": classifier}
        if self.weighing is not None:
            parts["evidence"] = Part(tensors=self.weighing.tensors())
        Contents(self.model, self.splits, self.report, parts).write(Path(directory), overwrite)

    @cached_property
    def _training_scorer(self) -> Scorer:
        return Scorer.after_training(self.model, self.splits.training, self.weighing, self.labels.is_symmetric())

    @cached_property
    def _presenter(self) -> Presenter:
        return Presenter(self.scorer, self.classifier, self.labels)

    @cached_property
    def _engine(self) -> QueryEngine:
        return self.scorer.engine(self.scorer.triples)

    @cached_property
    def _domains(self) -> Domains:
        return Domains.of(self.labels, self.scorer.triples)

    @cached_property
    def _reasons(self) -> Reasons:
        graph = self.scorer.graph
        rules = Rules.count(graph, Reach.suiting(graph)) if self.weighing is None else self.weighing.rules
        return Reasons(self.scorer, rules, self.labels)

    def _engine_for(self, include_known: bool) -> QueryEngine:
        return self.scorer.engine(None) if include_known else self._engine

    def _domains_for(self, any_type: bool) -> Domains:
        return self._domains.unrestricted() if any_type else self._domains

    def _choices(self, column: str, one: int, many: Iterable[str] | None) -> Tensor | None:
        if many is None:
            return None if one == UNKNOWN else torch.tensor([one])
        if one != UNKNOWN:
            raise ValueError(f"Give `{column}` or `{column}s`, not both.")
        return prediction.find_all(self.labels, column, prediction.as_list(many))

    def _read_questions(self, triples: Triples, layout: Layout, with_gaps: bool = False) -> Reading:
        """Read rows that are asked about. A true/false column does no harm there, so it need not be named."""
        if layout.get("truth_column") is None:
            layout = layout | Layout(truth_column=False)
        return read(triples, queries=with_gaps, known=self.labels, **layout)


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
    classifier = Classifier(stored.tensors["thresholds"], stored.description["slope"], stored.tensors.get("sharpness"))
    parts = contents.parts
    weighing = Weighing.from_tensors(parts["evidence"].tensors) if "evidence" in parts else None
    return TrainedTransA(contents.model, contents.splits, classifier, contents.report, weighing)


def from_pipeline(
    result: "PipelineResult",
    validation: Triples | None = None,
    testing: Triples | None = None,
    *,
    evidence: bool = True,
) -> TrainedTransA:
    """Convert the result of ``pipeline(model="TransA")``.

    A result keeps only its training triples, so pass the others if you have them: the evidence is weighed and the
    thresholds are chosen on ``validation``, and both count as known. Without it, or with ``evidence=False``, the score
    is the distance alone.
    """
    if not isinstance(result.model, TransA):
        raise TypeError(f"This needs the result of a TransA, but its model is a {type(result.model).__name__}")
    labels = Labels.of_factory(result.training)
    validation_ids, testing_ids = (
        no_triples() if part is None else labels.encode(read(part, known=labels).true_rows)
        for part in (validation, testing)
    )
    splits = Splits(labels, result.training.mapped_triples, validation_ids, testing_ids)
    return calibrate_and_measure(result.model, splits, {}, evidence=evidence)


def calibrate_and_measure(
    model: TransA,
    splits: Splits,
    report: dict[str, Any],
    *,
    evidence: bool = True,
    like: TrainedTransA | None = None,
    metrics: bool = True,
    progress: bool = False,
) -> TrainedTransA:
    """Weigh a trained model's evidence, choose its thresholds, and add its metrics to the report.

    :param like: Take the weights and thresholds from this model, by relation label, and only count anew. Its names
        are kept too, unless the splits have their own.
    """
    model.eval()
    report = dict(report)
    if like is None:
        scorer, classifier = Judgement.fit(model, splits, evidence)
        report["thresholds_from"] = "validation" if is_seen(splits.validation).any() else "training"
    else:
        sources = torch.from_numpy(like.labels.relations.get_indexer(splits.labels.relations))
        scorer, classifier = Judgement(like._training_scorer, like.classifier).carried_to(
            model, splits.training, splits.labels, sources
        )
        report["thresholds_from"] = like.report["thresholds_from"]
        if not splits.labels.names:
            splits = dataclasses.replace(splits, labels=splits.labels.annotated(like.labels))
    for name, triples in (("validation", splits.validation), ("test", splits.test_sample)):
        if metrics and is_seen(triples).any():
            breakdown = Breakdown.of(scorer, triples, splits.known, splits.labels, progress)
            report[name], report["behind_popularity"] = breakdown.summary(), breakdown.behind_popularity()
    trained = TrainedTransA(model, splits, classifier, report, scorer.weighing)
    trained._training_scorer = scorer  # It has indexed the graph already.
    return trained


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
