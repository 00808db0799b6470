"""`fit`: from triples to a trained model, through PyKEEN's pipeline."""

import logging
import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any, Unpack

from .answers.fitted import Fitted
from .core.devices import resolve_device
from .graph.labels import is_seen
from .graph.reading import Symmetric
from .graph.splits import Splits
from .io.layout import Layout, Triples
from .io.names import NameSource, VectorSource
from .storage.destination import Destination, claim
from .trained import TrainedTransA
from .training import settings
from .training.checkpoint import Checkpoint, Plan, with_shuffled_parts
from .training.finishing import calibrate_and_measure
from .training.interruptions import holding_back_ctrl_c
from .training.monitor import Monitor, train_to_the_end

logger = logging.getLogger(__name__)

#: Without held-out triples, a first run takes this share of the epochs.
_CALIBRATION_SHARE = 1 / 3


def fit(
    triples: Triples,
    directory: str | PathLike[str] | None = None,
    *,
    validation: Triples | None = None,
    testing: Triples | None = None,
    negatives: Triples | None = None,
    names: NameSource | None = None,
    vectors: VectorSource | None = None,
    symmetric: Symmetric = False,
    evidence: bool = True,
    words: bool = True,
    hold_out: bool = True,
    seed: int | None = None,
    epochs: int | None = None,
    embedding_dim: int | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = True,
    **layout: Unpack[Layout],
) -> TrainedTransA:
    """Train TransA with settings chosen for the graph, and return the best epoch.

    :param triples: A file, a DataFrame, a ``TriplesFactory`` or a networkx graph; a list of those; rows of three
        labels; or a PyKEEN ``Dataset``, whose validation and test triples serve unless you give others.
    :param directory: Where to save the model. The run then keeps a checkpoint. Ctrl-C saves the best epoch so far,
        unless a finished model is there, before ``KeyboardInterrupt`` goes on.
    :param validation: Triples for early stopping and the thresholds, in place of held-out ones.
    :param testing: Triples for the final metrics, in place of held-out ones.
    :param negatives: False triples. Half set the thresholds, and half are held out to test them.
    :param names: Names, descriptions and types for the ids: a file, a DataFrame, a mapping, or a list of those.
        Queries may use the names, and answers show them. Types rule out answers of the wrong type. An id that only
        ``names`` has is an entity without facts, which is answered for by its words.
    :param vectors: Your own vectors for the ids, such as a sentence encoder's, which serve beside the words: a file
        or a DataFrame with an id and its numbers in each row, or a mapping.
    :param symmetric: True, or the relations that hold both ways. A source that says it is undirected needs none.
    :param evidence: With False, answer by TransA's distance alone, and not by the graph's paths and priors too.
    :param words: With False, go by the graph's structure alone, and not by its names and descriptions too.
    :param hold_out: With False, train on all of ``triples``. A shorter first run, which does hold some out, then
        supplies the weights and thresholds.
    :param seed: Decides the split and the training. The default is 0, or the one in ``config``.
    :param epochs: The most epochs.
    :param embedding_dim: The dimension d.
    :param config: A PyKEEN experiment, such as :func:`tune` writes, in place of our settings. It runs to its end.
    :param device: A torch device; by default CUDA if there is one.
    :param overwrite: Whether an earlier model or checkpoint there may be replaced.
    :param resume: Whether to go on from the checkpoint, with the settings that it holds.
    :param progress: Whether to show a progress bar.
    :param layout: :func:`read_triples`' reading options, such as ``columns``, for all of the above. The rows that a
        ``truth_column`` marks as false count as ``negatives``, or belong to the held-out part that they are in.
    """
    resolve_device(device)
    settings.check_numbers(seed, epochs=epochs)
    if vectors is not None and not (words and evidence):
        raise ValueError("`vectors` serve beside the words, so they need `words` and `evidence`.")
    if resume and directory is None:
        raise ValueError("`resume` needs the directory of the run")
    experiment = None if config is None else settings.read_experiment(config)

    with nullcontext() if directory is None else claim(directory) as destination:
        saved = None if destination is None else destination.begin(resume, overwrite)
        if resume and saved is None:
            logger.warning("There is no checkpoint for %s, so training starts from the beginning.", directory)
        plan = Plan() if saved is None else saved.plan
        if experiment is not None:
            split_seed = int(experiment["metadata"].get("split_seed", 0))
            plan = replace(plan, options=experiment["pipeline"], split_seed=split_seed, early_stopping=False)
        plan = replace(
            plan,
            split_seed=plan.split_seed if seed is None else int(seed),
            hold_out=plan.hold_out and bool(hold_out),
            evidence=plan.evidence and bool(evidence),
            words=all((plan.words, words, plan.evidence, evidence)),
            overwrite=plan.overwrite or bool(overwrite),
        )

        by_hash = plan.hold_out and not plan.shuffled_split
        given: Any = {"negatives": negatives, "symmetric": symmetric, "names": names, "vectors": vectors, **layout}
        splits = Splits.make(triples, validation, testing, by_hash, plan.split_seed, new_entities=plan.words, **given)
        if plan.hold_out and plan.shuffled_split and validation is None:
            splits = with_shuffled_parts(splits, plan.split_seed, with_testing=testing is None)

        options = settings.override(plan.options or settings.choose(splits.for_training()), embedding_dim, epochs, seed)
        return carry_out(replace(plan, options=settings.as_json(options)), splits, device, progress, destination, saved)


