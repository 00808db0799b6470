"""A trained model with its labels."""

import dataclasses
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor
lazy from matplotlib.figure import Figure
lazy from pykeen.models import Model
lazy from pykeen.pipeline import PipelineResult
lazy from pykeen.triples import CoreTriplesFactory

from .answers import discovery, explanation, prediction
from .answers.audit import TRUE_SHARE, audit
from .answers.breakdown import Breakdown
from .answers.fitted import Fitted
from .answers.negatives import draw_negatives, sample
from .answers.neighbours import nearest
from .answers.presenting import distance_column, name_columns, names_of
from .answers.promises import check_promises
from .answers.tested import Tested
from .core.devices import resolve_device
from .core.inverses import row_of
from .features.embedding import directions
from .graph.labels import COLUMNS, UNKNOWN, Labels, is_among, is_unknown
from .graph.reading import Symmetric
from .graph.splits import Splits, read_negatives, true_ids
from .io.layout import Layout, Triples
from .io.names import NameSource, VectorSource
from .io.reader import Reading, one_call, read
from .storage import contents
lazy from .answers import plots
lazy from .answers.pykeen_model import CombinedModel
lazy from .graph.growth import Changes
lazy from .training.finishing import calibrate_and_measure
lazy from .training.updating import update

#: The most triples that a picture shows.
_PLOTTED_TRIPLES = 1000


