"""One reader for each file format, and the choice among them, which goes by a file's content."""

from collections.abc import Iterable
from os import PathLike

import pandas as pd

from ..layout import Layout
from . import jsonl, parquet, rdf
from .delimited import read_delimited
from .excel import read_workbook
from .source import open_source
from .table import Table
from .text import Text

#: Formats that we do not read: where their mark stands, the mark, and what to do.
_FOREIGN = (
    (0, b"\xd0\xcf\x11\xe0", "an old or encrypted Excel file. Save it as xlsx or CSV"),
    (0, b"PK\x03\x04", "a zip archive or a workbook inside another archive. Unpack it"),
    (257, b"ustar\0", "a tar archive. Unpack the file that you want"),
    (257, b"ustar  \0", "a tar archive. Unpack the file that you want"),
    (0, b"<?xml", "XML. Save it as CSV, or if it is RDF, as Turtle or N-Triples"),
    (0, b"<rdf:RDF", "RDF/XML. Save it as Turtle or N-Triples"),
)
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 1000, 2 * 10**6


def read_file(path: str | PathLike[str], layout: Layout) -> Table | pd.DataFrame:
    """Read a file, or standard input for "-". Errors are `ValueError`s that do not yet name the file."""
    with open_source(path) as source:
        if source.is_workbook:
            return read_workbook(source, layout.get("sheet"))
        start = next(source.blocks(), b"")
        if start.startswith(parquet.MAGIC):
            return parquet.read_parquet(source)
        for offset, mark, description in _FOREIGN:
            if start.startswith(mark, offset):
                raise ValueError(f"it is {description}")
        return _read_text(Text(source, layout.get("encoding")), layout)


def _read_text(text: Text, layout: Layout) -> Table:
    sample, delimiter = _sample(text.filled_lines()), layout.get("delimiter")
    if not sample:
        raise ValueError("it holds no triples")
    if "\0" in sample[0]:
        raise ValueError("it is not text, unless it is UTF-16 without a byte order mark: `encoding='utf-16-le'`")
    if delimiter is None and jsonl.is_json(sample):
        return jsonl.read_json_lines(text)
    # Some dumps are both N-Triples and a table, with a column of full stops. To choose columns is to want the table.
    is_table = delimiter is not None or (layout.get("columns") is not None and sample[-1].endswith("\t."))
    if not is_table and (syntax := rdf.find_syntax(text.source.name, sample)):
        return rdf.read_rdf(text, syntax)
    return read_delimited(text, sample, delimiter)


def _sample(lines: Iterable[str]) -> list[str]:
    sample, characters = [], 0
    for line in lines:
        sample.append(line)
        characters += len(line)
        if len(sample) == _SAMPLE_LINES or characters > _SAMPLE_CHARACTERS:
            break
    return sample
