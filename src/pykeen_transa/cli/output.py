"""Prints tables for people, spreadsheets and programs. pandas is imported late, to keep `--help` quick."""

import json
import math
import re
import sys
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("table", "csv", "json")
_WIDTH = 100


def show(rows: Any, form: str) -> None:
    """Print a DataFrame or a list of dicts."""
    import pandas as pd
    from tabulate import tabulate

    frame = pd.DataFrame(rows)
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    if form == "csv":
        texts = {name: frame[name].map(_as_cell) for name, number in zip(frame, numeric, strict=True) if not number}
        frame.assign(**texts).to_csv(sys.stdout.buffer, index=False, lineterminator="\n")
        return
    values = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    if form == "json":
        _show_json([dict(zip(map(str, frame), row, strict=True)) for row in values])
    else:
        alignment = ["right" if number else "left" for number in numeric] if values else None
        cells = [list(map(_as_text, row)) for row in values]
        click.echo(tabulate(cells, list(map(str, frame)), disable_numparse=True, colalign=alignment))


def show_answers(frame: "pd.DataFrame", form: str) -> None:
    """Print triples. People get names in place of ids where there are any, and programs get both."""
    if form == "table":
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
    if form == "json":
        _show_json(dict(record))
    else:
        show(
            [record] if form == "csv" else [{"": key, "value": _as_text(value)} for key, value in record.items()], form
        )


def _show_json(value: Any) -> None:
    def finite(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(finite, item))
        if isinstance(item, dict):
            return {key: finite(inner) for key, inner in item.items()}
        return None if isinstance(item, float) and not math.isfinite(item) else item

    click.echo(json.dumps(finite(value), ensure_ascii=False, indent=1).encode())


def _as_cell(value: Any) -> Any:
    """Keep a spreadsheet from running a label as a formula."""
    risky = isinstance(value, str) and re.match(r"[=+\-@\t\r]", value) and not re.fullmatch(r"-[\d.]+", value)
    return f"'{value}" if risky else value


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        # The probability of one missing fact among all pairs is often far below 0.0001.
        return format(value, ".1f" if abs(value) >= 100 else ".1e" if 0 < abs(value) < 0.001 else ".4f")
    # A label must not break the table's lines or steer the terminal.
    return "" if value is None else re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(value))
