"""In a worker process: a row's media, from its source or from its old sample."""

import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager

from shardwright.dataset import tar
from shardwright.dataset.ledger import MEASURES
from shardwright.errors import BadRowError
from shardwright.refresh.building.fetch import Fetcher
from shardwright.refresh.row_task import Work
from shardwright.samples.audio import make_clip
from shardwright.samples.image import make_image
from shardwright.samples.media import Media
from shardwright.samples.recordings import Recording, open_recording
from shardwright.samples.schema import Blueprint


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """SIGALRM ends the process even inside a codec. Fetching stays outside, so an outage is never a row's timeout."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class MediaMaker:
    """Gives members by role, and records what it measures in the row."""

    def __init__(self, blueprint: Blueprint, fetcher: Fetcher) -> None:
        self._blueprint, self._recipe, self._fetcher = blueprint, blueprint.recipe, fetcher
        self._open: tuple[bytes, Recording | BadRowError] | None = None
        self.fetched: set[str] = set()
        """The keys of the rows whose media came from the source."""

    def from_old(self, sample: bytes) -> dict[str, bytes]:
        """The old version may have named its media otherwise, but that is first, and the other names are fixed."""
        members, names = tar.unpack(sample), self._blueprint.members
        media = {self._blueprint.kind: members.pop(next(iter(members)))}
        others = ("ref_audio", "mask", "features")
        return media | {role: members[names[role]] for role in others if names.get(role) in members}

    def from_source(self, work: Work) -> dict[str, bytes]:
        row, kind = work.row, self._blueprint.kind
        for column in MEASURES:
            setattr(row, column, None)
        data = self._fetcher.media(work)
        self.fetched.add(row.key)
        if work.listed_bytes not in (None, -1, len(data)):
            row.media_fingerprint = row.stamp = None  # it changed since the listing, so the next run must look again
        other_url = work.ref_url if kind == "audio" else work.mask_url
        other = self._fetcher.file(other_url) if other_url else None
        with deadline(self._recipe.limits.decode_time):
            media = self._clip(work, data, other) if kind == "audio" else make_image(data, other, self._recipe)
        for column, value in media.measures.items():
            setattr(row, column, value)
        row.media_hash, row.notes = tar.content_hash(media.members[kind]), " ".join(sorted(media.notes)) or None
        return media.members

    def close(self) -> None:
        if self._open and isinstance(self._open[1], Recording):
            self._open[1].close()
        self._open = None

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
            clip = make_clip(data, recording, self._recipe, work.start, work.stop, work.channel, work.overshoot)
        except BadRowError as error:
            if error.rejection.reason == "truncated":  # a decoder that has failed may fail the next cut too
                self.close()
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