def carry_out(
    plan: Plan,
    splits: Splits,
    device: str | None,
    progress: bool,
    destination: Destination | None = None,
    saved: Checkpoint | None = None,
) -> TrainedTransA:
    """Train, calibrate and measure a model, and save it if it has a destination."""
    monitor = Monitor(plan, splits.for_training(), None if destination is None else destination.checkpoint)
    if saved is not None:
        monitor.resume(saved)
    calibrated = _calibration_run(plan, splits, device, progress)
    interrupted = False
    try:
        monitor.train(device, "Training", progress)
    except KeyboardInterrupt:
        if not monitor.has_model or not (monitor.done or _takes_partial_model(destination)):
            raise
        interrupted = True

    with holding_back_ctrl_c("Finishing the model") as pressed:
        model, report = monitor.best_model(), monitor.report() | {"hold_out": plan.hold_out}
        fitted = calibrate_and_measure(
            model, splits, report, evidence=plan.evidence, words=plan.words, like=calibrated, progress=progress
        )
        trained = TrainedTransA.of(fitted)
        if destination is not None:
            _save(trained, destination, plan.overwrite)
    if not {"validation", "test"} & trained.report.keys():
        reason = "the graph is too small or sparse to hold any out" if plan.hold_out else "none were held out"
        logger.warning("The model was not evaluated: it needs unseen triples with known labels, and %s.", reason)
    # Without a folder, only returning the model keeps it.
    if destination is not None and (interrupted or pressed.is_set()):
        if monitor.done:
            logger.warning("Training had ended, so the finished model is in %s.", destination.folder)
        raise KeyboardInterrupt
    return trained


def _calibration_run(plan: Plan, splits: Splits, device: str | None, progress: bool) -> Fitted | None:
    """For a run without validation triples, return a shorter run's model that had some, if the graph can spare any.

    A model scores its own training triples too well, so thresholds chosen on those would call most new facts false.
    """
    if plan.hold_out or is_seen(splits.validation).any():
        return None
    if (drawn := splits.for_calibration(plan.split_seed)) is None:
        return None
    options = settings.override(plan.options, None, math.ceil(_CALIBRATION_SHARE * plan.epochs), None)
    model = train_to_the_end(options, drawn.for_training(), device, "Calibrating", progress)
    return calibrate_and_measure(model, drawn, {}, evidence=plan.evidence, words=plan.words, metrics=False)


def _takes_partial_model(destination: Destination | None) -> bool:
    if destination is None:
        return False
    if destination.holds_finished_model():
        logger.warning("Interrupted. The earlier model in %s is kept. Set `resume` to go on.", destination.folder)
        return False
    return True


def _save(trained: TrainedTransA, destination: Destination, overwrite: bool) -> None:
    """Save the model, and drop the checkpoint of a run that has ended."""
    report = trained.report
    trained.save(destination.folder, overwrite or destination.is_free_for(report["run"]))
    if report["interrupted"]:
        message = "Interrupted. Saved epoch %d to %s. Set `resume` to go on."
        logger.warning(message, report["best_epoch"], destination.folder)
    else:
        destination.checkpoint.unlink(missing_ok=True)
