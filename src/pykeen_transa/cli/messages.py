"""Notices on standard error, with Python's arguments spelt as the commands' options."""

import ast
import logging
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from ..io.layout import Layout

_ARGUMENTS = "base|config|data|heads?|tails?|include_trained|names|overwrite|resume|symmetric"
_MENTION = re.compile(rf"`({_ARGUMENTS}|{'|'.join(Layout.__annotations__)})(?:=([^`]+))?`")


def notify(message: str) -> None:
    """Print a notice. A closed pipe must not end the work that it is about."""
    with suppress(OSError):
        click.echo(message, err=True)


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
def showing_notices() -> Iterator[None]:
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
