"""A CSV sheet of verdicts that grows one verdict at a time. `update` reads it as it does any other."""

import csv
import io
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..files import check_writable, locked, replacing
from ..io.roles import ROLES, plain
from ..io.writing import to_csv, unguarded

type Row = dict[str, str]


@dataclass(frozen=True)
class VerdictSheet:
    """The file is read anew each time, so rows and columns that others have put there stay."""

    path: Path

    def check(self) -> None:
        """Raise now if a verdict could not be written later."""
        if self.path.suffix.lower() != ".csv":
            raise ValueError(f"Verdicts are written as CSV, so {self.path} must end in .csv.")
        check_writable(self.path.parent)
        self.rows()

    def rows(self) -> list[Row]:
        """Return the rows by their columns' names, in the order of the file."""
        try:
            text = self.path.read_bytes().decode("utf-8-sig")
        except FileNotFoundError:
            return []
        except UnicodeDecodeError:
            raise ValueError(f"{self.path} is not UTF-8. Save it as CSV UTF-8, or choose another file.") from None
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        names, *lines = [*filter(any, csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))] or [[]]
        names = ["verdict" if plain(name) == "verdict" else name for name in names]
        is_table = len(set(names)) == len(names) and all(len(line) <= len(names) for line in lines)
        if names and not (is_table and set(ROLES) <= set(names)):
            raise ValueError(
                f"{self.path} is no sheet of verdicts. It needs the columns head, relation and tail, and a name of its "
                "own above every other, with at most one for verdicts. Mend it, or choose another file."
            )
        blank = dict.fromkeys([*names, "verdict"], "")
        return [blank | dict(zip(names, map(unguarded, line), strict=False)) for line in lines]

    def record(self, row: Mapping[str, str], symmetric: Container[str] = ()) -> None:
        """Add a row, or give its verdict to the rows that have its triple. The file is on disk when this returns."""
        with locked(self.path.with_name(f"{self.path.name}.lock")):
            rows = self.rows()
            same = [other for other in rows if fact_of(other, symmetric) == fact_of(row, symmetric)]
            for other in same:
                other["verdict"] = row["verdict"]
            with replacing(self.path) as file:
                file.write(to_csv(pd.DataFrame(rows if same else [*rows, row])))


def fact_of(row: Mapping[str, str], symmetric: Container[str]) -> tuple[str, str, str]:
    """Return a row's triple, with the ends in order if its relation holds both ways."""
    head, relation, tail = (row[role] for role in ROLES)
    return (tail, relation, head) if relation in symmetric and tail < head else (head, relation, tail)
