"""In a worker process: each row of a chunk goes through the stages, and its sample into a scratch file.

    fetch -> decode -> tokenize -> encode, in batches -> filter -> write

A stage returns the bytes that it passes on. It rejects a row by raising BadRowError, or in the row itself.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING

import pyarrow as pa

from shardwright.dataset import tar
from shardwright.dataset.store import Store
from shardwright.errors import BadRowError
from shardwright.refresh.building.decode import Decoder, deadline, media_of
from shardwright.refresh.building.fetch import Fetcher, SourceMedia
from shardwright.refresh.building.marker import Marker
from shardwright.refresh.building.user_filter import UserFilter
from shardwright.refresh.engines.workers import shared
from shardwright.refresh.row_task import ChunkResult, RowResult, RowTask, results_table, tasks_in
from shardwright.refresh.tally import Tally
from shardwright.samples.length import extent_of, measure
from shardwright.samples.maker import NO_TEXT, Text, assemble, tokenize
from shardwright.samples.schema import SampleSchema

if TYPE_CHECKING:
    from shardwright.encoders.encoding import Encoder

# Rows wait for the encoder until there are this many batches of them, so that like sizes can go together.
_BATCHES_AHEAD = 4
_ROWS_TOGETHER, _BYTES_TOGETHER = 16, 4 << 20


def make_samples(schema_file: Path, store: Store, chunk: pa.Table, output: Path, discard: bool = False) -> ChunkResult:
    schema, tasks = shared(schema_file), tasks_in(chunk)
    encoder, user_filter = _load_code(schema_file)
    with (
        closing(Marker(output)) as marker,
        closing(Fetcher(store, tasks)) as fetcher,
        closing(Decoder(schema)) as decoder,
        open(os.devnull if discard else output, "wb") as samples,
    ):
        stages = _Stages(schema, fetcher, decoder, encoder, user_filter, samples, marker)
        results = stages.run(tasks)
    return ChunkResult(results_table(results), output, stages.tally)


@lru_cache(1)
def _load_code(schema_file: Path) -> tuple["Encoder | None", UserFilter | None]:
    schema: SampleSchema = shared(schema_file)
    user_filter = UserFilter(schema.function, schema.members) if schema.function else None
    if not schema.encoder:
        return None, user_filter
    from shardwright.encoders.encoding import Encoder  # and with it torch

    return Encoder(schema), user_filter


@dataclass(slots=True)
class _InHand:
    """A row on its way. Each stage fills in what the next ones need."""

    position: int
    task: RowTask
    result: RowResult
    old_sample: bytes | None = None
    source: SourceMedia | None = None
    given_text: str | None = None
    media: dict[str, bytes] = field(default_factory=dict)
    text: Text = Text("", [])  # noqa: RUF009
    members: dict[str, bytes] | None = None


@dataclass
class _Stages:
    schema: SampleSchema
    fetcher: Fetcher
    decoder: Decoder
    encoder: "Encoder | None"
    user_filter: UserFilter | None
    samples: IO[bytes]
    marker: Marker
    tally: Tally = field(default_factory=Tally)

    def run(self, tasks: Sequence[RowTask]) -> list[RowResult]:
        results = [RowResult(task.row) for task in tasks]
        waiting: list[_InHand] = []
        for decoded in self._decoded(map(_InHand, range(len(tasks)), tasks, results)):
            ready: list[_InHand] = []
            for item in self._through(decoded, self.tokenize):
                (waiting if self._needs_encoding(item) else ready).append(item)
            self._through(ready, self.filter, self.write)
            if (settings := self.schema.recipe.encoder) and len(waiting) >= _BATCHES_AHEAD * settings.batch_size:
                self._finish(waiting)
                waiting = []
        self._finish(waiting)
        self.tally.fetched = sum(result.fetched for result in results)
        return results

    def fetch(self, item: _InHand) -> int:
        task = item.task
        if task.action != "fetch":
            item.old_sample = self.fetcher.old_sample(task)
        if item.old_sample is not None and task.action == "copy":
            return len(item.old_sample)
        item.given_text = self.fetcher.text(task, self.schema.recipe)
        if self.schema.needs_text and not (item.given_text or "").strip():
            raise BadRowError("no_text", NO_TEXT)
        if item.old_sample is not None:
            return len(item.old_sample)
        task.row.forget_measures()
        item.source = self.fetcher.media(task, self.schema.kind)
        item.result.fetched = True
        return len(item.source.medium) + len(item.source.companion or b"")

    def decode(self, item: _InHand) -> int:
        row = item.task.row
        if item.source is not None:
            item.media, item.source = self.decoder.decode(item.task, item.source), None
        elif item.old_sample is not None:
            item.media, item.old_sample = media_of(item.old_sample, self.schema), None
        companion = item.media.get("mask") if item.task.mask_url else None
        companion = companion or item.media.get("ref_audio")
        row.companion_hash = tar.content_hash(companion) if companion else ""
        if row.encoder_fingerprint != self.schema.fingerprints.encode:
            row.encoder_fingerprint = row.num_frames = row.ref_num_frames = None
        return sum(map(len, item.media.values()))

    def tokenize(self, item: _InHand) -> int:
        row = item.task.row
        with deadline(self.schema.recipe.limits.decode_time):
            item.text = tokenize(self.schema, item.given_text)
        row.num_tokens, row.unknown_tokens = item.text.num_tokens, item.text.unknown_tokens
        row.text_hash = item.text.hash_with(row.label)
        row.text = item.text.text if item.task.text_url else None
        return 4 * len(item.text.tokens)

    def encode(self, items: Sequence[_InHand], encoder: "Encoder") -> None:
        count, started = self.tally.stages["encode"], time.perf_counter()
        largest = max(items, key=lambda item: len(item.media[self.schema.kind]))  # the likeliest to end a worker
        self.marker.mark(largest.position)
        with deadline(self.schema.recipe.limits.decode_time * len(items)):
            outputs = encoder([item.media for item in items])
        for item, output in zip(items, outputs, strict=True):
            row = item.task.row
            if isinstance(output, BadRowError):
                row.length = None
                row.reject(*output.rejection)
                continue
            item.media["features"], row.num_frames, row.ref_num_frames = output
            row.encoder_fingerprint = self.schema.fingerprints.encode
            count.rows_out += 1
            count.bytes += len(output.npz)
        count.rows_in += len(items)
        count.seconds += time.perf_counter() - started

    def filter(self, item: _InHand) -> int:
        task, row = item.task, item.task.row
        extent = extent_of(row)
        row.length = measure(extent, self.schema.recipe)
        verdict = self.schema.thresholds.judge(extent)
        if verdict is None:
            item.members = assemble(self.schema, row, item.media, item.text, task.is_prompt, task.extra)
            if self.user_filter:
                with deadline(self.schema.recipe.limits.decode_time):
                    verdict = self.user_filter.judge(row, item.members)
            if verdict is None:
                return sum(map(len, item.members.values()))
        row.reject(*verdict)
        return 0

    def write(self, item: _InHand) -> int:
        row = item.task.row
        sample = item.old_sample or tar.pack(row.key, item.members or {})
        item.result.scratch_offset, row.size, row.checksum = self.samples.tell(), len(sample), tar.checksum(sample)
        return self.samples.write(sample)

    def _needs_encoding(self, item: _InHand) -> bool:
        """Not if a threshold rejects it anyway."""
        row = item.task.row
        return self.encoder is not None and row.num_frames is None and not self.schema.thresholds.judge(extent_of(row))

    def _decoded(self, items: Iterable[_InHand]) -> Iterator[list[_InHand]]:
        """A few rows at a time: a codec empties the CPU's caches, and the light stages run far faster back to back."""
        decoded, size = list[_InHand](), 0
        for item in items:
            if not self._through([item], self.fetch):
                continue
            if item.old_sample is not None and item.task.action == "copy":
                self._through([item], self.write)
            elif self._through([item], self.decode):
                decoded.append(item)
                size += sum(map(len, item.media.values())) + len(item.given_text or "")
            if len(decoded) >= _ROWS_TOGETHER or size >= _BYTES_TOGETHER:
                yield decoded
                decoded, size = [], 0
        yield decoded

    def _finish(self, waiting: Sequence[_InHand]) -> None:
        if waiting and self.encoder:
            self.encode(waiting, self.encoder)
        self._through([item for item in waiting if item.task.row.status == "kept"], self.filter, self.write)

    def _through(self, items: list[_InHand], *stages: Callable[[_InHand], int]) -> list[_InHand]:
        """The rows that passed them all. This is where they are counted, and where their rejections are recorded."""
        for stage in stages:
            count, started = self.tally.stages[stage.__name__], time.perf_counter()
            for item in items:
                row = item.task.row
                self.marker.mark(item.position)
                try:
                    count.bytes += stage(item)
                except MemoryError:
                    row.reject("crashed", "its worker ran out of memory")
                except BadRowError as error:
                    row.reject(*error.rejection)
                    if row.reason == "too_large" and not row.media_hash:
                        row.limits_fingerprint = self.schema.fingerprints.limits
            count.rows_in += len(items)
            items = [item for item in items if item.task.row.status == "kept"]
            count.rows_out += len(items)
            count.seconds += time.perf_counter() - started
        return items
