"""Getting the bytes for a chunk of rows, ahead of the decoder that needs them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from itertools import groupby

import webencodings

from shardwright import urls
from shardwright.dataset import tar
from shardwright.dataset.ledger import LedgerRow
from shardwright.dataset.store import Store
from shardwright.errors import BadRowError
from shardwright.recipe import Recipe
from shardwright.refresh.row_task import Work
from shardwright.sources import containers

# Reading through a gap of this size costs less than another request.
_GAP = 256 << 10
_CHANGED = "it changed or vanished while the run was reading; the next run tries again"


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(16)


class Fetcher:
    """Each file is read once. Remote reads all start at once, which the chunk's size keeps within memory."""

    def __init__(self, store: Store, works: Sequence[Work]) -> None:
        self._store, self._storage = store, store.storage
        self._ahead: dict[object, Callable[[], bytes]] = {}
        self._spans: dict[str, tuple[str, int, int]] = {}
        self._streams: dict[str, Iterator[bytes]] = {}
        self._read = lru_cache(4)(self._read_now)
        self._streamed: tuple[object, bytes] = (None, b"")
        for span, rows in _spans([work.row for work in works if work.action != "fetch"]):
            self._spans |= dict.fromkeys((row.key for row in rows), span)
            self._start(store.url("shards", span[0]), containers.byte_range(*span[1:]))
        for work in works:
            if work.action != "copy":
                self._start(work.text_url)
            if work.action == "fetch":
                self._start(work.ref_url)
                self._start(work.mask_url)
                if not containers.is_streamed(work.part):
                    self._start(work.url, work.part)
        streamed = (work for work in works if work.action == "fetch" and containers.is_streamed(work.part))
        self._parts = {
            pack: list(dict.fromkeys(str(w.part) for w in group)) for pack, group in groupby(streamed, lambda w: w.pack)
        }

    def close(self) -> None:
        """At once, because the garbage collector would let many chunks' bytes pile up."""
        self._ahead.clear()
        self._streams.clear()
        self._read.cache_clear()
        self._streamed = (None, b"")

    def file(self, url: str, part: str | None = None) -> bytes:
        try:
            return self._ahead[url, part]() if (url, part) in self._ahead else self._read(url, part)
        except FileNotFoundError:
            raise BadRowError("missing", _CHANGED) from None

    def media(self, work: Work) -> bytes:
        data = self._from_stream(work) if containers.is_streamed(work.part) else self.file(work.url, work.part)
        if work.content_hash is not None and tar.checksum(data) != work.content_hash:
            raise BadRowError("missing", _CHANGED)
        return data

    def text(self, work: Work, recipe: Recipe) -> str | None:
        return work.text if work.text_url is None else decode_text(self.file(work.text_url), work.row.source, recipe)

    def old_sample(self, row: LedgerRow) -> bytes | None:
        """None if its shard is gone or damaged, so that the caller goes back to the source."""
        shard, offset, size = self._spans[row.key]
        try:
            span = self.file(self._store.url("shards", shard), containers.byte_range(offset, size))
        except BadRowError:
            return None
        start = (row.offset or 0) - offset
        sample = span[start : start + (row.size or 0)]
        return sample if tar.checksum(sample) == row.checksum else None

    def _start(self, url: str | None, part: str | None = None) -> None:
        if url is not None and urls.is_url(url) and (url, part) not in self._ahead:
            self._ahead[url, part] = _threads().submit(partial(self._read_now, url, part)).result

    def _read_now(self, url: str, part: str | None) -> bytes:
        return self._storage.read(url) if part is None else containers.read_range(self._storage, url, part)

    def _from_stream(self, work: Work) -> bytes:
        parts = self._parts.get(work.pack, [])
        if self._streamed[0] != (work.url, work.part):
            if work.action != "fetch" or work.part not in parts:  # its old shard was damaged
                return next(containers.read_streamed(self._storage, work.url, [str(work.part)]), b"")
            stream = self._streams.setdefault(work.pack, containers.read_streamed(self._storage, work.url, parts[:]))
            while parts.pop(0) != work.part:  # rows that were rejected for their text
                next(stream, b"")
            self._streamed = (work.url, work.part), next(stream, b"")
        return self._streamed[1]


def decode_text(data: bytes, source: str, recipe: Recipe) -> str:
    """The text file beside a medium."""
    encoding = next(candidate.encoding for candidate in recipe.sources if candidate.name == source)
    try:
        text: str = webencodings.decode(data, encoding, errors="strict")[0]
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # which is how UTF-16 without a byte order mark reads
        raise BadRowError("bad_row", f"its text file is not {encoding}; set the source's encoding")
    return text.replace("\r\n", "\n").strip()


def _spans(rows: list[LedgerRow]) -> Iterator[tuple[tuple[str, int, int], list[LedgerRow]]]:
    """Stretches of old shards, as shard, offset and size, each with the samples in it."""
    group: list[LedgerRow] = []
    end = 0
    for row in [*sorted(rows, key=lambda row: (row.shard, row.offset)), None]:
        if group and (row is None or row.shard != group[0].shard or (row.offset or 0) > end + _GAP):
            yield (str(group[0].shard), group[0].offset or 0, end - (group[0].offset or 0)), group
            group = []
        if row is not None:
            group.append(row)
            end = (row.offset or 0) + (row.size or 0)
