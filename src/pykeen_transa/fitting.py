"""`fit`: from triples to a trained model, through PyKEEN's pipeline."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from pykeen.training import NonFiniteLossError
from pykeen.utils import flatten_dictionary
from tqdm.auto import tqdm

from .files import check_writable
from .graph.reader import Triples
from .graph.splits import Splits
from .plugin.model import TransA
from .plugin.queries import rank
from .storage import folder as storage
from .trained import TrainedTransA, calibrate_and_measure
from .training import settings
from .training.pipeline import train
from .training.run import Run, read_checkpoint

logger = logging.getLogger(__name__)

#: Early stopping ranks at most this many validation triples.
_WATCHED = 2000


def fit(
    triples: Triples,
    directory: str | PathLike[str] | None = None,
    *,
    validation: Triples | None = None,
    testing: Triples | None = None,
    hold_out: bool = True,
    seed: int | None = None,
    epochs: int | None = None,
    embedding_dim: int | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = True,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
) -> TrainedTransA:
    """Train TransA with settings chosen for the graph's size, and return the best epoch.

    :param triples: A file, a ``TriplesFactory``, a DataFrame, or rows of three labels.
    :param directory: Where to save the model. The run then keeps a checkpoint beside it, and Ctrl-C saves the best
        epoch so far before ``KeyboardInterrupt`` goes on.
    :param validation: Triples for early stopping and the thresholds, in place of held-out ones.
    :param testing: Triples for the final metrics, in place of held-out ones.
    :param hold_out: With False, train on all of ``triples``.
    :param seed: Decides the split and the training. The default is 0, or the one in ``config``.
    :param epochs: The most epochs.
    :param embedding_dim: The dimension d.
    :param config: A PyKEEN experiment, such as :func:`tune` writes, in place of our settings. It runs to its end.
    :param device: A torch device; by default CUDA if there is one.
    :param overwrite: Whether an earlier model or checkpoint there may be replaced.
    :param resume: Whether to go on from the checkpoint.
    :param progress: Whether to show a progress bar.
    :param columns: As for :func:`read_triples`, and so are ``header`` and ``delimiter``.
    """
    if device is not None and torch.device(device).type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"The device is {device}, but torch finds no CUDA device")
    if epochs is not None and epochs < 1:
        raise ValueError(f"epochs must be at least 1, but got {epochs}")
    if seed is not None and not 0 <= seed < 2**32:
        raise ValueError(f"seed must be from 0 to {2**32 - 1}, but got {seed}")
    folder = None if directory is None else Path(directory).resolve()
    checkpoint, overwrite = _prepare(folder, overwrite, resume)
    experiment = None if config is None else settings.read_experiment(config)
    split_seed = seed if seed is not None else experiment["metadata"].get("split_seed", 0) if experiment else 0
    splits = Splits.make(
        triples, validation, testing, hold_out, split_seed, columns=columns, header=header, delimiter=delimiter
    )

    options = experiment["pipeline"] if experiment else settings.choose(splits)
    options = settings.override(options, embedding_dim, epochs, seed)
    total, identity = options["training_kwargs"]["num_epochs"], flatten_dictionary(options) | splits.identity()
    validate = None if experiment else _validator(splits)
    with tqdm(total=total, desc="Training", unit="epoch", disable=not progress) as bar:
        run, interruption = Run(total, validate, identity, checkpoint, bar), None
        resumed = resume and checkpoint is not None and checkpoint.exists()
        if resumed and checkpoint is not None:
            run.resume(read_checkpoint(checkpoint))
        elif resume:
            logger.warning("There is no checkpoint %s, so training starts from the beginning.", checkpoint)
        try:
            train(splits, options, device, callbacks=run, continue_training=resumed)
        except NonFiniteLossError:
            raise RuntimeError(f"Training diverged in epoch {run.epoch + 1}. Lower the learning rate.") from None
        except KeyboardInterrupt as error:
            if folder is None or run.epoch == 0:
                raise
            interruption = error

    report = {"epochs": run.epoch, "best_epoch": run.restore_best(), "interrupted": bool(interruption)}
    assert isinstance(run.model, TransA)
    trained = calibrate_and_measure(run.model, splits, report | {"run": identity})
    if "validation" not in trained.report and "test" not in trained.report:
        reason = "the graph is too small or sparse to hold any out" if hold_out else "none were held out"
        logger.warning("The model was not evaluated: it needs unseen triples with known labels, and %s.", reason)
    if folder is not None and checkpoint is not None:
        trained.save(folder, overwrite)
        if interruption:
            logger.warning("Interrupted. Saved epoch %d to %s. Set `resume` to go on.", report["best_epoch"], folder)
            raise interruption
        checkpoint.unlink(missing_ok=True)
    return trained


def _prepare(folder: Path | None, overwrite: bool, resume: bool) -> tuple[Path | None, bool]:
    """Check that the run may write where it will. Return its checkpoint, and whether it replaces the folder."""
    if folder is None:
        if resume:
            raise ValueError("`resume` needs the directory of the run")
        return None, overwrite
    checkpoint = folder.with_name(f"{folder.name}.checkpoint")
    if checkpoint.exists() and not (resume or overwrite):
        raise FileExistsError(f"{checkpoint} holds an unfinished run. Set `resume` to go on with it, or `overwrite`.")
    if resume and checkpoint.exists():
        with suppress(storage.ModelFolderError):  # The run may replace what it has saved itself.
            overwrite |= (
                storage.read_description(folder)["report"].get("run") == read_checkpoint(checkpoint)["identity"]
            )
    storage.check_free(folder, overwrite)
    for place in (folder.parent, *[folder] * folder.exists()):
        check_writable(place)
    return checkpoint, overwrite


def _validator(splits: Splits) -> Any:
    seen = splits.validation[(splits.validation >= 0).all(dim=1)]
    if not len(seen):
        return None
    known, watched = torch.cat([splits.training, seen]), seen[:: -(-len(seen) // _WATCHED)]

    def validate(model: TransA) -> float:
        ranks = [rank(model, watched, side, known).filtered.realistic for side in ("head", "tail")]
        return float(torch.cat(ranks).reciprocal().mean())

    return validate
