"""A plain list of labels, such as the candidates for a query."""

import csv
import os
import re

from .labels import Known
from .source import as_utf8, read_bytes
from .table import describe, refusing

_HEADER = "(?i)(candidate|entity|entitie|label|name|id|head|tail|subject|object|source|target|relation|node)s?(_id)?"


def read_labels(path: str | os.PathLike[str], known: Known, encoding: str | None = None) -> list[str]:
    """Return a file's labels, one on each line. The `known` labels settle whether quotes and a header are part."""
    with refusing(describe(path)):
        lines = filter(None, map(str.strip, as_utf8(read_bytes(path), encoding).decode().split("\n")))
    labels = [line if line[0] != '"' or known.recognizes(line) else next(csv.reader([line]))[0] for line in lines]
    has_header = bool(labels) and re.fullmatch(_HEADER, labels[0]) is not None and not known.recognizes(labels[0])
    return list(map(known.label, labels[has_header:]))
