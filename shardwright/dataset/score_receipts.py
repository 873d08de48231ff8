"""Score receipts: what workers have measured, until a version has it. A run that was stopped goes on from them."""

import io
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.dataset.store import SCORE_RECEIPT, Store

SCHEMA = pa.schema(
    [("key", pa.string()), ("records", pa.string()), ("media_hash", pa.string()), ("excerpt", pa.binary())]
)
"""A row has new records, or an excerpt for the report with the hash of what that shows."""


def write_score_receipt(store: Store, rows: pa.Table) -> None:
    file = io.BytesIO()
    pq.write_table(rows, file, write_page_checksum=True)
    store.storage.write(store.url("receipts", f"{uuid.uuid4().hex}.scores"), file.getvalue())


def score_receipt_urls(store: Store) -> list[str]:
    files = store.storage.ls(store.url("receipts"))
    return [store.url("receipts", file.name) for file in files if SCORE_RECEIPT.fullmatch(file.name)]


def read_score_receipt(store: Store, url: str) -> pa.Table:
    """One that cannot be read is as good as none."""
    try:
        file = pq.ParquetFile(io.BytesIO(store.storage.read(url)), page_checksum_verification=True)
        return file.read(use_threads=False).cast(SCHEMA)
    except (OSError, ValueError, pa.ArrowException):
        return SCHEMA.empty_table()
