"""In a worker process: a chunk of rows becomes samples, one after another in a scratch file."""

import os
import pickle
import signal
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

from shardwright.dataset import tar
from shardwright.dataset.ledger import MEASURES, LedgerRow
from shardwright.dataset.store import Store
from shardwright.errors import BadRowError
from shardwright.refresh.fetch import Fetcher
from shardwright.refresh.work import Done, Work
from shardwright.samples import filters
from shardwright.samples.audio import make_clip
from shardwright.samples.blueprint import NO_TEXT, Blueprint, extent_of, text_hash
from shardwright.samples.image import make_image
from shardwright.samples.length import measure
from shardwright.samples.media import Media
from shardwright.samples.recordings import Recording, open_recording


def build_chunk(blueprint_file: Path, store: Store, works: Sequence[Work], output: Path) -> list[Done]:
    """The rows come back with their offsets in `output`. If the process dies, `marker(output)` names the row."""
    maker, done = _Maker(_blueprint(blueprint_file), Fetcher(store, works)), []
    with closing(maker), output.open("wb") as samples, marker(output).open("wb") as current:
        for index, work in enumerate(works):
            os.pwrite(current.fileno(), b"%12d" % index, 0)
            row, maker.fetched = work.row, False
            try:
                sample = maker.sample(work)
                row.offset, row.size, row.checksum = samples.tell(), len(sample), tar.checksum(sample)
                samples.write(sample)
            except BadRowError as error:
                row.reject(*error.rejection)
                if row.reason == "too_large" and row.media_fingerprint:  # the verdict holds only under these limits
                    row.media_fingerprint += maker.blueprint.limit_settings
            done.append(Done(row, maker.fetched))
    return done


def marker(output: Path) -> Path:
    return output.with_suffix(".row")


@lru_cache(1)
def _blueprint(file: Path) -> Blueprint:
    """Through a file of this run's own, since a tokenizer is too large to send with every chunk."""
    blueprint: Blueprint = pickle.loads(file.read_bytes())
    return blueprint


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """SIGALRM ends the process even inside a codec. Fetching stays outside, so an outage is never a row's timeout."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class _Maker:
    def __init__(self, blueprint: Blueprint, fetcher: Fetcher) -> None:
        self.blueprint, self._recipe, self._fetcher = blueprint, blueprint.recipe, fetcher
        self.fetched = False
        self._open: tuple[bytes, Recording | BadRowError] | None = None

    def sample(self, work: Work) -> bytes:
        row, blueprint = work.row, self.blueprint
        old = None if work.action == "fetch" else self._fetcher.old_sample(row)
        if old is not None and work.action == "copy":
            return old
        text = self._fetcher.text(work, self._recipe)
        if blueprint.tokenizer and not (text or "").strip() and not self._recipe.text.allow_missing:
            raise BadRowError("no_text", NO_TEXT)
        media = self._from_source(work) if old is None else self._from_old(old)
        with _deadline(self._recipe.limits.decode_time):
            text, tokens = blueprint.tokenize(text)
            row.num_tokens, row.unknown_tokens = blueprint.count_tokens(tokens)
            row.text_hash, extent = text_hash(text, row.label), extent_of(row)
            row.length = measure(extent, self._recipe)
            if rejection := filters.judge(extent, self._recipe, blueprint.limits):
                raise BadRowError(*rejection)
            return tar.pack(row.key, blueprint.assemble(row, media, text, tokens, work.is_prompt, work.extra))

    def close(self) -> None:
        if self._open and isinstance(self._open[1], Recording):
            self._open[1].close()

    def _from_old(self, sample: bytes) -> dict[str, bytes]:
        """The old version may have named its media otherwise, but that is first, and the other names are fixed."""
        members, names = tar.unpack(sample), self.blueprint.members
        media = {self.blueprint.kind: members.pop(next(iter(members)))}
        return media | {role: members[names[role]] for role in ("ref_audio", "mask") if names.get(role) in members}

    def _from_source(self, work: Work) -> dict[str, bytes]:
        row = work.row
        for column in MEASURES:
            setattr(row, column, None)
        data, self.fetched = self._fetcher.media(work), True
        if work.listed_bytes not in (None, -1, len(data)):
            row.media_fingerprint = row.stamp = None  # it changed since the listing, so the next run must look again
        other_url = work.ref_url if self.blueprint.kind == "audio" else work.mask_url
        other = self._fetcher.file(other_url) if other_url else None
        with _deadline(self._recipe.limits.decode_time):
            media = (
                self._clip(work, data, other)
                if self.blueprint.kind == "audio"
                else make_image(data, other, self._recipe)
            )
        _record(row, media, self.blueprint.kind)
        return media.members

    def _clip(self, work: Work, data: bytes, reference: bytes | None) -> Media:
        limit = self._recipe.limits.seconds
        if self._open is None or self._open[0] is not data:  # cuts of one recording share its decoding
            self.close()
            try:
                self._open = data, open_recording(data, limit)
            except BadRowError as error:
                self._open = data, error
        if isinstance(recording := self._open[1], BadRowError):
            raise BadRowError(*recording.rejection)
        try:
            clip = make_clip(data, recording, self._recipe, work.start, work.stop, work.channel)
        except BadRowError as error:
            if error.rejection.reason == "truncated":  # a decoder that has failed may fail the next cut too
                self.close()
                self._open = None
            raise
        if reference is not None:
            try:
                with closing(open_recording(reference, limit)) as recording:
                    made = make_clip(reference, recording, self._recipe)
            except BadRowError as error:
                raise BadRowError(error.rejection.reason, f"its reference clip: {error.rejection.detail}") from None
            clip.members["ref_audio"], clip.measures["ref_num_samples"] = (
                made.members["audio"],
                made.measures["num_samples"],
            )
        return clip


def _record(row: LedgerRow, media: Media, kind: str) -> None:
    for column, value in media.measures.items():
        setattr(row, column, value)
    row.media_hash, row.notes = tar.content_hash(media.members[kind]), " ".join(sorted(media.notes)) or None
