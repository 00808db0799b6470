"""Writes a table in each form that the reader takes, and follows the reader's advice."""

import ast
import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile

import openpyxl
import pandas as pd

from pykeen_transa.io.labels import Known
from pykeen_transa.io.reader import read


def rows_of(source, **options):
    return read(source, **options).true_rows.to_numpy().tolist()


def known_of(source, **options):
    """Return what a model that was fitted on these triples knows."""
    reading = read(source, **options)
    said = {name: getattr(reading, name) for name in ("names", "types", "end_types", "prefixes")}
    return Known(reading.rows["head"].cat.categories, reading.rows["relation"].cat.categories, **said)


def known(entities, relations=("r",), **said):
    return Known(pd.Index(entities, dtype=object), pd.Index(relations, dtype=object), **said)


def advice(error):
    """Return the options that a message names, in their order."""
    return [(name, ast.literal_eval(value)) for name, value in re.findall(r"`(\w+)=(.+?)`", str(error))]


def delimited(delimiter, encoding="utf-8", **options):
    def write(names, rows):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, **options).writerows([names, *rows] if names else rows)
        return text.getvalue().encode(encoding)

    return write


def frame(names, rows):
    return pd.DataFrame(rows, columns=names)


def json_lines(names, rows):
    if names and len(set(names)) == len(names):
        records = [dict(zip(names, row, strict=True)) for row in rows]
    else:
        records = [names, *rows] if names else rows
    return "\n".join(map(json.dumps, records)).encode()


def parquet(names, rows):
    # By way of CSV, so that pandas names repeated columns in its own way.
    text = io.BytesIO(delimited(",")(names, rows))
    table = pd.read_csv(text, header=0 if names else None, dtype=str, keep_default_na=False)
    return table.rename(columns=str).to_parquet()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def zipped(*contents):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._graph", b"\0")
        for number, member in enumerate(contents):
            archive.writestr(f"folder/graph{number}.gz", member)
    return content.getvalue()


WRITERS = {
    "TSV": delimited("\t"),
    "UTF-16": delimited("\t", "utf-16"),
    "CSV": delimited(",", lineterminator="\n"),
    "quoted CSV": delimited(",", "utf-8-sig", quoting=csv.QUOTE_ALL),
    "semicolons": delimited(";"),
    "bars": delimited("|"),
    "spaces": delimited(" "),
    "JSON Lines": json_lines,
    "Parquet": parquet,
    "xlsx": lambda names, rows: workbook(Edges=[names, *rows] if names else rows),
    "DataFrame": frame,
}
PACKERS = {"plain": bytes, "gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress, "zip": zipped}
