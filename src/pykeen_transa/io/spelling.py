"""Numbers the labels, and decides which spellings stand for one label."""

import logging
import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .labels import NOTHING, Known, canonical, shape
from .table import TEXT, Request, Table

logger = logging.getLogger(__name__)

MAX_LABEL = 131_072
#: What a spreadsheet writes where a formula has failed, and what it makes of labels such as 007, 1e3 and SEPT2.
_ERRORS = ("#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!")
_MANGLED = r"[\d.,/:E+-]+|\d+[-. ]+\w{3}|\w{3}[- ]\d\d"


def undo_spreadsheet(table: Table, position: int, known: Known) -> None:
    """Blank the cells of failed formulas, and take off the apostrophe that our own CSV puts before a formula's sign."""
    column, is_ours = (
        table[position],
        {"head", "tail"} <= set(table.names) and (table.delimiter or known is not NOTHING),
    )
    odd = [cell for cell in column[column.str.startswith(("#", "'"))].unique() if not known.has(cell)]
    changes = {cell: cell[1:] for cell in odd if is_ours and re.match(r"'+[=+\-@]", cell)}
    if changes := changes | {cell: "" for cell in odd if cell in _ERRORS}:
        table.cells[position] = column.map(changes).astype(TEXT).fillna(column)


def as_categories(cells: pd.Series, role: str, request: Request, is_review: bool) -> pd.Categorical:
    """The categories are the labels, sorted here since Arrow does it far sooner than Python."""
    codes, distinct = pd.factorize(cells.astype(TEXT))
    labels = pa.array(distinct.array, pa.large_string())
    if (pc.max(pc.utf8_length(labels)).as_py() or 0) > MAX_LABEL:
        raise ValueError(f"it has a label longer than the limit of {MAX_LABEL:,} characters")
    # An accent's spelling changes only if the same label also comes in another one.
    accented = labels.filter(pc.invert(pc.string_is_ascii(labels))).to_pylist()
    spellings = Counter(map(canonical, accented))
    changes = {label: canonical(label) for label in accented if spellings[canonical(label)] > 1}
    if (known := request.known) is not NOTHING:
        own = known.relations if role == "relation" else known.entities
        new = distinct[own.get_indexer(distinct.astype(object)) < 0].tolist()
        changes = {label: known.label(changes.get(label, label)) for label in new}
        changes = _in_update(changes, role, known, is_review) if request.update and changes else changes
    if changes:
        merged, distinct = pd.factorize(
            pd.Series([changes.get(label, label) for label in distinct.tolist()], dtype=TEXT)
        )
        codes, labels = merged[codes], pa.array(distinct.array, pa.large_string())
    order = pc.sort_indices(labels).to_numpy()
    kind = pd.CategoricalDtype(pd.Index(labels.take(order).to_numpy(zero_copy_only=False), dtype=object))
    return pd.Categorical.from_codes(np.argsort(order).astype(np.int32)[codes], dtype=kind, validate=False)


def _in_update(cells: dict[str, str], role: str, known: Known, is_review: bool) -> dict[str, str]:
    """A cell is the model's entity of that name, unless it differs from one of the model's ids only in its digits."""
    ids = (known.relations if role == "relation" else known.entities).tolist()
    shapes, labels, by_name = set(map(shape, ids)), {}, []
    unpadded = {label.lstrip("0"): [label] for label in ids if label.isdecimal()} if is_review else {}
    for cell, text in cells.items():
        meanings = known.meanings(text, role)
        if meanings and canonical(meanings[0]) != canonical(text):
            meanings = [] if shape(text) in shapes else meanings
            by_name += [f"{text!r} for {meanings[0]!r}"] if meanings else []
        if len(meanings) > 1:
            raise ValueError(f"{text!r} is the name of {len(meanings)} ids: {meanings[:20]}. Give one of them")
        # A sheet of our own answers has no new ids, so one that looks like a number or a date was changed.
        if is_review and not (meanings := meanings or unpadded.get(text, [])) and re.fullmatch(_MANGLED, text):
            raise ValueError(f"a spreadsheet seems to have changed a label into {text!r}. Mend it, or review as xlsx")
        labels[cell] = meanings[0] if meanings else text
    if by_name:
        logger.warning("Took %d label(s) as names that the model has, such as %s.", len(by_name), by_name[0])
    return labels
