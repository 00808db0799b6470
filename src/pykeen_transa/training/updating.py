"""Training a finished model on, once its graph has changed."""

import dataclasses
import math
from collections.abc import Mapping, Sized
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..answers.fitted import Fitted
from ..core import inverses
from ..features.new_entities import spread_out, with_vectors_from_words
from ..features.texts import Texts
from ..graph.growth import MUCH_GROWTH, grow
from ..graph.labels import Labels
from ..graph.reading import Symmetric
from ..graph.retraction import exact_ids, read_retracted, refuse_conflicts, retract
from ..graph.splits import Splits, no_triples
from ..io.labels import Annotations
from ..io.layout import Layout, Triples
from ..io.names import NameSource, read_names
from ..io.reader import Reading, one_call, read
from ..io.vectors import VectorSource, read_vectors
from ..plugin.model import TransA
from ..plugin.tables import with_tables
from . import settings
from .finishing import calibrate_and_measure, weighed_anew
from .monitor import train_to_the_end
from .plan import Plan, options_of

#: An update takes this share of the first run's epochs and of its rates. More would reshuffle the old answers.
_EPOCH_SHARE, _RATE_SHARE = 0.1, 0.15
#: An epoch has each new triple this many times, but no more often than makes them this share of it.
_REPEATS, _REPEATED_SHARE = 3, 0.25
#: New entities start from neighbours up to this many triples from an old one.
_ROUNDS = 3
_KEPT_IN_REPORT = "epochs", "best_epoch", "interrupted", "hold_out", "evidence", "words", "thresholds_from"


class News(NamedTuple):
    """What an update brings."""

    triples: Triples
    remove: Triples | None
    negatives: Triples | None
    names: NameSource | None
    vectors: VectorSource | None
    symmetric: Symmetric
    layout: Layout


def update(old: Fitted, model: TransA, news: News, train: bool, progress: bool) -> Fitted:
    """Return a fitted model that knows the news too. `model` is the old one's."""
    if "run" not in old.report:
        raise ValueError(
            "This model comes from a pipeline, whose training settings it does not hold. Use warm_start with those."
        )
    options, words = options_of(old.report["run"]), old.report["words"]
    splits, new = _read(old.splits, news, words, options["random_seed"], train and old.report["hold_out"])
    tables = starting_point(model, splits, new, old.splits.has_facts)
    if train and not torch.equal(splits.training, old.splits.training):
        model = train_on(model, options, splits, new, tables, progress)
    else:
        model = with_tables(model, *tables)

    # The options stay those of the first run, so that the next update starts from them too.
    report = {key: old.report[key] for key in _KEPT_IN_REPORT}
    report |= {"updates": old.report.get("updates", 0) + 1, "run": Plan(options).identity(splits)}
    if report["evidence"] and _needs_new_weights(old, splits):
        return weighed_anew(model, splits, report, train, progress)
    if train or old.reranker is None or len(splits.labels.relations) > len(old.labels.relations):
        evidence = report["evidence"]
        return calibrate_and_measure(
            model, splits, report, evidence=evidence, words=words, like=old, metrics=train, progress=progress
        )

    # A few more triples hardly change what was counted over the whole graph.
    extractor, has_facts = old.reranker.extractor, splits.has_facts
    if extractor.texts is not None:
        texts = Texts.of(splits.labels, has_facts.numpy(), extractor.texts, old.labels)
        extractor = extractor.with_texts(old.scorer.graph, texts)
    model = with_vectors_from_words(model, extractor.texts, has_facts)
    return Fitted(model, splits, old.classifier, report, dataclasses.replace(old.reranker, extractor=extractor))


def _read(splits: Splits, news: News, words: bool, seed: int, hold_out: bool) -> tuple[Splits, Tensor]:
    """Return the changed graph, and the triples that training has gained."""
    old, new, reading = splits, no_triples(), None
    with one_call():
        if not (isinstance(news.triples, Sized) and len(news.triples) == 0):
            reading = read(news.triples, known=splits.labels, update=True, **news.layout)
            splits, new = grow(splits, reading, news.symmetric, seed if hold_out else None)
        labels = _described(splits.labels, reading, news, words)
        splits = dataclasses.replace(splits, labels=labels)

        true, rejected = no_triples(), no_triples()
        if reading is not None:
            true, rejected = exact_ids(reading.true_rows, labels), exact_ids(reading.false_rows, labels)
        removed, negatives = (
            no_triples() if given is None else read_retracted(given, labels, news.layout)
            for given in (news.remove, news.negatives)
        )
    refuse_conflicts(splits, true, torch.cat([removed, rejected, negatives]))
    splits = retract(splits, removed, rejected, negatives, seed)

    is_same = all(torch.equal(getattr(splits, part), getattr(old, part)) for part in ("known", "false", "rejected"))
    if is_same and news.names is None and news.vectors is None:
        count = sum(map(len, (true, rejected, removed, negatives)))
        raise ValueError(f"None of these {count:,} triples is new to the model, so there is nothing to update.")
    return splits, new


