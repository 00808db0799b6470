"""Turns a file or a Python object into a table. A file's content decides its format, and a library reads it."""

import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyarrow.parquet as pq

from .delimited import first_lines, read_delimited
from .labels import PADDING
from .layout import Layout
from .rdf import find_syntax, read_rdf
from .source import MAX_COLUMNS, ZIP, as_utf8, check_size, read_bytes
from .table import TEXT, Table, as_text, padded

#: Formats that we do not read, by how they start.
_FOREIGN = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel file. Save it as xlsx or CSV",
    rb".{257}ustar[\0 ]": "a tar archive. Unpack the file that you want",
    rb"format-version:|(.*\n)?\[Term\]\s+id:": "OBO. Give the ontology's OWL release, which is RDF/XML",
    rb"(<.*)?<(graphml|gexf)\s": "GraphML or GEXF. Load it with networkx, and give that graph",
    rb"(Creator.*)?graph\s*\[\s|\*[Vv]ertices\s": "GML or Pajek. Load it with networkx, and give that graph",
    rb"(strict )?(di)?graph( \S+)?\s*\{": "Graphviz's DOT. Save its edges as CSV",
    rb"Prefix(\(|: )|Ontology\(": "OWL in its functional or Manchester syntax. Save it as RDF/XML or Turtle",
    rb"%%MatrixMarket": "a Matrix Market file. Save its entries as CSV",
}
#: JSON, and not a row whose first label starts with a bracket.
_JSON = r'[\[\s]*\{\s*"[^"]*"\s*:|\[\s*\[?\s*("[^\t\n]*"|-?\d+)\s*,'


def read_file(path: str | PathLike[str], layout: Layout, max_columns: int = MAX_COLUMNS) -> Table | pd.DataFrame:
    """Read a file, or standard input for "-". Errors are `ValueError`s that do not yet name the file."""
    content = read_bytes(path)
    if content.startswith(b"PAR1\x15"):  # With the first byte of what follows, since PAR1 is also a gene.
        return _read_parquet(content)
    if content.startswith(ZIP):
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles that it would not save.
            return _read_workbook(content, layout.get("sheet"), max_columns)
    for start, description in _FOREIGN.items():
        if re.match(start, content[:10_000].removeprefix(b"\xef\xbb\xbf"), re.DOTALL):
            raise ValueError(f"it is {description}")
    content = as_utf8(content, layout.get("encoding"))
    if content.startswith(b"```"):  # It was copied from a chat or a README, with its fence.
        content = re.sub(rb"(?m)^```\w*$", b"", content)
    sample = first_lines(content)
    top = "".join(f"{line[:2000]}\n" for line in sample[:50]).lstrip()
    # Some dumps are both N-Triples and a table, with a column of full stops. To choose columns is to want the table.
    if layout.get("delimiter") is None and not (layout.get("columns") and top.endswith("\t.\n")):
        if syntax := find_syntax(fspath(path), top):
            return read_rdf(import_extra("pyoxigraph", "rdf"), content, syntax)
        if top.startswith(("<?xml", "<!DOCTYPE", "<html")):
            raise ValueError("it is XML or HTML, but not RDF/XML. Save it as CSV or Turtle")
        if re.match(_JSON, top):
            return _read_json(content.decode())
    return read_delimited(content, sample, layout.get("delimiter"), max_columns)


def read_object(source: Any) -> Table | pd.DataFrame:
    """Return the edges of a Python object. Other libraries' are told by their attributes, so none is imported."""
    if isinstance(source, pd.DataFrame):
        return source
    if hasattr(source, "mapped_triples"):
        return _read_factory(source)
    if hasattr(source, "is_multigraph"):
        edges = source.edges(keys=True, data=True) if source.is_multigraph() else source.edges(data=True)
        # A multigraph's keys are numbers, unless somebody has put the relations there.
        rows = [
            {"edge": key[0] if key and isinstance(key[0], str) else None} | data | {"head": head, "tail": tail}
            for head, tail, *key, data in edges
        ]
        return pd.DataFrame(rows, dtype=object).assign(direction="directed" if source.is_directed() else "undirected")
    if not isinstance(source, Iterable) or hasattr(source, "read") or hasattr(source, "columns"):
        raise ValueError(f"a {type(source).__name__} is not a path, a pandas DataFrame, a graph or rows of labels")
    return pd.DataFrame(source if isinstance(source, np.ndarray | Mapping) else padded(list(source)), dtype=object)


