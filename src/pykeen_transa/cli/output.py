"""Prints tables for people, spreadsheets and programs. pandas is imported late, to keep `--help` quick."""

import json
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

import click

FORMATS = ("table", "csv", "json")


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


def show_sections(sections: Mapping[str, Any], form: str) -> None:
    """Print tables of metrics one below the other, or for programs as one, with a column that names the section."""
    import pandas as pd

    if form != "table":
        joined = pd.concat(sections, names=["by"]).reset_index("by")
        show(joined[["by", *joined.columns.intersection(list(sections)), *next(iter(sections.values()))]], form)
        return
    for frame in sections.values():
        show(frame.drop(columns=["raw_hits_at_1", "raw_hits_at_3", "hits_at_3"]), form)
        click.echo()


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
        return f"{value:.1f}" if abs(value) >= 100 else f"{value:.4f}"
    # A label must not break the table's lines or steer the terminal.
    return "" if value is None else re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(value))
