"""In a worker process: a chunk of rows becomes samples, one after another in a scratch file."""

import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from shardwright.dataset import tar
from shardwright.dataset.ledger import LedgerRow
from shardwright.dataset.store import Store
from shardwright.errors import BadRowError
from shardwright.refresh.building.decode import MediaMaker, deadline
from shardwright.refresh.building.fetch import Fetcher
from shardwright.refresh.building.user_filter import OwnFilter
from shardwright.refresh.row_task import Done, Work
from shardwright.samples import thresholds
from shardwright.samples.length import measure
from shardwright.samples.schema import NO_TEXT, Blueprint, extent_of, text_hash

# Drafts wait for the encoder until there are this many batches of them, so that like sizes can go together.
_BATCHES_AHEAD = 4


def build_chunk(blueprint_file: Path, store: Store, works: Sequence[Work], output: Path) -> list[Done]:
    """The rows come back with their offsets in `output`. If the process dies, `marker(output)` names the row."""
    tools, fetcher = _tools(blueprint_file), Fetcher(store, works)
    media = MediaMaker(tools.blueprint, fetcher)
    with closing(fetcher), closing(media), output.open("wb") as samples, marker(output).open("wb") as current:
        _Chunk(tools, fetcher, media, samples, current).build(works)
    return [Done(work.row, work.row.key in media.fetched) for work in works]


def marker(output: Path) -> Path:
    return output.with_suffix(".row")


class _Tools:
    """What a worker loads once."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.encoder = blueprint, None
        self.own_filter = OwnFilter(blueprint.function, blueprint.members) if blueprint.function else None
        if blueprint.encoder:
            from shardwright.encoders.encoding import Encoder  # and with it torch

            self.encoder = Encoder(blueprint)


@lru_cache(1)
def _tools(blueprint_file: Path) -> _Tools:
    """Through a file of this run's own, since a tokenizer is too large to send with every chunk."""
    return _Tools(pickle.loads(blueprint_file.read_bytes()))


class _Draft(NamedTuple):
    position: int
    work: Work
    media: dict[str, bytes]
    text: str
    tokens: list[int]


class _Chunk:
    def __init__(self, tools: _Tools, fetcher: Fetcher, media: MediaMaker, samples: IO[bytes], current: IO[bytes]):
        self._tools, self._blueprint, self._recipe = tools, tools.blueprint, tools.blueprint.recipe
        self._fetcher, self._media, self._samples, self._current = fetcher, media, samples, current
        self._waiting: list[_Draft] = []

    def build(self, works: Sequence[Work]) -> None:
        most = _BATCHES_AHEAD * (self._recipe.encoder.batch_size if self._recipe.encoder else 1)
        for position, work in enumerate(works):
            with self._on(position, work.row):
                self._begin(position, work)
            if len(self._waiting) >= most:
                self._encode()
        self._encode()

    def _mark(self, position: int) -> None:
        os.pwrite(self._current.fileno(), b"%12d" % position, 0)

    @contextmanager
    def _on(self, position: int, row: LedgerRow) -> Iterator[None]:
        self._mark(position)
        try:
            yield
        except MemoryError:
            row.reject("crashed", "its worker ran out of memory")
        except BadRowError as error:
            row.reject(*error.rejection)
            if row.reason == "too_large" and not row.media_hash:
                row.limits_fingerprint = self._blueprint.limit_settings

    def _begin(self, position: int, work: Work) -> None:
        row, blueprint = work.row, self._blueprint
        old = None if work.action == "fetch" else self._fetcher.old_sample(row)
        if old is not None and work.action == "copy":
            self._write(row, old)
            return
        text = self._fetcher.text(work, self._recipe)
        if blueprint.tokenizer and not (text or "").strip() and not self._recipe.text.allow_missing:
            raise BadRowError("no_text", NO_TEXT)
        media = self._media.from_source(work) if old is None else self._media.from_old(old)
        companion = media.get("mask" if work.mask_url else "ref_audio")
        row.companion_hash = tar.content_hash(companion) if companion else ""
        if row.encoder_fingerprint != blueprint.encoder_fingerprint:
            row.encoder_fingerprint = row.num_frames = row.ref_num_frames = None
        with deadline(self._recipe.limits.decode_time):
            draft = _Draft(position, work, media, *blueprint.tokenize(text))
        row.num_tokens, row.unknown_tokens = blueprint.count_tokens(draft.tokens)
        row.text_hash = text_hash(draft.text, row.label)
        if not self._passes_limits(row):
            return
        if blueprint.encoder and row.num_frames is None:
            self._waiting.append(draft)
        else:
            self._finish(draft)

    def _encode(self) -> None:
        drafts, self._waiting = self._waiting, []
        if not drafts or self._tools.encoder is None:
            return
        largest = max(drafts, key=lambda draft: len(draft.media[self._blueprint.kind]))  # the likeliest to end a worker
        self._mark(largest.position)
        with deadline(self._recipe.limits.decode_time * len(drafts)):
            results = self._tools.encoder([draft.media for draft in drafts])
        for draft, result in zip(drafts, results, strict=True):
            with self._on(draft.position, row := draft.work.row):
                if isinstance(result, BadRowError):
                    raise result
                draft.media["features"], row.num_frames, row.ref_num_frames = result
                row.encoder_fingerprint = self._blueprint.encoder_fingerprint
                if self._passes_limits(row):
                    self._finish(draft)

    def _passes_limits(self, row: LedgerRow) -> bool:
        extent = extent_of(row)
        row.length = measure(extent, self._recipe)
        if verdict := thresholds.judge(extent, self._recipe, self._blueprint.limits):
            row.reject(*verdict)
        return verdict is None

    def _finish(self, draft: _Draft) -> None:
        _, work, media, text, tokens = draft
        members = self._blueprint.assemble(work.row, media, text, tokens, work.is_prompt, work.extra)
        if self._tools.own_filter:
            try:
                with deadline(self._recipe.limits.decode_time):
                    self._tools.own_filter.check(work.row, members)
            except BadRowError as error:
                work.row.reject(*error.rejection, rule="filter.function")
                return
        self._write(work.row, tar.pack(work.row.key, members))

    def _write(self, row: LedgerRow, sample: bytes) -> None:
        row.offset, row.size, row.checksum = self._samples.tell(), len(sample), tar.checksum(sample)
        self._samples.write(sample)
