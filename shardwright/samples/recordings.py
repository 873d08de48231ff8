"""Audio files as float samples: soundfile first, and PyAV for what that cannot open or misreads."""

import io
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

import av
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from shardwright.errors import BadRowError
from shardwright.samples import ogg, truncation
from shardwright.samples.flac import has_sound_header, length_of, plain_flac, rate_of, without_tags
from shardwright.samples.joined import parts_of
from shardwright.samples.media import check_memory, describe_junk

Samples = NDArray[np.float32]
Frames = NDArray[np.float32] | NDArray[np.int16]
"""Shaped [frames, channels]. 16-bit PCM stays as it is, since libsndfile converts it 15 times as slowly as it reads."""
# FFmpeg also has demuxers for playlists, which would open the files and hosts that a "clip" names.
_DEMUXERS = "mp3,aac,mov,matroska,ogg,flac,wav,w64,aiff,au,caf,amr,amrnb,amrwb,asf,nistsphere,wv,ape,ac3"
_VALUES_PER_SECOND = 8 * 48000  # so that channels and rate cannot multiply the limit on seconds
_UNKNOWN_LENGTH = 1 << 40
_LARGEST_ALLOCATION = 2 << 30  # FFmpeg refuses more
_BLOCK = 1 << 16
_CLIP_SAMPLES = 1 << 19  # of a longer file only a cut may be wanted, and the limits come first
Block = tuple[Samples, int]
"""Some frames, and their rate."""


class Recording(ABC):
    rate: int
    frames: int
    channels: int
    stock_codec: str | None = None
    """`flac` or `wav`, if the file is integer PCM that any decoder reads as it is."""
    notes: frozenset[str] = frozenset()

    @abstractmethod
    def read(self, start: int, stop: int) -> Frames: ...

    @abstractmethod
    def close(self) -> None: ...


def open_recording(data: bytes, max_seconds: float) -> Recording:
    if not data:
        raise BadRowError("empty", "the file has 0 bytes")
    try:
        parts = parts_of(data)
        return _open_part(data, max_seconds) if len(parts) == 1 else _Joined(parts, max_seconds)
    except BadRowError as error:
        if error.rejection.reason != "too_large":
            check_memory(2 * len(data))
        raise


def as_floats(samples: Frames) -> Samples:
    return samples * np.float32(1 / 32768) if samples.dtype == np.int16 else np.asarray(samples, np.float32)


def _open_plain_flac(data: bytes) -> Recording | None:
    is_plain = data.startswith(b"fLaC") and 0 < length_of(data) <= _CLIP_SAMPLES and has_sound_header(data)
    pcm = plain_flac(data) if is_plain else None
    return None if pcm is None else _PlainFlac(pcm, rate_of(data))


def _open_part(data: bytes, max_seconds: float) -> Recording:
    truncation.check_container(data, len(data))
    recording = _open_plain_flac(data) or _open_with_soundfile(data)
    if recording is None:
        recording = _Decoded(without_tags(data) if data.startswith(b"fLaC") else data, max_seconds)
    if data.startswith(b"OggS"):
        recording.notes |= ogg.read_link(data).notes
    return recording


def _open_with_soundfile(data: bytes) -> Recording | None:
    if data.startswith((b"ID3", b"\xff")):  # it silently stops early in an MP3 that has no length header
        return None
    try:
        file = soundfile.SoundFile(_Stored(data))
        if file.format == "FLAC":
            file.seek(0)  # damaged tags stop libsndfile only here, and with it the stock readers
    except soundfile.SoundFileError:
        return None
    if 0 < file.frames < _UNKNOWN_LENGTH and file.seekable() and not file.subtype.startswith("MPEG"):
        return _SoundFile(file, data)
    file.close()
    return None


def check_size(frames: int, rate: int, channels: int, max_seconds: float) -> None:
    if frames > max_seconds * rate or frames * channels > max_seconds * _VALUES_PER_SECOND:
        raise BadRowError("too_large", f"it decodes to more than limits.seconds allows ({max_seconds:g} s)")


class _Stored(io.BytesIO):
    """A damaged header can make libsndfile seek anywhere, and an exception in its callback prints a traceback."""

    def seek(self, offset: int, whence: int = 0, /) -> int:
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):
            return -1


