"""Delimited text: one rule for its delimiter, and one for its quotes."""

import csv
import io
import re
from functools import partial
from itertools import islice
from statistics import median_high

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .labels import PADDING
from .source import MAX_LINE_BYTES
from .table import TEXT, Table, padded

#: The way in which comments start, and labels such as #metoo do not.
COMMENT = r"^[#!%](\s|[#!%]|$)"
#: In SPARQL's and KGTK's tab-separated files, quotes mark a literal.
_TERMS = r"\?\w+\t\?|<\S+>\t<|(.*\t)?node1\tlabel\tnode2"


def first_lines(text: bytes) -> list[str]:
    """Return the first lines that are neither blank nor comments."""
    lines = (line[:100_000].decode(errors="ignore").strip(" \n") for line in io.BytesIO(text) if line.strip())
    top = list(islice((line for line in lines if not re.match(COMMENT, line)), 300))
    return [line for line in top if not line.startswith(("#", "!", "// "))] or top or [""]


def read_delimited(text: bytes, sample: list[str], given: str | None, max_columns: int) -> Table:
    """Read UTF-8 text with line feeds."""
    # This limit is the whole process's, and by default refuses a long cell in a column that nobody uses.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    delimiter = given or (_find_delimiter(sample) if any(sample) else "\t")
    width = min(_fit(sample, delimiter)[2], max_columns)
    if b'"' in text and b"#" in text:  # A comment's stray quote must not decide how all other lines are read.
        text = re.sub(rb"\n#+ .*", lambda line: line[0] if _is_csv(line[0], delimiter) else b"\n#", b"\n" + text)[1:]
    is_quoted = b'"' in text and not re.match(_TERMS, sample[0]) and _is_csv(text, delimiter)
    cells = _parse(text, delimiter, width, is_quoted, max_columns)
    if is_quoted and len(cells) < text.count(b"\n", 0, -1) + 1:
        breaks = sum(cells[position].str.count("\n") for position in cells)
        cells.index += np.cumsum(breaks) - breaks
        # Two stray quotes would join the lines between them into one label, though each of those is a whole row.
        if {line.count(delimiter.encode()) + 1 for line in io.BytesIO(text) if b'"' in line} == {width}:
            cells = _parse(text, delimiter, width, False, max_columns)
    has_prose = delimiter in ",;" and f"{delimiter} " not in sample[0] and cells.shape[1] > width
    return Table(cells, delimiter=delimiter, has_prose=has_prose and f"{delimiter} ".encode() in text)


def _find_delimiter(sample: list[str]) -> str:
    """Return the first of the usual delimiters that splits most rows. Labels hold the later ones more often."""
    for rivals in ("\t", ",;", "|", " "):
        fits = {delimiter: _fit(sample, delimiter)[:2] for delimiter in rivals}
        best = [delimiter for delimiter, fit in fits.items() if fit == max(fits.values()) and fit[0] > 1]
        if len(best) > 1:
            raise ValueError("both commas and semicolons could be its delimiter. Set `delimiter` to one of them")
        if best:
            return best[0]
    raise ValueError(f"it has no tabs, commas, semicolons or spaces in {sample[-1][:80]!r}. Set `delimiter`")


def _fit(sample: list[str], delimiter: str) -> tuple[int, int, int]:
    """Return the usual number of cells up to three, how many rows have it, and that number. Titles come first."""
    widths = [len(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))) or 1 for line in sample]
    usual = median_high(widths[len(widths) // 2 :] if len(widths) > 2 else widths)
    return min(usual, 3), widths.count(usual), usual


def _is_csv(text: bytes, delimiter: str) -> bool:
    """No CSV writer leaves a cell such as: "Heroes" (album). With tabs, it quotes all text, or only what needs it."""
    between = rf"\x{ord(delimiter):02x}"
    anything, bare = '([^"]|"")*', rf'([^" \n{between}][^\n{between}]*)?'
    needy = rf'{anything}(""|[,;\t\n]){anything}'
    styles = [(anything, "[0-9.-]*"), (needy, bare)] if delimiter == "\t" else [(anything, bare)]
    cells = [f' *("{quoted}" *|{other})' for quoted, other in styles]
    # A line is a row of such cells, or a title that was typed above the table.
    patterns = [rf'^(([^"\n{between}]*|{cell}({between}{cell})*)(\n|$))*$' for cell in cells]
    buffers = [None, pa.py_buffer(np.array([0, len(text)], np.int64)), pa.py_buffer(text)]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, buffers)  # Any other way would copy the text.
    return any(pc.match_substring_regex(whole, pattern)[0].as_py() for pattern in patterns)


def _parse(text: bytes, delimiter: str, width: int, is_quoted: bool, max_columns: int) -> pd.DataFrame:
    """Arrow takes only the rows of the usual width, and hands us the others."""
    if is_quoted and b" " in text and f'{delimiter} "'.encode() in text:  # Arrow would keep such quotes.
        text = re.sub(rf'(?<![^{re.escape(delimiter)}\n]) *("([^"]|"")*")'.encode(), rb"\1", text)
    others: dict[int, list[str]] = {}

    def set_aside(row: pa.csv.InvalidRow) -> str:
        lines, quote = [row.text.strip(" ")], '"' if is_quoted else None
        cells = next(csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True), [])
        others[row.number] = ["#"] if re.match(COMMENT, row.text) else [cell.strip(PADDING) for cell in cells]
        return "skip"

    names = list(map(str, range(width)))
    parsing = {"newlines_in_values": is_quoted, "ignore_empty_lines": False, "invalid_row_handler": set_aside}
    parsed = pa.csv.read_csv(
        pa.BufferReader(text or b"\n"),
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE_BYTES),
        pa.csv.ParseOptions(delimiter=delimiter, quote_char=is_quoted and '"', **parsing),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    if too_long := [number for number, row in others.items() if len(row) > max_columns]:
        raise ValueError(f"line {too_long[0]} has more than {max_columns} cells")
    trim = pc.ascii_trim_whitespace if text.isascii() else partial(pc.utf8_trim, characters=PADDING)
    columns = [pd.array(trim(column), TEXT) for column in parsed.columns]
    cells = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(1, len(parsed) + 1))
    if not others:
        return cells
    cells.index = np.delete(np.arange(len(parsed) + len(others) + 1), [0, *others])
    return pd.concat([cells, pd.DataFrame(padded([*others.values()]), [*others], dtype=TEXT)]).sort_index().fillna("")
