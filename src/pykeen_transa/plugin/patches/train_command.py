"""Mends `pykeen train transa -t TRAIN -q TEST`.

PyKEEN's command numbers the labels of each file separately, so its metrics are silently wrong whenever the files do
not hold the same labels. For TransA we hand it the files as one dataset, as `pipeline` does. Other models' commands
stay as they are.
"""

import logging
from functools import partial, wraps
from typing import Any

import click
import pykeen.models.cli
from pykeen.datasets.base import PathDataset
from pykeen.models import Model
from pykeen.models.cli import build_cli_from_cls

from ..model import TransA


@wraps(build_cli_from_cls)
def _build_command(model: type[Model]) -> click.Command:
    command = build_cli_from_cls(model)
    if issubclass(model, TransA):
        command.callback = partial(_run_with_shared_labels, command.callback)
    return command


def _run_with_shared_labels(run: Any, **options: Any) -> Any:
    keys = [f"{split}_triples_factory" for split in ("training", "testing", "validation")]
    training, testing, validation = (options[key] for key in keys)
    if training is None or options["dataset"] is not None:
        return run(**options)
    inverse = options["create_inverse_triples"]
    dataset = PathDataset(training, testing or training, validation, create_inverse_triples=inverse)
    # PyKEEN would warn that it ignores -I for a ready-made dataset, though ours has it already.
    logger = logging.getLogger("pykeen.datasets.utils")
    logger.addFilter(_is_not_about_kwargs)
    try:
        return run(**options | dict.fromkeys(keys) | {"dataset": dataset})
    finally:
        logger.removeFilter(_is_not_about_kwargs)


def _is_not_about_kwargs(record: logging.LogRecord) -> bool:
    return "dataset_kwargs" not in record.getMessage()


pykeen.models.cli.build_cli_from_cls = _build_command
