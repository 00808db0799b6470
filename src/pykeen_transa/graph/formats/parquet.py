"""Parquet."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .limits import check_size
from .source import Source

#: With the first byte of what follows, since PAR1 is also a gene.
MAGIC = b"PAR1\x15"


def read_parquet(source: Source) -> pd.DataFrame:
    """Return the file's columns, without an unnamed index that pandas stored."""
    try:
        with source.unpacked() as file:
            metadata = pq.read_metadata(file)
            size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
            check_size(size, metadata.num_rows)
            names = metadata.schema.to_arrow_schema().names
            # As dictionaries, a label is held once, however many rows have it.
            parquet = pq.ParquetFile(file, metadata=metadata, read_dictionary=range(metadata.num_columns))
            table = parquet.read([name for name in names if not name.startswith("__index_level_")])
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is a damaged Parquet file: {error}") from None
    return table.to_pandas(ignore_metadata=True, types_mapper=_keeping_integers)


def _keeping_integers(kind: pa.DataType) -> pd.ArrowDtype | None:
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) or pa.types.is_nested(kind) else None