class TrainedTransA(Fitted):
    """What :func:`fit`, :func:`load` and :func:`from_pipeline` return.

    One score ranks and classifies a triple. It weighs TransA's distance and the graph's evidence, and is the log-odds
    that the triple is a missing fact. In a model without evidence it is minus the distance.

    :ivar model: The PyKEEN model.
    :ivar labels: The ``entities`` and ``relations``, in the order of their ids.
    :ivar splits: The training, validation and test triples.
    :ivar classifier: The thresholds.
    :ivar report: How it was trained, and its ``validation`` and ``test`` metrics where there are any.
    :ivar reranker: How it weighs the evidence, or None if it answers by distance alone.
    """

    def __repr__(self) -> str:
        return f"<TrainedTransA: {len(self.labels.entities)} entities, {len(self.labels.relations)} relations>"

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
        reasons: bool = False,
    ) -> pd.DataFrame:
        """Fill in the one part that is left out. Return the answers, best first.

        The columns are ``head``, ``relation``, ``tail``, ``score``, ``probability`` and ``distance``, and ``head_name``
        and so on where there are names. The probability is :meth:`discover`'s. The query's own entity is no answer
        unless 2% of the relation's triples are self-loops. A symmetric relation answers alike from either side.
        Blank nodes and triples that were given as false are no answers. If the graph has a hierarchy, a ``note`` marks
        the answers that it implies, and those that contradict it or a likelier answer.

        :param k: How many answers, at most.
        :param candidates: The labels to choose from; all by default.
        :param include_known: Whether triples of the graph count as answers.
        :param any_type: Whether to give answers of a type that the relation never has in that place, too.
        :param reasons: Whether to add each answer's surest ``reason``, of those that :meth:`evidence` lists.
        :raises UnknownLabelError: With the closest labels.
        """
        parts = head, relation, tail
        if parts.count(None) != 1:
            raise ValueError("Give exactly two of head, relation and tail.")
        query, target = torch.tensor([self.labels.find_triple(*parts)]), COLUMNS[parts.index(None)]
        engine, domains = self.engine(include_known), self.domains(any_type)
        _, triples, scores = prediction.complete(self.presenter, engine, domains, query, target, k, candidates)
        return self.for_review(self.presenter.table(triples, scores, ~is_unknown(query)), reasons)

    def predict_many(
        self,
        queries: Triples,
        k: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        include_known: bool = False,
        any_type: bool = False,
        reasons: bool = False,
        **layout: Unpack[Layout],
    ) -> pd.DataFrame:
        """Answer a file or table of queries, each with one cell empty or ``?``, as :meth:`predict` does.

        ``query`` numbers them from 1. One that cannot be answered gets a single row, with its ``problem``.
        ``layout`` takes :func:`read_triples`' reading options, such as ``columns``.
        """
        rows = self._read_questions(queries, layout, with_gaps=True).rows
        engine, domains = self.engine(include_known), self.domains(any_type)
        return self.for_review(prediction.answer(self.presenter, engine, domains, rows, k, candidates), reasons)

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
        reasons: bool = False,
        exact: bool = False,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Return the k likeliest triples that the graph lacks, best first, in :meth:`predict`'s columns.

        Give any of the head, the relation and the tail to search only there. A fact of a symmetric relation is listed
        once. The ``probability`` compares across relations, and supposes that 5% of the facts are missing, or as many
        as there are validation triples if that is more. The sum of a list's probabilities is how many to expect in it.

        :param heads: The labels to choose heads from, in place of one ``head``; likewise ``tails``.
        :param any_type: Whether to list heads and tails of a type that the relation never has there, too.
        :param reasons: Whether to add each triple's surest ``reason``.
        :param exact: Whether to ask every query. Otherwise a search of over 50,000 gives up a relation once its
            entities no longer come near the list, and may miss a few triples.
        :param progress: Whether a long search shows a progress bar.
        """
        prediction.check_k(k)
        head_id, relation_id, tail_id = self.labels.find_triple(head, relation, tail)
        ends = self._choices("head", head_id, heads), self._choices("tail", tail_id, tails)
        relations = torch.arange(len(self.labels.relations)) if relation is None else torch.tensor([relation_id])
        domains = self.domains(any_type)
        found = discovery.discover(self.presenter, self.engine(), domains, relations, *ends, k, progress, exact)
        given = torch.tensor([ends[0] is not None, False, ends[1] is not None])
        return self.for_review(self.presenter.table(*found, given), reasons, progress)

    def similar(self, entity: str, k: int = 10, *, relation: str | None = None, any_type: bool = False) -> pd.DataFrame:
        """Return an entity's k nearest others: ``entity``, ``distance`` and, where there are names, ``name``.

        :param relation: Measure by this relation's W_r, and not by the mean of all.
        :param any_type: Whether to list entities of other types than its own, too.
        """
        prediction.check_k(k)
        relation_id = None if relation is None else self.labels.find("relation", str(relation))
        entity_id = self.labels.find("head", str(entity))
        ids, distances = nearest(self.tables(), entity_id, k, relation_id, self.domains(any_type).peers(entity_id))
        table = pd.DataFrame({"entity": self.labels.entities[ids.numpy()], "distance": distances.double().numpy()})
        return table.assign(name=names_of(self.labels, "head", ids)) if self.labels.names_of("head") else table

    def classify(self, triples: Triples, true_share: float = 0.5, **layout: Unpack[Layout]) -> pd.DataFrame:
        """Give each row, in order, a ``score``, a ``probability`` and a ``verdict``, or else its ``problem``.

        ``distance`` is TransA's, and ``in_training`` marks the rows that the model trained on, whose scores flatter
        them. ``held_out`` marks the validation and test triples, which are scored from the training triples alone, as
        in :meth:`evaluate`. A DataFrame keeps its index and its other columns, so you can assign the result to it.
        A triple that was rejected in an :meth:`update` is false, whatever its score.

        :param true_share: The share of the rows that you expect to be true. To screen many candidates, set it low.
        """
        reading = self._read_questions(triples, layout)
        ids = self.labels.encode(reading.rows)
        problems = self.labels.problems(reading.rows, is_unknown(ids).numpy())
        judged = self.classifier.judge(self.scorer, ids, true_share).assign(
            distance=distance_column(self.scorer, ids),
            in_training=is_among(ids, self.splits.training).numpy(),
            held_out=is_among(ids, self.splits.known[len(self.splits.training) :]).numpy(),
            **name_columns(self.labels, ids),
            problem=problems,
        )
        judged.loc[is_among(ids, self.splits.rejected).numpy(), ["probability", "verdict"]] = 0.0, False
        return _beside_rows(reading, judged)

    def rank(
        self, triples: Triples | None = None, *, include_trained: bool = False, **layout: Unpack[Layout]
    ) -> Breakdown:
        """Rank the given triples, or the held-out test triples, or else the validation triples.

        Triples that the model trained on are left out and counted, unless you set ``include_trained``. The evidence
        comes from the training triples, and never from one that is ranked.
        """
        tested = Tested.choose(self.splits, triples, include_trained, layout)
        scorer = self.training_scorer.without(tested.true)
        breakdown = Breakdown.of(scorer, tested.true, self.splits.known, self.labels, neighbours=triples is not None)
        return dataclasses.replace(breakdown, trained=tested.trained)

    def evaluate(
        self,
        triples: Triples | None = None,
        by: str | None = "relation",
        *,
        include_trained: bool = False,
        **layout: Unpack[Layout],
    ) -> pd.DataFrame:
        """Return :meth:`rank`'s metrics ``by`` ``"relation"``, ``"category"``, ``"entities"`` or None."""
        return self.rank(triples, include_trained=include_trained, **layout).table(by)

    def check_promises(self, later: Triples, *, progress: bool = True, **layout: Unpack[Layout]) -> pd.DataFrame:
        """Hold the probabilities against facts that were added later, with a row for known and for new ``entities``.

        The probabilities of so many best ``answers`` sum to ``promised``, and ``found`` of them are among these facts.
        For known entities the answers are :meth:`discover`'s, and for each new one its top ten.
        """
        return check_promises(self, true_ids(read(later, known=self.labels, **layout), self.labels), progress)

    @one_call()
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
            false = draw_negatives(tested.true, self.splits.known, len(self.labels.entities), seed)
        return self.classifier.report(self.training_scorer.without(tested.true), tested.true, false, self.labels)

    def evidence(self, head: str, relation: str, tail: str) -> pd.DataFrame:
        """Return the reasons that the graph gives for a triple, each true of the graph, or say that it gives none.

        ``kind`` is ``known``, ``false``, ``path``, ``peers``, ``words``, ``similar`` or ``none``, and ``reason`` is a
        sentence. ``holds`` counts the ``cases`` in which it is true, and ``confidence`` is their share. ``triples``
        lists those that it cites. Each row has the triple's ``probability``, as in :meth:`predict`.
        """
        ids = self.labels.find_triple(head, relation, tail)
        return self.reasons.table(*ids).assign(probability=self.probability(*ids))

    def explain(self, head: str | None = None, relation: str | None = None, tail: str | None = None) -> pd.DataFrame:
        """Return what makes up a triple's distance; a relation's weights; or, given nothing, all weight differences.

        For a triple's probability and reasons, which the command prints, call :meth:`evidence`.
        """
        if head is relation is tail is None:
            return explanation.weight_summary(self.tables(), self.labels)
        if relation is not None and head is tail is None:
            return explanation.dimension_weights(self.matrix(relation).to_numpy())
        if None in (head, relation, tail):
            raise ValueError("Give a relation, or a whole triple with its head and tail.")
        return explanation.contributions(self.tables(), torch.tensor(self.labels.find_triple(head, relation, tail)))

    def plot(
        self, head: str | None = None, relation: str | None = None, tail: str | None = None, *, dimensions: bool = False
    ) -> Figure:
        """Draw :meth:`explain`'s answer for a relation, or :meth:`evidence`'s for a triple. This needs matplotlib.

        :param dimensions: Whether to draw what makes up a triple's distance, too.
        """
        if relation is None:
            raise ValueError("A picture needs a relation.")
        if head is not None and tail is not None:
            ids = self.labels.find_triple(head, relation, tail)
            parts = self.explain(head, relation, tail) if dimensions else None
            return plots.triple_figure(self.headline(*ids), self.reasons.all(*ids), parts)
        weights, tables, known = self.explain(head, relation, tail), self.tables(), self.splits.known
        true = sample(known[known[:, 1] == self.labels.find("relation", str(relation))], _PLOTTED_TRIPLES)
        false = draw_negatives(true, known, len(self.labels.entities))
        near, far = (explanation.residuals(tables, directions(tables, x)[0]).cpu().numpy() for x in (true, false))
        title = self.labels.names_of("relation").name(str(relation))
        return plots.relation_figure(title, self.matrix(relation).to_numpy(), weights, near, far)

    def audit(self, true_share: float = TRUE_SHARE, *, reasons: bool = False, progress: bool = True) -> pd.DataFrame:
        """Return the graph's own triples with the ``probability`` that each is true, the least likely first.

        Each is judged by the evidence against it, and never by itself. ``support`` is how many other triples its rarer
        entity has. For the first 1,000 rows, ``likelier`` names a better answer if there is one.

        :param true_share: The share of the graph that you expect to be true. It does not change the order.
        :param reasons: Whether to give those rows a ``reason``: what speaks against each, and for the likelier one.
        """
        return audit(self, true_share, reasons, progress)

    def update(
        self,
        triples: Triples = (),
        *,
        remove: Triples | None = None,
        negatives: Triples | None = None,
        names: NameSource | None = None,
        vectors: VectorSource | None = None,
        symmetric: Symmetric = False,
        train: bool = True,
        progress: bool = True,
        **layout: Unpack[Layout],
    ) -> TrainedTransA:
        """Return a new model that has learned these triples too, with their new entities and relations.

        It trains on briefly, and keeps this one's settings and held-out triples. Once the graph has grown by a tenth,
        the evidence is weighed anew. This one does not change.

        :param triples: New facts, or a sheet with a ``verdict`` column. Its accepted rows become facts, and blank ones
            are passed over. Rejected ones leave the graph if it has them, and are never offered again.
        :param remove: Facts to take out. They do not count as false, so they may be offered again.
        :param negatives: False triples, as in :func:`fit`. They too leave the graph, and are never offered.
        :param names: Names, descriptions and types for the new ids, as in :func:`fit`; likewise ``vectors``.
        :param symmetric: True, or the new relations that hold both ways. The model's own stay as they are.
        :param train: With False, the changes count at once, with no training and no new metrics.
        """
        changes = Changes(triples, remove, negatives, names, vectors, symmetric, layout)
        return self.of(update(self, changes, train, progress))

    def entity_embeddings(self) -> pd.DataFrame:
        """Return a row per entity, indexed by label."""
        return _frame(self.tables().entity_vectors, self.labels.entities.rename("entity"))

    def relation_embeddings(self) -> pd.DataFrame:
        """Return a row per translation, indexed by ``relation`` and ``inverse``."""
        return _frame(self.tables().relation_vectors, explanation.relation_rows(self.tables(), self.labels))

    def matrices(self) -> pd.DataFrame:
        """Return the rows of all matrices, indexed by ``relation``, ``inverse`` and ``row``."""
        matrices, relations = self.tables().metric_matrices, explanation.relation_rows(self.tables(), self.labels)
        count, dim, _ = matrices.shape
        index = relations.repeat(dim).to_frame().assign(row=np.tile(range(dim), count))
        return _frame(matrices.flatten(0, 1), pd.MultiIndex.from_frame(index))

    def matrix(self, relation: str) -> pd.DataFrame:
        """Return one relation's W_r. That of its inverse, if there is one, is in :meth:`matrices`."""
        tables, relation_id = self.tables(), self.labels.find("relation", str(relation))
        weights = tables.metric_weights[row_of(relation_id) if tables.use_inverse_triples else relation_id]
        return _frame(weights if weights.ndim == 2 else weights.diag())

    def save(self, directory: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the model folder, atomically. A folder that holds anything is refused without ``overwrite``."""
        contents.write(self, Path(directory), overwrite)

    def as_pykeen(self) -> Model:
        """Return the whole score as a PyKEEN model, for its evaluators and for ``pykeen.predict``.

        It has the training factory's ids, and draws on the training triples only, as :meth:`evaluate` does.
        """
        return CombinedModel(dataclasses.replace(self.training_scorer, symmetric=None)).eval()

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
    return TrainedTransA.of(contents.read(Path(directory), resolve_device(device)))


def from_pipeline(
    result: PipelineResult | None = None,
    validation: Triples | None = None,
    testing: Triples | None = None,
    *,
    model: Model | None = None,
    training: CoreTriplesFactory | None = None,
    evidence: bool = True,
    words: bool = True,
) -> TrainedTransA:
    """Convert the result of ``pipeline`` for any PyKEEN model, or a trained ``model`` and its ``training`` triples.

    A result keeps only its training triples, so pass the others if you have them: the evidence is weighed and the
    thresholds are chosen on ``validation``, and both count as known. Without it, or with ``evidence=False``, the score
    is the model's alone. With ``words=False``, the words in the labels do not count.

    Only a TransA can be saved, updated, explained by dimension or asked for similar entities.
    """
    if result is not None and model is None and training is None:
        model, training = result.model, result.training
    elif result is not None or model is None or training is None:
        raise ValueError("Give either a pipeline's result, or both `model` and `training`.")
    labels = Labels.of_factory(training)
    if (len(labels.entities), len(labels.relations)) != (model.num_entities, model.num_real_relations):
        raise ValueError("`training` is not what the model was trained on: their numbers of labels differ.")
    splits = Splits.of_parts(labels, training.mapped_triples.cpu(), validation, testing, Layout())
    return TrainedTransA.of(calibrate_and_measure(model.eval(), splits, {}, evidence=evidence, words=words))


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
