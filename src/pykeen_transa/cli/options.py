"""The arguments and options that several commands share."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..io.layout import Layout

type Command = Callable[..., None]
type Decorator = Callable[[Command], Command]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE_OR_INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
PATH = click.Path(path_type=Path)

_TYPES_HELP = "What heads and tails number: reader,book. By itself: each type in a column of types has ids of its own."


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


model = _together(
    click.argument("model", type=PATH),
    click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda."),
)
triple = _together(
    click.option("--head", help="The head's label."),
    click.option("--relation", help="The relation's label."),
    click.option("--tail", help="The tail's label."),
)
device = click.option("--device", help="A torch device, such as cpu. By default CUDA, if there is one.")
names = click.option("--names", type=FILE_OR_INPUT, multiple=True, help="Names or types for the ids. Repeatable.")
vectors = click.option("--vectors", type=FILE, help="Your own vectors for the ids, such as a sentence encoder's.")
progress = click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
any_type = click.option("--any-type", is_flag=True, help="Do not rule out answers by their types.")
reasons = click.option("--reasons", is_flag=True, help="Add each row's surest reason.")
base = click.option("--base", help="For --format ttl, the IRI to put before labels that are no IRIs.")
symmetric = click.option(
    "--symmetric",
    is_flag=False,
    flag_value="*",
    multiple=True,
    callback=lambda _context, _option, relations: True if "*" in relations else list(relations),
    metavar="[RELATION]",
    help="A relation that holds both ways. Repeatable. By itself: all do.",
)


def output_format(*further: str, default: str = "table") -> Decorator:
    """Add --format, as the argument `form`."""

    def checked(_context: click.Context, _option: click.Parameter, form: str) -> str:
        if form == "xlsx" and sys.stdout.isatty():
            raise click.UsageError("A workbook is not for the screen. Add > answers.xlsx to the command.")
        return form

    forms = click.Choice(["table", "csv", "json", "xlsx", *further])
    return click.option("--format", "form", type=forms, default=default, show_default=True, callback=checked)


def layout(command: Command) -> Command:
    """Add the reading options. The command gets them together, as `layout`."""

    @click.option("--columns", type=_columns, metavar="LIST", help="Head, relation and tail, by name or from 1: 2,3,1.")
    @click.option("--header/--no-header", default=None, help="Whether the first row has names, if they are unusual.")
    @click.option("--delimiter", help="The character between cells, if it is not found.")
    @click.option("--encoding", help="The text's encoding, if it is not UTF-8: cp1252.")
    @click.option("--relation-name", help="The relation of a file that has only heads and tails.")
    @click.option("--truth-column", type=column, help="The column that marks rows as true or false, by name or from 1.")
    @click.option("--no-truth-column", is_flag=True, help="Take all rows as true, whatever such a column says.")
    @click.option("--sheet", help="The sheet of a workbook.")
    @click.option("--where", help="The rows to take: 'status = curated and year >= 2020'.")
    @click.option("--types", type=_types, is_flag=False, flag_value="True", metavar="[HEAD,TAIL]", help=_TYPES_HELP)
    @click.option("--no-types", is_flag=True, help="An id is one entity, whatever its column or type.")
    @functools.wraps(command)
    def with_layout(**arguments: Any) -> None:
        for name, option in (("truth_column", "truth-column"), ("types", "types")):
            if arguments.pop(f"no_{name}"):
                if arguments[name] is not None:
                    raise click.UsageError(f"Give --{option} or --no-{option}, but not both.")
                arguments[name] = False
        given = {name: arguments.pop(name) for name in Layout.__annotations__}
        command(layout=given, **arguments)

    return with_layout


def column(text: str) -> str | int:
    """Return a column's name, or its position as Python counts it."""
    if text.isdecimal() and int(text) == 0:
        raise ValueError("Columns are counted from 1.")
    return int(text) - 1 if text.isdecimal() else text


def _columns(text: str) -> list[str | int]:
    return [column(name.strip()) for name in text.split(",")]


def _types(text: str) -> list[str] | bool:
    return {"true": True, "false": False}.get(text.lower(), [name.strip() for name in text.split(",")])


def check_one_input(*files: Path | None) -> None:
    """Refuse to read standard input twice, which would leave nothing for the second file."""
    if files.count(Path("-")) > 1:
        raise click.UsageError("Only one file can be -, standard input.")
