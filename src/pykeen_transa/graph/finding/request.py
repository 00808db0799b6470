"""What a caller asks of the reader."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..labels import Labels


@dataclass(frozen=True)
class Request:
    """The options that say where the triples are in a table, and what else is known of them."""

    columns: Sequence[str | int] | None
    header: bool | None
    relation_name: str | None
    truth_column: str | int | Literal[False] | None
    #: Whether the truth column may be absent. One set of options serves all files of a graph.
    truth_optional: bool
    #: Whether cells may be empty.
    queries: bool
    #: The labels of a trained model.
    model: Labels | None

    def __post_init__(self) -> None:
        if self.relation_name is not None and not (isinstance(self.relation_name, str) and self.relation_name.strip()):
            raise ValueError(f"`relation_name` must be a label, but got {self.relation_name!r}")
        if self.truth_column is True:
            raise ValueError("`truth_column` must be a column's name or position, or False, but got True")
        columns = self.columns
        if columns is not None and (isinstance(columns, str) or not len(columns) == len(set(columns)) == self.width):
            wanted = "two different ones: head and tail" if self.relation_name else _THREE
            raise ValueError(f"`columns` must be {wanted}")

    @property
    def width(self) -> int:
        """How many columns make a triple."""
        return 2 if self.relation_name else 3

    @property
    def column_names(self) -> list[str]:
        return [column for column in self.columns or () if isinstance(column, str)]

    def is_known(self, label: str) -> bool:
        """Say whether the model has a label in just this spelling."""
        return self.model is not None and self.model.has(label)


_THREE = "three different ones: head, relation and tail. For an edge list, give two and a `relation_name`"
