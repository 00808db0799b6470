"""Python objects as tables. Those of other libraries are told by their attributes, so that none has to be imported."""

import datetime
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .labels import NOTHING, PADDING, Known
from .source import check_size
from .table import NESTED, TEXT, Table, padded


def dataset_parts(triples: Any) -> tuple[Any, Any, Any]:
    """Return a PyKEEN `Dataset`'s training, validation and testing triples. Anything else is all for training."""
    is_dataset = any(kind.__module__ == "pykeen.datasets.base" for kind in type(triples).__mro__)
    return (triples.training, triples.validation, triples.testing) if is_dataset else (triples, None, None)


def factory_table(factory: Any) -> Table:
    """A factory's labels stay exactly as they are. If it has none, its ids serve."""
    ids, cells = factory.mapped_triples.cpu().numpy(), {}
    for position, kind in enumerate(("entity", "relation", "entity")):
        labels = getattr(factory, f"{kind}_id_to_label", {})
        texts = [str(labels.get(number, number)) for number in range(ids[:, position].max(initial=0) + 1)]
        cells[position] = pd.array(texts, TEXT).take(ids[:, position])
    return Table(pd.DataFrame(cells), in_memory=True, is_graph=True)


def as_frame(source: Any) -> pd.DataFrame:
    """Return the edges of a DataFrame, a networkx graph or rows."""
    if isinstance(source, pd.DataFrame):
        return source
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


def as_table(frame: pd.DataFrame, known: Known = NOTHING) -> Table:
    """Turn a frame's cells into text. Columns that only have their positions get no names."""
    columns = {position: _as_texts(frame.iloc[:, position], known) for position in range(frame.shape[1])}
    has_names = list(frame.columns) != list(columns)
    names = [str(name).strip(PADDING) for name in frame.columns] if has_names else []
    return Table(pd.DataFrame(columns, pd.RangeIndex(len(frame))), "row {} (counted from 0)", names)


def _as_texts(column: pd.Series, known: Known) -> pd.api.extensions.ExtensionArray:
    kind = pd.api.types.infer_dtype(column)
    if kind == "string" and known is NOTHING:
        return column.astype(TEXT).fillna("").str.strip(PADDING).array
    if kind not in ("string", "integer", "floating", "categorical"):
        column = column.astype(object).map(as_text, na_action="ignore")  # 1 and True are equal, and a list has no hash.
    codes, distinct = pd.factorize(column)
    values = distinct.tolist()
    # One gap makes pandas turn a column of integer ids into floats. Past 2**53, those are no longer exact.
    if all(isinstance(value, float) and value.is_integer() and abs(value) < 2**53 for value in values):
        values = values if any(known.has(str(value)) for value in values) else list(map(int, values))
    texts = [str(value) if isinstance(value, float) else as_text(value) for value in values]
    texts = [text if text == text.strip(PADDING) or known.has(text) else text.strip(PADDING) for text in texts]
    # A gap has the code -1, and so takes the last text.
    check_size(int(np.array([*map(len, texts), 0])[codes].sum()))
    return pd.array([*texts, ""], TEXT).take(codes)


def as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return NESTED if isinstance(value, list | dict | set | np.ndarray) else "" if value is None else str(value)
