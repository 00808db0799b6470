"""The options that say how triples are laid out. The command line imports this, so it needs no library."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

#: A file, "-" for standard input, a DataFrame, rows of labels, a `TriplesFactory`, a PyKEEN `Dataset`, a networkx
#: graph, or a list of files, DataFrames, factories and graphs.
type Triples = Any


class Layout(TypedDict, total=False):
    """The reading options. None always means: find it out."""

    columns: Sequence[str | int] | None
    header: bool | None
    delimiter: str | None
    encoding: str | None
    relation_name: str | None
    truth_column: str | int | Literal[False] | None
    sheet: str | int | None
    types: Sequence[str] | bool | None
    where: str | None


def check_layout(layout: Layout) -> None:
    """Refuse a misspelt keyword, which `**layout` would swallow, and values that fit no file."""
    for name in layout.keys() - Layout.__annotations__.keys():
        raise TypeError(f"Unexpected keyword argument {name!r}. The reading options are {[*Layout.__annotations__]}.")
    relation, columns, types = layout.get("relation_name"), layout.get("columns"), layout.get("types")
    if relation is not None and not (isinstance(relation, str) and relation.strip()):
        raise ValueError(f"`relation_name` must be a label, but got {relation!r}.")
    if layout.get("truth_column") is True:
        raise ValueError("`truth_column` must be a column's name or position, or False, but got True.")
    if (delimiter := layout.get("delimiter")) is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"`delimiter` must be one ASCII character, and no quote or line break, but got {delimiter!r}.")
    if columns is not None and (isinstance(columns, str) or len(columns) != (2 if relation else 3)):
        raise ValueError("`columns` must be three: head, relation and tail. With a `relation_name`, they are two.")
    if not isinstance(types, bool | None) and (isinstance(types, str) or len(types) != 2 or not all(types)):
        raise ValueError(f"`types` must be the head's type and the tail's, True or False, but got {types!r}.")
