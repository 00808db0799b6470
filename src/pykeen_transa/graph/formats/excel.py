"""Excel workbooks."""

import datetime
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from .extras import import_extra
from .source import Source
from .table import Table, TableBuilder

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet


def read_workbook(source: Source, sheet: str | int | None) -> Table:
    """Read the sheet with this name or position, or else the only one that has a table on it."""
    openpyxl = import_extra("openpyxl", "excel", "an Excel workbook")
    builder = TableBuilder("row {}")
    try:
        with source.unpacked() as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and features that it would not save.
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
                builder.add_rows(_rows(_choose(workbook.worksheets, sheet)))
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise ValueError(f"it is a damaged workbook: {error}") from None
    return builder.finish()


def _choose(sheets: "list[ReadOnlyWorksheet]", wanted: str | int | None) -> "ReadOnlyWorksheet":
    titles = [sheet.title for sheet in sheets]
    if wanted is None:
        filled = [sheet for sheet in sheets if any(len(cells) > 1 for _, cells in _rows(sheet))]
        if len(filled) > 1:
            choices = " or ".join(f"`sheet={sheet.title!r}`" for sheet in filled)
            raise ValueError(f"it has {len(filled)} sheets with tables. Set {choices}")
        return (filled or sheets)[0]
    if wanted in titles:
        return sheets[titles.index(wanted)]
    if isinstance(wanted, int) and 0 <= wanted < len(sheets):
        return sheets[wanted]
    raise ValueError(f"it has no sheet {wanted!r}, but only {titles}")


def _rows(sheet: "ReadOnlyWorksheet") -> Iterator[tuple[int, list[str]]]:
    # Some programs write a wrong size, which would cut rows off.
    sheet.reset_dimensions()
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = list(map(_as_text, values))
        while cells and not cells[-1]:
            cells.pop()
        is_comment = len(cells) == 1 and cells[0].startswith("#")
        if cells and not is_comment:
            yield number, cells


def _as_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
