"""Score receipts: what workers have measured, until a version has it. A run that was stopped goes on from them."""

import uuid

import pyarrow as pa

from shardwright.dataset.hints import read_hints, write_hints
from shardwright.dataset.store import SCORE_RECEIPT, Store

SCHEMA = pa.schema(
    [("key", pa.string()), ("records", pa.string()), ("media_hash", pa.string()), ("excerpt", pa.binary())]
)
"""A row has new records, or an excerpt for the report with the hash of what that shows."""


def write_score_receipt(store: Store, rows: pa.Table) -> None:
    write_hints(store.storage, store.url("receipts", f"{uuid.uuid4().hex}.scores"), rows)


def score_receipt_urls(store: Store) -> list[str]:
    files = store.storage.ls(store.url("receipts"))
    return [store.url("receipts", file.name) for file in files if SCORE_RECEIPT.fullmatch(file.name)]


def read_score_receipt(store: Store, url: str) -> pa.Table:
    return read_hints(store.storage, url, SCHEMA)
