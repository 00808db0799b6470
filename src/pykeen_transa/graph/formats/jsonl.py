"""JSON Lines: an object or an array on each line."""

import json
import re
from collections.abc import Iterator, Sequence

from .table import NESTED, Table, TableBuilder
from .text import Text

# Numbers stay as they are written, but for the ".0" that pandas adds to integers in a column with gaps.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=lambda text: text.removesuffix(".0"), parse_constant=lambda _: ""
)
_START = re.compile(r'\s*(\{\s*"[^"]*"\s*:|\[\s*(\{|\[|"|-?\d))')
_COMMENTS = ("#", "//")
_ADVICE = "JSON is read with one record on each line, as pandas' to_json(orient='records', lines=True) writes it"


def is_json(sample: Sequence[str]) -> bool:
    """Say whether a text's first filled lines are JSON, and not rows whose first label starts with a bracket."""
    first = next((line.strip() for line in sample if not line.startswith(_COMMENTS)), "")
    if first in ("[", "{", "[{"):
        return True
    if not _START.match(first) or "\t" in first:
        return False
    try:
        _DECODER.decode(first.removesuffix(","))
    except (ValueError, RecursionError):
        return first.startswith(('{"', '[{"'))
    return True


def read_json_lines(text: Text) -> Table:
    """Read objects as rows under their keys, and arrays as rows without names."""
    positions: dict[str, int] = {}
    builder = TableBuilder()
    builder.add_rows(_rows(text, positions))
    table = builder.finish()
    table.names = list(positions) or None
    return table


def _rows(text: Text, positions: dict[str, int]) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows, and note the column of each key in `positions`."""
    kind = None
    for number, line in enumerate(text.lines(), 1):
        if not line.strip() or line.startswith(_COMMENTS):
            continue
        try:
            record = _DECODER.decode(line)
        except (ValueError, RecursionError):
            raise ValueError(f"line {number} is not a whole JSON record. {_ADVICE}") from None
        kind = kind or type(record)
        if not isinstance(record, dict | list) or type(record) is not kind:
            raise ValueError(f"line {number} is not a record like those above it. {_ADVICE}")
        values = record
        if isinstance(record, dict):
            for key in record:
                positions.setdefault(key, len(positions))
            values = list(map(record.get, positions))
        cells = list(map(_as_text, values))
        if cells and all(cell is NESTED for cell in cells):
            raise ValueError(f"line {number} holds only lists or further records. {_ADVICE}")
        yield number, cells


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else NESTED
