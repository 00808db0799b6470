"""Writes a DataFrame for spreadsheets and programs. Each function returns a file's content."""

import io
import json
import math
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import pandas as pd

from .formats import import_extra
from .labels import expand
from .roles import ROLES

#: What a spreadsheet would run. An apostrophe of the label's own is guarded too, so that reading takes off just ours.
_FORMULA = re.compile(r"'*[=+\-@]|[\t\r]")
_IRI = re.compile(r"[a-zA-Z][\w+.-]*://|(urn|mailto|tag|doi|info|tel|geo):")
_EXCEL_ROWS, _EXCEL_CHARACTERS = 1_048_575, 32_767


def to_csv(frame: pd.DataFrame) -> bytes:
    """A label that a spreadsheet would run as a formula gets an apostrophe in front."""
    texts = [name for name, kind in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
    guarded = frame.copy()
    for name in texts:
        guarded[name] = frame[name].astype(object).map(_guarded)
    # The csv module quotes only the line breaks that it ends its own rows with, and a spreadsheet breaks at either.
    pieces = guarded.rename(columns=_guarded).to_csv(index=False, lineterminator="\r\n").split('"')
    pieces[::2] = [unquoted.replace("\r\n", "\n") for unquoted in pieces[::2]]
    return '"'.join(pieces).encode()


def _guarded(value: Any) -> Any:
    is_risky = isinstance(value, str) and _FORMULA.match(value) and not re.fullmatch(r"-[\d.]+", value)
    return f"'{value}" if is_risky else value


def unguarded(cell: str) -> str:
    """Take off the apostrophe that `to_csv` puts before a formula's sign."""
    return cell[1:] if re.match(r"'+[=+\-@]", cell) else cell


def to_json(value: pd.DataFrame | Mapping[str, Any]) -> bytes:
    """A frame becomes a list of records. What is missing or infinite becomes null."""
    if isinstance(value, pd.DataFrame):
        records = [dict(zip(map(str, value), row, strict=True)) for row in values_of(value)]
        return json.dumps(_finite(records), ensure_ascii=False, indent=1).encode() + b"\n"
    return json.dumps(_finite(dict(value)), ensure_ascii=False, indent=1).encode() + b"\n"


def values_of(frame: pd.DataFrame) -> list[list[Any]]:
    """Return the rows as Python's own values, with None for a gap."""
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def _finite(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(_finite, item))
    if isinstance(item, dict):
        return {key: _finite(inner) for key, inner in item.items()}
    return None if isinstance(item, float) and not math.isfinite(item) else item


def to_xlsx(frame: pd.DataFrame) -> bytes:
    """Text stays text. Triples get an empty `verdict` column, with a list to choose from."""
    openpyxl = import_extra("openpyxl", "excel")
    if len(frame) > _EXCEL_ROWS:
        raise ValueError(f"A sheet holds at most {_EXCEL_ROWS:,} rows, but there are {len(frame):,}. Write CSV.")
    is_review = set(ROLES) <= set(frame) and "verdict" not in frame
    names, rows = list(map(str, frame)) + ["verdict"] * is_review, _finite(values_of(frame))
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Answers")
    letters = [openpyxl.utils.get_column_letter(position + 1) for position in range(max(1, len(names)))]
    for position, name in enumerate(names):
        texts = [name, *(row[position] for row in rows[:1000] if position < len(row))]
        longest = max(len(text) for text in texts if isinstance(text, str))
        sheet.column_dimensions[letters[position]].width = min(max(longest + 4, 12), 60)
    sheet.freeze_panes, sheet.auto_filter.ref = "A2", f"A1:{letters[-1]}{len(rows) + 1}"
    if is_review:
        # It only offers these, since yes, no and x do as well.
        choices = openpyxl.worksheet.datavalidation.DataValidation("list", '"accept,reject"', showErrorMessage=False)
        choices.add(f"{letters[-1]}2:{letters[-1]}{len(rows) + 2}")
        sheet.data_validations.append(choices)
    header = [_cell(openpyxl, sheet, name) for name in names]
    for cell in header:
        cell.font = openpyxl.styles.Font(bold=True)
    cells = [[_cell(openpyxl, sheet, value) for value in row] for row in rows]
    for row in [header, *cells]:
        sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def _cell(openpyxl: Any, sheet: Any, value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float):
        return value
    text = str(value)
    if len(text) > _EXCEL_CHARACTERS or openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.search(text):
        raise ValueError(
            f"A workbook cannot hold {text[:80]!r}: it is too long, or has a control character. Write CSV."
        )
    cell = openpyxl.cell.WriteOnlyCell(sheet, text)
    # openpyxl takes "=1" for a formula and "#N/A" for an error. The format keeps "007" text when somebody edits it.
    cell.data_type, cell.number_format = "s", "@"
    return cell


def to_turtle(frame: pd.DataFrame, prefixes: Mapping[str, str] | None = None, base: str | None = None) -> bytes:
    """Write head, relation and tail. A label may be an IRI, have one of the `prefixes`, or else go after `base`."""
    oxigraph = import_extra("pyoxigraph", "rdf")
    if missing := [role for role in ROLES if role not in frame]:
        raise ValueError(f"Only triples can be written as Turtle, and these rows have no {missing[0]}.")
    prefixes = dict(prefixes or {})
    schemes = tuple(prefixes.values())

    def term(label: str) -> Any:
        iri = label if label.startswith(schemes) else expand(label, prefixes)
        if not (_IRI.match(iri) or iri.startswith(("_:", *schemes))):
            if base is None:
                raise ValueError(
                    f"{label!r} is no IRI. Give one to put before such labels: `base='http://example.org/'`."
                )
            iri = base + quote(label, safe=":/")
        try:
            return oxigraph.BlankNode(iri[2:]) if iri.startswith("_:") else oxigraph.NamedNode(iri)
        except ValueError as error:
            raise ValueError(f"{iri!r} is no valid IRI: {error}.") from None

    triples = [oxigraph.Triple(*(term(str(label)) for label in row)) for row in frame[list(ROLES)].to_numpy().tolist()]
    return oxigraph.serialize(
        triples, format=oxigraph.RdfFormat.TURTLE, prefixes=({"": base} if base else {}) | prefixes
    )
