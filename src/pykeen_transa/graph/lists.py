"""A file that lists labels, such as the candidates for a query."""

import csv
import re
from collections.abc import Collection
from os import PathLike

from .finding.roles import find_roles
from .formats.source import open_source
from .formats.text import Text

_HEADER = re.compile("candidates?|entity|entities|labels?|names?|ids?", re.IGNORECASE)


def read_labels(path: str | PathLike[str], known: Collection[str], encoding: str | None = None) -> list[str]:
    """Return a file's labels, one on each line. The `known` labels settle whether quotes and a header are part."""
    try:
        with open_source(path) as source:
            lines = [line.strip() for line in Text(source, encoding).filled_lines()]
        known = set(known)
        labels = [line if line in known or line[0] != '"' else next(csv.reader([line]))[0] for line in lines]
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {path}: {error}.") from None
    has_header = labels and labels[0] not in known and (_HEADER.fullmatch(labels[0]) or find_roles(labels[:1]).found)
    return labels[1:] if has_header else labels
