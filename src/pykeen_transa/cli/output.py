"""Prints tables for people, spreadsheets and programs. pandas is imported late, to keep `--help` quick."""

import re
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("table", "csv", "json", "xlsx")
_WIDTH, _INDENT = 100, 4 * " "


def show(rows: Any, form: str) -> None:
    """Print a DataFrame or a list of dicts."""
    import pandas as pd
    from tabulate import tabulate

    from ..io import writing

    frame = pd.DataFrame(rows)
    if form != "table":
        click.echo({"csv": writing.to_csv, "json": writing.to_json, "xlsx": writing.to_xlsx}[form](frame), nl=False)
        return
    reasons = frame.pop("reason") if "reason" in frame else None
    alignment = ["right" if pd.api.types.is_numeric_dtype(kind) else "left" for kind in frame.dtypes]
    cells = [list(map(_as_text, row)) for row in writing.values_of(frame)]
    table = tabulate(cells, list(map(str, frame)), disable_numparse=True, colalign=alignment if cells else None)
    if reasons is None:
        click.echo(table)
        return
    # A sentence is too long for a column, so it goes below its row.
    lines = table.split("\n")
    click.echo("\n".join(lines[:2]))
    for line, reason in zip(lines[2:], reasons.fillna(""), strict=True):
        click.echo(line)
        say(_INDENT + reason, _INDENT)


def show_turtle(frame: pd.DataFrame, prefixes: Mapping[str, str], base: str | None) -> None:
    """Print triples as RDF."""
    from ..io import writing

    click.echo(writing.to_turtle(frame, prefixes, base), nl=False)


def show_answers(frame: pd.DataFrame, form: str) -> None:
    """Print triples. People get names in place of ids where there are any, and programs get both."""
    if form == "table":
        if "note" in frame and frame["note"].isna().all():
            frame = frame.drop(columns="note")
        named = {part: frame[f"{part}_name"] for part in ("head", "relation", "tail") if f"{part}_name" in frame}
        frame = frame.assign(**{part: names.fillna(frame[part]) for part, names in named.items()})
        frame = frame.drop(columns=[f"{part}_name" for part in named])
    show(frame, form)


def say(text: str, indent: str = "") -> None:
    """Print a paragraph that may hold labels."""
    click.echo(
        textwrap.fill(_as_text(text), _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    )


def show_record(record: Mapping[str, Any], form: str) -> None:
    """Print one flat object."""
    from ..io import writing

    if form == "json":
        click.echo(writing.to_json(record), nl=False)
    elif form == "table":
        show([{"": key, "value": _as_text(value)} for key, value in record.items()], form)
    else:
        show([record], form)


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        # The probability of one missing fact among all pairs is often far below 0.0001.
        return format(value, ".1f" if abs(value) >= 100 else ".1e" if 0 < abs(value) < 0.001 else ".4f")
    # A label must not break the table's lines or steer the terminal.
    return "" if value is None else re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(value))
