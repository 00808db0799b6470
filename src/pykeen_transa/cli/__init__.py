"""The `pykeen-transa` command. Whatever is slow to import is imported lazily, so `--help` is quick."""

import ast
import logging
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from ..io.layout import Layout
from . import questions, training
from .output import notify

_COMMANDS = training.COMMANDS + questions.COMMANDS
#: How the library's messages mention an argument for which the commands have an option.
_ARGUMENTS = "base|config|data|heads?|tails?|include_trained|names|overwrite|resume|symmetric"
_MENTION = re.compile(rf"`({_ARGUMENTS}|{'|'.join(Layout.__annotations__)})(?:=([^`]+))?`")


class _Commands(click.Group):
    """Shows the log while a command runs, and an error as one line."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _showing_notices():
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


def as_options(message: str) -> str:
    """Turn `header=False` into --no-header, `columns=[0, 2, 1]` into --columns 1,3,2, and so on."""
    return _MENTION.sub(_as_option, message)


def _as_option(mention: re.Match[str]) -> str:
    name = mention[1].replace("_", "-")
    try:
        value = True if mention[2] is None else ast.literal_eval(mention[2])
    except ValueError, SyntaxError:  # It is part of a label.
        return mention[0]
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    items = value if isinstance(value, list) else [value]
    # Python counts columns from 0, and the commands from 1.
    text = ",".join(str(item + 1 if isinstance(item, int) else item) for item in items)
    return f"--{name} {shlex.quote(text)}"


@contextmanager
def _showing_notices() -> Iterator[None]:
    """Show our own log, such as what was read, and other libraries' warnings."""
    ours, handler = logging.getLogger("pykeen_transa"), _Notices()
    level = ours.level
    ours.setLevel(logging.INFO)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        ours.setLevel(level)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING or record.name.startswith("pykeen_transa"):
            notify(as_options(record.getMessage()))