def _read_factory(factory: Any) -> Table:
    """A factory's labels stay exactly as they are. If it has none, its ids serve."""
    ids, cells = factory.mapped_triples.cpu().numpy(), {}
    for position, kind in enumerate(("entity", "relation", "entity")):
        labels = getattr(factory, f"{kind}_id_to_label", {})
        texts = [str(labels.get(number, number)) for number in range(ids[:, position].max(initial=0) + 1)]
        cells[position] = pd.array(texts, TEXT).take(ids[:, position])
    return Table(pd.DataFrame(cells), in_memory=True, is_graph=True)


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"This format needs {module}: pip install 'pykeen_transa[{extra}]'") from error


def _read_json(text: str) -> pd.DataFrame:
    """Read one list of records, or a record on each line."""
    # Numbers stay as they are written, but for the ".0" that pandas adds to integers in a column with gaps.
    decoder = json.JSONDecoder(parse_int=str, parse_float=lambda number: number.removesuffix(".0"))
    lines = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith(("#", "//"))]
    try:
        records = list(map(decoder.decode, lines if lines[0].endswith(("}", "]")) else ["\n".join(lines)]))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON, near {error.doc[max(0, error.pos - 60) :][:80]!r}") from None
    if len(records) == 1 and isinstance(records[0], list) and isinstance(records[0][0], dict | list):
        records = records[0]
    is_document = len(records) == 1 and re.search(r'":\s*(\[\s*\{|\{\s*")', text)
    if is_document or len(set(map(type, records))) > 1:
        raise ValueError("it is JSON, but no list of like records. Save just the rows, as JSON or CSV")
    return pd.DataFrame(padded(records), dtype=object)


def _read_parquet(content: bytes) -> pd.DataFrame:
    try:
        metadata = pq.read_metadata(pa.BufferReader(content))
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        check_size(sum(group.total_byte_size for group in groups), metadata.num_rows)
        # A label that is stored once stays so until its size is checked. Arrow cannot do that with delta encodings.
        plain = [
            i for i in range(metadata.num_columns) if not any("DELTA" in str(g.column(i).encodings) for g in groups)
        ]
        table = pq.ParquetFile(pa.BufferReader(content), read_dictionary=plain).read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is a damaged Parquet file: {error}") from None
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    unnamed = [name for name in frame if name.startswith("__index_level_")]
    return frame.set_index(unnamed).rename_axis([None] * len(unnamed)) if unnamed else frame


def _read_workbook(content: bytes, wanted: str | int | None, max_columns: int) -> Table:
    """Read the sheet with this name or position, or else the only one that has a table on it."""
    openpyxl = import_extra("openpyxl", "excel")

    def rows(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if any(values[max_columns:]):
                raise ValueError(f"row {number} has more than {max_columns} cells")
            yield [as_text(value).strip(PADDING) for value in values[:max_columns]]

    try:
        sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
        chosen = [sheet for position, sheet in enumerate(sheets) if wanted in (position, sheet.title)]
        if wanted is None:
            chosen = [sheet for sheet in sheets if any(sum(map(bool, row)) > 1 for row in rows(sheet))] or sheets[:1]
        if len(chosen) != 1:
            problem = f"{len(chosen)} sheets with tables" if chosen else f"no sheet {wanted!r}"
            choices = " or ".join(f"`sheet={sheet.title!r}`" for sheet in chosen or sheets)
            raise ValueError(f"it has {problem}. Set {choices}")
        # The empty row in front makes the index count from 1.
        return Table(pd.DataFrame(padded([[""], *rows(chosen[0])]), dtype=TEXT), "row {}")
    except ValueError, MemoryError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise ValueError(f"it is a damaged workbook, or an archive within an archive: {error}") from None
