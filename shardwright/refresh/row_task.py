"""What passes between the run and its workers."""

from typing import Literal, NamedTuple

from shardwright.dataset.ledger import LedgerRow
from shardwright.dataset.store import Store
from shardwright.samples.schema import Blueprint


class Work(NamedTuple):
    """One row to make a sample of."""

    row: LedgerRow
    action: Literal["fetch", "relabel", "copy"]
    """`copy` takes the whole sample from its old shard, and `relabel` its media."""
    pack: str
    """Rows with the same value are read in one go."""
    url: str
    part: str | None
    content_hash: str | None
    listed_bytes: int | None
    ref_url: str | None
    mask_url: str | None
    start: float | None
    stop: float | None
    channel: int | None
    text: str | None
    text_url: str | None
    is_prompt: bool
    extra: str | None
    overshoot: float | None = None


# Selects those fields after the row, from `listed` as l and from `rows` as r.
WORK_COLUMNS = """l.url, l.part, CASE WHEN l.part NOT NULL THEN l.stamp END AS content_hash, r.listed_bytes,
    l.ref_url, l.mask_url,
    l.start, l.stop, l.channel, l.text, l.text_url, l.is_prompt, l.extra, l.overshoot"""


class Job(NamedTuple):
    """What all units of a run share."""

    blueprint: Blueprint
    store: Store
    condemned: frozenset[str]


class Done(NamedTuple):
    row: LedgerRow
    fetched: bool
