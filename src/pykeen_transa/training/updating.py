"""Training a finished model on, once its graph has changed."""

import math
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from ..answers.fitted import Fitted
from ..core import inverses
from ..core.tables import Tables
from ..features.new_entities import spread_out, with_vectors_from_words
from ..features.texts import Texts, changed_texts
from ..graph.growth import MUCH_GROWTH, Changes
from ..graph.splits import Splits
from . import settings
from .finishing import calibrate_and_measure, weighed_anew
lazy from .monitor import train_to_the_end
lazy from .warm import CopyRows

#: An update takes this share of the first run's epochs and of its rates. More would reshuffle the old answers.
_EPOCH_SHARE, _RATE_SHARE = 0.1, 0.15
#: An epoch has each new triple this many times, but no more often than makes them this share of it.
_REPEATS, _REPEATED_SHARE = 3, 0.25
#: New entities start from neighbours up to this many triples from an old one.
_ROUNDS = 3
_KEPT_IN_REPORT = "epochs", "best_epoch", "interrupted", "hold_out", "evidence", "words", "thresholds_from"


def update(old: Fitted, changes: Changes, train: bool, progress: bool) -> Fitted:
    """Return a model of the changed graph."""
    model = old.tables("An update trains a TransA on")
    if "run" not in old.report:
        raise ValueError(
            "This model comes from a pipeline, whose training settings it does not hold. Use warm_start with those."
        )
    options, words = settings.options_of(old.report["run"]), old.report["words"]
    splits, new = changes.apply(old.splits, words, options["random_seed"], train and old.report["hold_out"])
    model = model.with_rows(*starting_point(model, splits, new, old.splits.has_facts))
    if train and not torch.equal(splits.training, old.splits.training):
        model = _train_on(model, options, splits, new, progress)

    # The options stay those of the first run, so that the next update starts from them too.
    report = {key: old.report[key] for key in _KEPT_IN_REPORT}
    report |= {"updates": old.report.get("updates", 0) + 1, "run": settings.describe_run(options, splits)}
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
    return Fitted(model, splits, old.classifier, report, replace(old.reranker, extractor=extractor))


def _needs_new_weights(old: Fitted, splits: Splits) -> bool:
    """Say whether the graph has outgrown the reranker, or has a kind of evidence that it was fitted without."""
    if old.reranker is None or len(splits.known) > (1 + MUCH_GROWTH) * old.reranker.fitted_on:
        return True
    labels = splits.labels
    if labels.vectors is not None and old.labels.vectors is None:
        return True
    if not old.report["words"] or old.reranker.weighs_texts:
        return False
    if old.reranker.extractor.texts is None:
        return (labels.names, labels.descriptions) != (old.labels.names, old.labels.descriptions)
    return bool(changed_texts(labels, old.labels).mean() > MUCH_GROWTH)  # The earlier texts were of no help.


def _train_on(start: Tables, options: dict[str, Any], splits: Splits, new: Tensor, progress: bool) -> Tables:
    """Train on from these tables, more briefly and slowly than the first run did with these options.

    :param new: The training triples that the model has not seen.
    """
    # The more of the graph is new, the closer the update comes to a first run.
    novelty = len(new) / len(splits.training)
    epochs, share = options["training_kwargs"]["num_epochs"] * max(_EPOCH_SHARE, novelty), max(_RATE_SHARE, novelty)
    options = settings.override(options, None, math.ceil(epochs), None)
    if "lr" in (optimizer := options.get("optimizer_kwargs", {})):
        options["optimizer_kwargs"] = optimizer | {"lr": share * optimizer["lr"]}
    model = options["model_kwargs"] = dict(options.get("model_kwargs", {}))
    model["metric_rate"] = share * model.get("metric_rate", start.metric_rule.rate)
    tables = {"entity": start.entity_vectors, "relation": start.relation_vectors, "metric": start.metric_weights}
    model |= {f"{name}_initializer": CopyRows(torch.arange(len(table)), table) for name, table in tables.items()}

    extra = min(_REPEATS - 1, int(_REPEATED_SHARE * len(splits.training) / max(1, len(new))))
    weighted = replace(splits, training=torch.cat([splits.training, new.repeat(extra, 1)]))
    return cast(Tables, Tables.of(train_to_the_end(options, weighted, str(start.device), "Updating", progress)))


@torch.no_grad()
def starting_point(model: Tables, splits: Splits, new: Tensor, had_facts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the entity vectors, translations and metric weights of the grown graph.

    A new entity starts where its triples put it, at the mean of h + r and t - r, or halfway from there to where its
    words had put it. A new relation starts at the mean of t - h, with the mean of the old matrices.
    """
    rows = len(splits.labels.relations)
    if model.use_inverse_triples:
        new, rows = inverses.both_directions(new), inverses.row_of(rows)
    entities, is_old = _with_mean_rows(model.entity_vectors.cpu(), len(splits.labels.entities))
    without_facts = (~had_facts).nonzero()[:, 0]
    is_old[without_facts] = False
    by_words, placed = entities[without_facts], is_old.clone()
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
    entities[without_facts] = (entities[without_facts] + by_words) / 2
    entities[~is_old] = spread_out(entities[~is_old], entities[is_old])
    return entities, relations, weights


def _with_mean_rows(table: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Return the table filled up with its mean row, and which rows are the old ones."""
    added = table.mean(dim=0).expand(rows - len(table), *table.shape[1:])
    return torch.cat([table, added]), torch.arange(rows) < len(table)


def _set_means(table: Tensor, is_set: Tensor, rows: Tensor, values: Tensor) -> None:
    table.scatter_reduce_(0, rows[:, None].expand_as(values), values, "mean", include_self=False)
    is_set[rows] = True
