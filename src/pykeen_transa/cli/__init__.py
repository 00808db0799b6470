"""The `pykeen-transa` command. PyKEEN takes seconds to import, so each command imports what it needs as it runs."""

import sys
from typing import Any

import click

from . import evaluation, inspection, questions, training, upkeep
from .messages import as_options, showing_notices


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with showing_notices():
                return super().invoke(ctx)
        except click.exceptions.Exit, click.Abort, BrokenPipeError:
            raise
        except KeyboardInterrupt:
            sys.exit(130)
        except (ValueError, OSError, MemoryError, RuntimeError, ImportError) as error:
            # A MemoryError often has no text.
            raise click.ClickException(as_options(str(error) or type(error).__name__)) from None


@click.group(
    cls=_Commands,
    commands=[*training.COMMANDS, *questions.COMMANDS, *evaluation.COMMANDS, *inspection.COMMANDS, *upkeep.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="pykeen_transa")
def main() -> None:
    """Predict the missing links of a knowledge graph with TransA."""
