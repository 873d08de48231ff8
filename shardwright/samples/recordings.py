"""Audio files as float samples: soundfile first, and PyAV for what that cannot open or misreads."""

import io
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import IO, Any

import av
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from shardwright.errors import BadRowError
from shardwright.samples import truncation
from shardwright.samples.flac import plain_flac
from shardwright.samples.media import describe_junk

Samples = NDArray[np.float32]
Frames = NDArray[np.float32] | NDArray[np.int16]
"""Shaped [frames, channels]. 16-bit PCM stays as it is, since libsndfile converts it 15 times as slowly as it reads."""
# FFmpeg also has demuxers for playlists, which would open the files and hosts that a "clip" names.
_DEMUXERS = "mp3,aac,mov,matroska,ogg,flac,wav,w64,aiff,au,caf,amr,amrnb,amrwb,asf,nistsphere,wv,ape,ac3"
_VALUES_PER_SECOND = 8 * 48000  # so that channels and rate cannot multiply the limit on seconds
_UNKNOWN_LENGTH = 1 << 40


class Recording(ABC):
    rate: int
    frames: int
    channels: int
    stock_codec: str | None = None
    """`flac` or `wav`, if the file is integer PCM that any decoder reads as it is."""

    @abstractmethod
    def read(self, start: int, stop: int) -> Frames: ...

    @abstractmethod
    def close(self) -> None: ...


def open_recording(data: bytes, max_seconds: float) -> Recording:
    if not data:
        raise BadRowError("empty", "the file has 0 bytes")
    truncation.check_container(data)
    # soundfile silently stops early in an MP3 that has no length header.
    if not data.startswith((b"ID3", b"\xff")):
        try:
            file = soundfile.SoundFile(_Stored(data))
        except soundfile.SoundFileError:
            pass
        else:
            if 0 < file.frames < _UNKNOWN_LENGTH and file.seekable() and not file.subtype.startswith("MPEG"):
                return _SoundFile(file, data)
            file.close()
    return _Decoded(data, max_seconds)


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
                self._file.seek(0)  # damaged tags stop libsndfile only here, and with it the stock readers
                return pcm[:, None]
            if start != self._file.tell():
                self._file.seek(start)
            dtype = "int16" if self._file.subtype == "PCM_16" else "float32"
            samples: Frames = self._file.read(stop - start, dtype=dtype, always_2d=True)
        except soundfile.SoundFileError:
            raise BadRowError("truncated", f"the {self._file.format} stream is cut or damaged before its end") from None
        truncation.check_length(start + len(samples), stop, self.rate, slack=0.1 if self._file.format == "OGG" else 0)
        return samples

    def close(self) -> None:
        self._file.close()


class _Decoded(Recording):
    """Decoded once, in full; a long recording goes to a scratch file."""

    def __init__(self, data: bytes, max_seconds: float) -> None:
        self._spool: IO[bytes] = tempfile.SpooledTemporaryFile(32 << 20)  # noqa: SIM115
        self.rate = self.frames = self.channels = 0
        try:
            self._decode(data, max_seconds)
        except BadRowError:
            self.close()  # the error outlives this, and would hold the scratch file open
            raise

    def _decode(self, data: bytes, max_seconds: float) -> None:
        try:
            container = av.open(
                io.BytesIO(data), "r", metadata_errors="ignore", container_options={"format_whitelist": _DEMUXERS}
            )
        except (av.FFmpegError, ValueError):
            if data[4:8] == b"ftyp":
                raise BadRowError("truncated", "the MP4 file has no index; it is cut or was never finished") from None
            raise BadRowError("unreadable", describe_junk(data, "audio")) from None
        with container:
            if not container.streams.audio:
                raise BadRowError("unreadable", "the file has no audio stream")
            stream = container.streams.audio[0]
            if stream.codec_context is None:
                raise BadRowError("unreadable", "its audio is in a codec that FFmpeg does not decode")
            declared = truncation.declared_seconds(data, container, stream)
            check_size(int(declared or 0), 1, 1, max_seconds)
            try:
                for samples in self._blocks(container, stream):
                    self.frames += len(samples)
                    check_size(self.frames, self.rate, self.channels, max_seconds)
                    self._spool.write(samples.tobytes())
            except (av.FFmpegError, ValueError):
                raise BadRowError(
                    "truncated" if self.frames else "unreadable", "the audio stream is cut or damaged"
                ) from None
            if not self.frames:
                raise BadRowError("empty", "the file holds no samples")
            if declared:
                truncation.check_length(self.frames, round(declared * self.rate), self.rate, slack=0.2)

    def _blocks(self, container: Any, stream: Any) -> Iterator[Samples]:
        """At the first frame's rate and channels, since an MP3 may change both partway."""
        resampler, resampled_from = None, 0
        for frame in _frames(container, stream):
            samples = _floats(frame)
            self.rate, self.channels = self.rate or frame.sample_rate, self.channels or samples.shape[1]
            if samples.shape[1] != self.channels:
                samples = np.repeat(samples.mean(axis=1, keepdims=True), self.channels, axis=1)
            if frame.sample_rate != resampled_from:
                yield from self._flush(resampler)
                resampled_from = frame.sample_rate
                resampler = (
                    None
                    if resampled_from == self.rate
                    else soxr.ResampleStream(resampled_from, self.rate, self.channels)
                )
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


def _frames(container: Any, stream: Any) -> Iterator[Any]:
    stream.codec_context.thread_count = 1
    if stream.codec_context.name == "flac":
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            # Tags between or after an MP3's frames come through as packets. So do AMR's pauses.
            if stream.codec_context.name.startswith("amr"):
                continue
            if not any(tag in bytes(packet) for tag in (b"ID3", b"TAG", b"LYRICS")) and any(bytes(packet)):
                raise


def _floats(frame: Any) -> Samples:
    """Scaled as soundfile scales them. PyAV gives integers for some codecs, and interleaves others."""
    values = frame.to_ndarray()
    values = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    if values.dtype.kind == "f":
        return np.asarray(values, np.float32)
    scale = np.float32(2 ** (8 * values.dtype.itemsize - 1))
    return np.asarray(values.astype(np.float32) / scale - (values.dtype.kind == "u"), np.float32)
