"""The quick way through the commonest clip: FFmpeg's decoder takes a whole 16-bit mono FLAC file as one packet."""

from contextlib import suppress

import av
import numpy as np
from numpy.typing import NDArray

_MOST_SAMPLES = 1 << 25


def plain_flac(data: bytes) -> NDArray[np.int16] | None:
    """All its samples, with every CRC checked. None for any other file, and at any fault: libsndfile judges those."""
    stream_info = int.from_bytes(data[18:26])  # 20 bits of rate, 3 of channels - 1, 5 of depth - 1, 36 of samples
    if not data.startswith(b"fLaC") or stream_info >> 36 & 0xFF != 15:
        return None
    start = _first_frame(data)
    packet = memoryview(data)[start:]
    # A packet is decoded in one go, whatever the header claims. Each frame starts with 0xFF, which bounds the memory.
    if not 0 < np.count_nonzero(np.asarray(packet) == 0xFF) * int.from_bytes(data[10:12]) <= _MOST_SAMPLES:
        return None
    decoder = av.CodecContext.create("flac", "r")
    decoder.thread_count, decoder.extradata, decoder.options = 1, data[8:42], {"err_detect": "crccheck+explode"}
    with suppress(av.FFmpegError):
        frames = decoder.decode(av.Packet(data[start:]))
        pcm = np.frombuffer(b"".join([memoryview(frame.planes[0])[: 2 * frame.samples] for frame in frames]), np.int16)
        if 0 < len(pcm) == stream_info % 2**36 and frames[-1].sample_rate == stream_info >> 44:
            return pcm
    return None


def without_tags(data: bytes) -> bytes:
    """With no metadata block but the first, which describes the stream."""
    return b"fLaC\x80" + data[5:42] + data[_first_frame(data) :]


def _first_frame(data: bytes) -> int:
    start, last = 4, False
    while not last and start < len(data):
        start, last = start + 4 + int.from_bytes(data[start + 1 : start + 4]), data[start] > 127
    return start
