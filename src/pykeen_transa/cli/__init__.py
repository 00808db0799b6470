"""The `pykeen-transa` command. Whatever is slow to import is imported lazily, so `--help` is quick."""

import sys
from typing import Any

import click

from . import questions, training
from .messages import as_options, showing_notices

_COMMANDS = training.COMMANDS + questions.COMMANDS


class _Commands(click.Group):
    """Shows the log while a command runs, and an error as one line."""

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


@click.group(cls=_Commands, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pykeen_transa")
def main() -> None:
    """Predict the missing links of a knowledge graph with TransA."""
