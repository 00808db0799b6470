"""Mends `pykeen train transa -t TRAIN -q TEST`.

PyKEEN's command numbers the labels of each file separately, so its metrics are silently wrong whenever the files do
not hold the same labels. For TransA we hand it the files as one dataset, as `pipeline` does. Other models' commands
stay as they are.
"""

from functools import wraps
from typing import Any

import click
import pykeen.models.cli
from pykeen.datasets.base import PathDataset
from pykeen.models import Model
from pykeen.models.cli import build_cli_from_cls

from .model import TransA


@wraps(build_cli_from_cls)
def _build_command(model: type[Model]) -> click.Command:
    command = build_cli_from_cls(model)
    if issubclass(model, TransA):
        run: Any = command.callback
        command.callback = lambda **options: run(**_with_shared_labels(options))
    return command


def _with_shared_labels(options: dict[str, Any]) -> dict[str, Any]:
    keys = [f"{split}_triples_factory" for split in ("training", "testing", "validation")]
    training, testing, validation = (options[key] for key in keys)
    if training is None or options["dataset"] is not None:
        return options

    class Files(PathDataset):
        def __init__(self, create_inverse_triples: bool) -> None:
            super().__init__(training, testing or training, validation, create_inverse_triples=create_inverse_triples)

    return options | dict.fromkeys(keys) | {"dataset": Files}


pykeen.models.cli.build_cli_from_cls = _build_command