def _described(labels: Labels, reading: Reading | None, news: News, words: bool) -> Labels:
    """Add the names, descriptions and vectors that the news bring."""
    said: list[Annotations] = [] if reading is None else [reading]
    encoding = news.layout.get("encoding")
    if news.names is not None:
        said.append(read_names(news.names, labels, encoding=encoding, update=True))
    labels = labels.with_texts(said, new_entities=words)
    if news.vectors is not None:
        if not words:
            raise ValueError("`vectors` serve beside the words, and this model goes without those.")
        labels = labels.with_vectors(read_vectors(news.vectors, labels, encoding, update=True))
    return labels


def _needs_new_weights(old: Fitted, splits: Splits) -> bool:
    """Say whether the graph has outgrown the reranker, or has a kind of evidence that it was fitted without."""
    if old.reranker is None or len(splits.known) > (1 + MUCH_GROWTH) * old.reranker.fitted_on:
        return True
    labels, lacks_words = splits.labels, old.report["words"] and old.reranker.extractor.texts is None
    gains_words = lacks_words and (labels.names, labels.descriptions) != (old.labels.names, old.labels.descriptions)
    return gains_words or (labels.vectors is not None and old.labels.vectors is None)


def train_on(
    model: TransA, options: Mapping[str, Any], splits: Splits, new: Tensor, tables: tuple[Tensor, ...], progress: bool
) -> TransA:
    """Return a copy of the model that has learned the new triples too.

    :param options: Those of the run that trained it.
    :param splits: The grown graph, in which the model's ids still hold.
    :param new: The training triples that the model has not seen.
    :param tables: Its `starting_point`.
    """
    # The more of the graph is new, the closer the update comes to a first run.
    novelty = len(new) / len(splits.training)
    epochs = math.ceil(Plan(dict(options)).epochs * max(_EPOCH_SHARE, novelty))
    options = _slowed(settings.override(options, None, epochs, None), model, max(_RATE_SHARE, novelty))
    entities, relations, weights = tables
    options["model_kwargs"] |= {
        "entity_initializer": partial(_copy_into, entities),
        "relation_initializer": partial(_copy_into, relations),
        "metric_initializer": partial(_copy_into, weights),
    }

    extra = min(_REPEATS - 1, int(_REPEATED_SHARE * len(splits.training) / max(1, len(new))))
    weighted = dataclasses.replace(splits, training=torch.cat([splits.training, new.repeat(extra, 1)]))
    return train_to_the_end(options, weighted, str(model.device), "Updating", progress)


@torch.no_grad()
def starting_point(model: TransA, splits: Splits, new: Tensor, had_facts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the entity vectors, translations and metric weights of the grown graph.

    A new entity starts where its triples put it, at the mean of h + r and t - r, or halfway from there to where its
    words had put it. A new relation starts at the mean of t - h, with the mean of the old matrices.
    """
    rows = len(splits.labels.relations)
    if model.use_inverse_triples:
        new, rows = inverses.both_directions(new), inverses.row_of(rows)
    entities, placed = _with_mean_rows(model.entity_vectors.cpu(), len(splits.labels.entities))
    by_words, placed[: len(had_facts)] = entities[: len(had_facts)][~had_facts], had_facts
    is_old = placed.clone()
    relations, learned = _with_mean_rows(model.relation_vectors.cpu(), rows)
    weights, _ = _with_mean_rows(model.metric_weights.cpu(), rows)
    if weights.ndim == 3:  # Rounding may leave a mean of symmetric matrices asymmetric.
        weights = torch.maximum(weights, weights.mT)

    for _ in range(_ROUNDS):
        heads, kinds, tails = new[placed[new[:, 0]] & placed[new[:, 2]] & ~learned[new[:, 1]]].unbind(dim=1)
        _set_means(relations, learned, kinds, entities[tails] - entities[heads])
        heads, kinds, tails = new[placed[new[:, 0]] != placed[new[:, 2]]].unbind(dim=1)
        forward = placed[heads]
        places = torch.where(forward[:, None], entities[heads] + relations[kinds], entities[tails] - relations[kinds])
        _set_means(entities, placed, torch.where(forward, tails, heads), places)
    waiting = (~had_facts).nonzero()[:, 0]
    entities[waiting] = (entities[waiting] + by_words) / 2
    entities[~is_old] = spread_out(entities[~is_old], entities[is_old])
    return entities, relations, weights


def _with_mean_rows(table: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Return the table filled up with its mean row, and which rows are the old ones."""
    added = table.mean(dim=0).expand(rows - len(table), *table.shape[1:])
    return torch.cat([table, added]), torch.arange(rows) < len(table)


def _set_means(table: Tensor, is_set: Tensor, rows: Tensor, values: Tensor) -> None:
    table.scatter_reduce_(0, rows[:, None].expand_as(values), values, "mean", include_self=False)
    is_set[rows] = True


def _slowed(options: Mapping[str, Any], model: TransA, share: float) -> dict[str, Any]:
    """Return the options with this share of the optimizer's rate, where they name one, and of the matrices' rate."""
    optimizer = dict(options.get("optimizer_kwargs", {}))
    if "lr" in optimizer:
        optimizer["lr"] *= share
    rate = options.get("model_kwargs", {}).get("metric_rate", model.metric_rule.rate)
    model_options = options.get("model_kwargs", {}) | {"metric_rate": share * rate}
    return {**options, "optimizer_kwargs": optimizer, "model_kwargs": model_options}


def _copy_into(values: Tensor, table: Tensor) -> Tensor:
    return values.to(table, copy=True)
