"""The arguments and options that several commands share."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

import pykeen_transa

from ..io.layout import Layout
from .output import FORMATS

if TYPE_CHECKING:
    from ..trained import TrainedTransA

type Command = Callable[..., None]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE_OR_INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
PATH = click.Path(path_type=Path)

_TYPES_HELP = "What heads and tails number: reader,book. By itself: each type in a column of types has ids of its own."

device = click.option("--device", help="A torch device, such as cpu. By default CUDA, if there is one.")
triples = click.argument("triples", type=FILE_OR_INPUT, nargs=-1, required=True)
names = click.option("--names", type=FILE_OR_INPUT, multiple=True, help="Names or types for the ids. Repeatable.")
vectors = click.option("--vectors", type=FILE, help="Your own vectors for the ids, such as a sentence encoder's.")
progress = click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
any_type = click.option("--any-type", is_flag=True, help="Do not rule out answers by their types.")
reasons = click.option("--reasons", is_flag=True, help="Add each row's surest reason.")
base = click.option("--base", help="For --format ttl, the IRI to put before labels that are no IRIs.")
head = click.option("--head", help="The head's label.")
relation = click.option("--relation", help="The relation's label.")
tail = click.option("--tail", help="The tail's label.")


def output_format(default: str = "table", turtle: bool = False) -> Callable[[Command], Command]:
    """Add --format, as the argument `form`."""

    def checked(_context: click.Context, _option: click.Parameter, form: str) -> str:
        if form == "xlsx" and sys.stdout.isatty():
            raise click.UsageError("A workbook is not for the screen. Add > answers.xlsx to the command.")
        return form

    forms = click.Choice([*FORMATS, "ttl"] if turtle else FORMATS)
    return click.option("--format", "form", type=forms, default=default, show_default=True, callback=checked)


def symmetric(command: Command) -> Command:
    """Add --symmetric, which stands for all relations unless it names some."""

    def relations(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> bool | list[str]:
        return True if "*" in given else list(given)

    text = "A relation that holds both ways. Repeatable. By itself: all do."
    value: dict[str, Any] = {"is_flag": False, "flag_value": "*", "metavar": "[RELATION]", "multiple": True}
    return click.option("--symmetric", **value, callback=relations, help=text)(command)


def model(command: Command) -> Command:
    """Add the argument MODEL and --device. The command gets `load`, to call once it has checked its other options."""

    @click.argument("model", type=PATH)
    @click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda.")
    @functools.wraps(command)
    def with_model(model: Path, device: str, **others: Any) -> None:
        command(load=lambda: pykeen_transa.load(model, device), **others)

    return with_model


type Load = Callable[[], "TrainedTransA"]


def layout(command: Command) -> Command:
    """Add the reading options. The command gets them together, as `layout`."""

    @click.option("--columns", help="Head, relation and tail, by name or from 1: 2,3,1.")
    @click.option("--header/--no-header", default=None, help="Whether the first row has names, if they are unusual.")
    @click.option("--delimiter", help="The character between cells, if it is not found.")
    @click.option("--encoding", help="The text's encoding, if it is not UTF-8: cp1252.")
    @click.option("--relation-name", help="The relation of a file that has only heads and tails.")
    @click.option("--truth-column", help="The column that marks rows as true or false, by name or from 1.")
    @click.option("--no-truth-column", is_flag=True, help="Take all rows as true, whatever such a column says.")
    @click.option("--sheet", help="The sheet of a workbook.")
    @click.option("--where", help="The rows to take: 'status = curated and year >= 2020'.")
    @click.option("--types", is_flag=False, flag_value="True", metavar="[HEAD,TAIL]", help=_TYPES_HELP)
    @click.option("--no-types", is_flag=True, help="An id is one entity, whatever its column or type.")
    @functools.wraps(command)
    def with_layout(no_truth_column: bool, no_types: bool, **others: Any) -> None:
        given = {name: others.pop(name) for name in Layout.__annotations__}
        if given["columns"] is not None:
            given["columns"] = [_column(name.strip()) for name in given["columns"].split(",")]
        if given["truth_column"] is not None:
            if no_truth_column:
                raise click.UsageError("Give --truth-column or --no-truth-column, but not both.")
            given["truth_column"] = _column(given["truth_column"])
        elif no_truth_column:
            given["truth_column"] = False
        if given["types"] is not None and no_types:
            raise click.UsageError("Give --types or --no-types, but not both.")
        given["types"] = False if no_types else _types(given["types"])
        command(layout=cast(Layout, given), **others)

    return with_layout


def check_one_input(*files: Path | None) -> None:
    """Refuse to read standard input twice, which would leave nothing for the second file."""
    if files.count(Path("-")) > 1:
        raise click.UsageError("Only one file can be -, standard input.")


def _types(text: str | None) -> list[str] | bool | None:
    if text is None:
        return None
    return {"true": True, "false": False}.get(text.lower(), [name.strip() for name in text.split(",")])


def _column(text: str) -> str | int:
    if text.isdecimal() and int(text) == 0:
        raise click.UsageError("Columns are counted from 1.")
    return int(text) - 1 if text.isdecimal() else text
