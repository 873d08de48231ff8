"""Small tables that save work and are never needed, so one that cannot be read is as good as none."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.storage import Storage


def write_hints(storage: Storage, url: str, rows: pa.Table) -> None:
    file = io.BytesIO()
    pq.write_table(rows, file, write_page_checksum=True)
    storage.write(url, file.getvalue())


def read_hints(storage: Storage, url: str, schema: pa.Schema) -> pa.Table:
    try:
        file = pq.ParquetFile(io.BytesIO(storage.read(url)), page_checksum_verification=True)
        return file.read(use_threads=False).cast(schema)
    except (OSError, ValueError, pa.ArrowException):
        return schema.empty_table()