class _PlainFlac(Recording):
    stock_codec, channels = "flac", 1

    def __init__(self, pcm: NDArray[np.int16], rate: int) -> None:
        self._pcm, self.rate, self.frames = pcm, rate, len(pcm)

    def read(self, start: int, stop: int) -> Frames:
        return self._pcm[start:stop, None]

    def close(self) -> None:
        """It holds no file."""


class _SoundFile(Recording):
    def __init__(self, file: soundfile.SoundFile, data: bytes) -> None:
        self._file, self.rate, self.frames, self.channels = file, file.samplerate, file.frames, file.channels
        self._data = data
        if file.format not in ("WAV", "WAVEX", "FLAC", "OGG"):
            truncation.check_log(file.extra_info)
        if file.subtype.startswith("PCM") and data[:4] != b"RIFX" and not truncation.has_wrong_size(data):
            self.stock_codec = {"FLAC": "flac", "WAV": "wav", "WAVEX": "wav"}.get(file.format)

    def read(self, start: int, stop: int) -> Frames:
        if (self.stock_codec, self._file.subtype) == ("wav", "PCM_16"):
            offset, size = truncation.data_chunk(self._data) or (0, 0)
            if size == 2 * self.channels * self.frames and offset % 2 == 0:  # the file's bytes are the samples
                return np.frombuffer(self._data, "<i2", size // 2, offset).reshape(-1, self.channels)[start:stop]
        try:
            if (start, stop) == (0, self.frames) and (pcm := plain_flac(self._data)) is not None:
                return pcm[:, None]
            if start != self._file.tell():
                self._file.seek(start)
            dtype = "int16" if self._file.subtype == "PCM_16" else "float32"
            samples: Frames = self._file.read(stop - start, dtype=dtype, always_2d=True)
        except soundfile.SoundFileError:
            check_memory()
            raise BadRowError("truncated", f"the {self._file.format} stream is cut or damaged before its end") from None
        if start + len(samples) < stop:
            check_memory()
        truncation.check_length(start + len(samples), stop, self.rate, slack=0.1 if self._file.format == "OGG" else 0)
        return samples

    def close(self) -> None:
        self._file.close()


class Spooled(Recording):
    """Decoded once, in full; a long recording goes to a scratch file."""

    def __init__(self, blocks: Iterator[Block], max_seconds: float, rate: int = 0, channels: int = 0) -> None:
        """Without a rate and channels it takes the first block's."""
        self._spool: IO[bytes] = tempfile.SpooledTemporaryFile(32 << 20)  # noqa: SIM115
        self.rate, self.channels, self.frames = rate, channels, 0
        try:
            for samples in self._alike(blocks):
                self.frames += len(samples)
                check_size(self.frames, self.rate, self.channels, max_seconds)
                self._spool.write(samples.tobytes())
        except Exception:
            self.close()  # the error outlives this, and would hold the scratch file open
            raise

    def _alike(self, blocks: Iterator[Block]) -> Iterator[Samples]:
        """An MP3 or a chain of Ogg streams may change its rate and its channels partway."""
        resampler, resampled_from = None, 0
        for samples, rate in blocks:
            self.rate, self.channels = self.rate or rate, self.channels or samples.shape[1]
            if samples.shape[1] != self.channels:
                samples = np.repeat(samples.mean(axis=1, keepdims=True), self.channels, axis=1)
            if rate != resampled_from:
                yield from self._flush(resampler)
                resampled_from = rate
                resampler = None if rate == self.rate else soxr.ResampleStream(rate, self.rate, self.channels)
            yield resampler.resample_chunk(np.ascontiguousarray(samples)) if resampler else samples
        yield from self._flush(resampler)

    def _flush(self, resampler: Any) -> Iterator[Samples]:
        if resampler:
            yield resampler.resample_chunk(np.zeros((0, self.channels), np.float32), last=True)

    def read(self, start: int, stop: int) -> Samples:
        self._spool.seek(start * self.channels * 4)
        values = np.frombuffer(self._spool.read((stop - start) * self.channels * 4), np.float32)
        return values.reshape(-1, self.channels)

    def close(self) -> None:
        self._spool.close()


class _Joined(Spooled):
    """At the highest rate and the most channels of any part, so that none loses by it."""

    def __init__(self, parts: list[bytes], max_seconds: float) -> None:
        self.notes = frozenset({"joined"})
        shapes = [(part.rate, part.channels) for part in self._opened(parts, max_seconds)]
        if not shapes:
            raise BadRowError("empty", "the file holds no samples")
        rates, channels = zip(*shapes, strict=True)
        super().__init__(self._blocks(parts, max_seconds), max_seconds, max(rates), max(channels))

    def _opened(self, parts: list[bytes], max_seconds: float) -> Iterator[Recording]:
        for part in parts:
            try:
                recording = _open_part(part, max_seconds)
            except BadRowError as error:
                if error.rejection.reason == "empty":
                    continue
                raise
            with closing(recording):
                self.notes |= recording.notes
                yield recording

    def _blocks(self, parts: list[bytes], max_seconds: float) -> Iterator[Block]:
        for part in self._opened(parts, max_seconds):
            for start in range(0, part.frames, _BLOCK):
                yield as_floats(part.read(start, min(start + _BLOCK, part.frames))), part.rate


class _Decoded(Spooled):
    """By FFmpeg."""

    def __init__(self, data: bytes, max_seconds: float) -> None:
        super().__init__(self._blocks(data, max_seconds), max_seconds)

    def _blocks(self, data: bytes, max_seconds: float) -> Iterator[Block]:
        with open_container(io.BytesIO(data), data) as container:
            stream = container.streams.audio[0]
            self.notes = frozenset(left_out(container))
            declared = truncation.declared_seconds(data, container, stream)
            check_size(int(declared or 0), 1, 1, max_seconds)
            seconds = 0.0
            try:
                for frame in _frames(container, stream):
                    seconds += frame.samples / frame.sample_rate
                    yield floats_of(frame), frame.sample_rate
            except (av.FFmpegError, ValueError) as error:
                _check_allocation(error)
                began = seconds or (declared and data.startswith(b"fLaC"))  # it may be cut within its first frame
                raise BadRowError(
                    "truncated" if began else "unreadable", "the audio stream is cut or damaged"
                ) from None
            if not seconds:
                raise BadRowError("empty", "the file holds no samples")
            if declared:
                truncation.check_length(round(seconds * self.rate), round(declared * self.rate), self.rate, slack=0.2)


@contextmanager
def open_container(file: Any, head: bytes) -> Iterator[Any]:
    """FFmpeg's, with audio that it can decode. `head` is the start of the file."""
    try:
        container = av.open(file, "r", metadata_errors="ignore", container_options={"format_whitelist": _DEMUXERS})
    except (av.FFmpegError, ValueError) as error:
        _check_allocation(error)
        if head[4:8] == b"ftyp":
            raise BadRowError("truncated", "the MP4 file has no index; it is cut or was never finished") from None
        raise BadRowError("unreadable", describe_junk(head, "audio")) from None
    with container:
        if not container.streams.audio:
            raise BadRowError("unreadable", "the file has no audio stream")
        if container.streams.audio[0].codec_context is None:
            raise BadRowError("unreadable", "its audio is in a codec that FFmpeg does not decode")
        yield container


def _check_allocation(error: Exception) -> None:
    """FFmpeg also says that it is out of memory when a damaged header asks for an absurd amount."""
    if isinstance(error, MemoryError):
        check_memory(_LARGEST_ALLOCATION)


def left_out(container: Any) -> Iterator[str]:
    is_cover = av.stream.Disposition.attached_pic
    if any(not stream.disposition & is_cover for stream in container.streams.video):
        yield "video"
    if len(container.streams.audio) > 1:
        yield "first_track"


def _frames(container: Any, stream: Any) -> Iterator[Any]:
    stream.codec_context.thread_count = 1
    if stream.codec_context.name == "flac":
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if not is_harmless(packet):
                raise


def is_harmless(undecodable: Any) -> bool:
    """Tags between or after an MP3's frames come through as packets. So do AMR's pauses."""
    content = bytes(undecodable)
    is_tag = any(tag in content for tag in (b"ID3", b"TAG", b"LYRICS"))
    return is_tag or not any(content) or undecodable.stream.codec_context.name.startswith("amr")


def floats_of(frame: Any) -> Samples:
    """Scaled as soundfile scales them. PyAV gives integers for some codecs, and interleaves others."""
    values = frame.to_ndarray()
    values = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    if values.dtype.kind == "f":
        return np.asarray(values, np.float32)
    scale = np.float32(2 ** (8 * values.dtype.itemsize - 1))
    return np.asarray(values.astype(np.float32) / scale - (values.dtype.kind == "u"), np.float32)
