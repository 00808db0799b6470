"""Prints tables for people, spreadsheets and programs, and notices on standard error."""

import re
import sys
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click
lazy import pandas as pd
lazy from tabulate import tabulate

lazy from ..io import writing

_WIDTH, _INDENT = 100, 4 * " "


def show(rows: Any, form: str = "table") -> None:
    """Print a DataFrame or a list of dicts."""
    frame = pd.DataFrame(rows)
    if form != "table":
        click.echo({"csv": writing.to_csv, "json": writing.to_json, "xlsx": writing.to_xlsx}[form](frame), nl=False)
        return
    reasons = frame.pop("reason").fillna("") if "reason" in frame else None
    alignment = ["right" if pd.api.types.is_numeric_dtype(kind) else "left" for kind in frame.dtypes]
    cells = [list(map(_as_text, row)) for row in writing.values_of(frame)]
    table = tabulate(cells, list(map(str, frame)), disable_numparse=True, colalign=alignment if cells else None)
    for row, line in enumerate(table.split("\n"), start=-2):  # The heading takes two lines.
        click.echo(line)
        if reasons is not None and row >= 0:  # A sentence is too long for a column, so it goes below its row.
            say(_INDENT + reasons.iloc[row], _INDENT)


def show_triples(
    frame: pd.DataFrame, form: str, prefixes: Mapping[str, str] | None = None, base: str | None = None
) -> None:
    """Print triples. If some rows have no answer, print their problems too, and exit with an error."""
    if form == "ttl":
        answers = frame.dropna(subset="score")
        if "note" in answers and (noted := answers["note"].count()):
            notify(f"Left out {noted:,} answers that a hierarchy implies or contradicts. Other formats mark them.")
            answers = answers[answers["note"].isna()]
        click.echo(writing.to_turtle(answers, prefixes, base), nl=False)
    else:
        show(_for_people(frame) if form == "table" else frame, form)
    if "problem" in frame and (problems := frame["problem"].dropna().unique().tolist()):
        notify("\n".join(problems))
        sys.exit(1)


def _for_people(triples: pd.DataFrame) -> pd.DataFrame:
    """People get names in place of ids where there are any, while programs get both."""
    shown = triples.drop(columns="problem", errors="ignore")
    for role in ("head", "relation", "tail"):
        if f"{role}_name" in shown:
            shown[role] = shown.pop(f"{role}_name").fillna(shown[role])
    return shown.drop(columns="note") if "note" in shown and shown["note"].isna().all() else shown


def show_record(record: Mapping[str, Any], form: str) -> None:
    """Print one flat object."""
    if form == "json":
        click.echo(writing.to_json(record), nl=False)
    elif form == "table":
        show([{"": key, "value": _as_text(value)} for key, value in record.items()])
    else:
        show([record], form)


def say(text: str, indent: str = "") -> None:
    """Print a paragraph that may hold labels."""
    wrapper = textwrap.TextWrapper(_WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    click.echo(wrapper.fill(_as_text(text)))


def notify(message: str) -> None:
    """Print a notice. A closed pipe must not end the work that it is about."""
    with suppress(OSError):
        click.echo(message, err=True)


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        # The probability of one missing fact among all pairs is often far below 0.0001.
        return format(value, ".1f" if abs(value) >= 100 else ".1e" if 0 < abs(value) < 0.001 else ".4f")
    # A label must not break the table's lines or steer the terminal.
    return "" if value is None else re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(value))
