"""Training a finished model on, once its graph has grown."""

import dataclasses
import math
from collections.abc import Mapping, Sized
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..core import inverses
from ..features.new_entities import spread_out
from ..graph.growth import grow
from ..graph.reading import Symmetric
from ..graph.splits import Splits
from ..io.layout import Layout, Triples
from ..io.names import NameSource, read_names
from ..io.reader import read
from ..plugin.model import TransA
from ..plugin.tables import with_tables
from . import settings
from .monitor import train_to_the_end
from .plan import Plan, options_of

#: An update takes this share of the first run's epochs and of its rates. More would reshuffle the old answers.
_EPOCH_SHARE, _RATE_SHARE = 0.1, 0.15
#: An epoch has each new triple this many times, but no more often than makes them this share of it.
_REPEATS, _REPEATED_SHARE = 3, 0.25
#: New entities start from neighbours up to this many triples from an old one.
_ROUNDS = 3


def update(
    model: TransA,
    splits: Splits,
    report: Mapping[str, Any],
    triples: Triples,
    names: NameSource | None,
    symmetric: Symmetric,
    train: bool,
    progress: bool,
    layout: Layout,
) -> tuple[TransA, Splits, dict[str, Any]]:
    """Return the new model, its graph, and its report but for the metrics."""
    if "run" not in report:
        raise ValueError(
            "This model comes from a pipeline, whose training settings it does not hold. Use warm_start with those."
        )
    options = options_of(report["run"])
    had_facts, said, new = splits.has_facts, [], splits.training[:0]
    if names is None or not (isinstance(triples, Sized) and len(triples) == 0):
        said.append(reading := read(triples, known=splits.labels, update=True, **layout))
        splits, new = grow(splits, reading, symmetric, options["random_seed"] if train and report["hold_out"] else None)
    if names is not None:
        said.append(read_names(names, splits.labels, encoding=layout.get("encoding"), update=True))
    splits = dataclasses.replace(splits, labels=splits.labels.with_texts(said, new_entities=report["words"]))
    history = {key: report[key] for key in ("epochs", "best_epoch", "interrupted", "hold_out")}
    # The options stay those of the first run, so that the next update starts from them too.
    history |= {"updates": report.get("updates", 0) + 1, "run": Plan(options).identity(splits)}
    tables = starting_point(model, splits, new, had_facts)
    if train and len(new):
        return train_on(model, options, splits, new, tables, progress), splits, history
    return with_tables(model, *tables), splits, history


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
