"""A sample's members as arrays."""

import io
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import av
import numpy as np
import soundfile
from numpy.typing import NDArray
from PIL import Image

Sample = dict[str, Any]


def decode(key: str, content: Mapping[str, bytes], members: Mapping[str, str], planar: bool = False) -> Sample:
    """`members` gives the member's name for each role, as info.json does.

    With `planar`, the image is a read-only view of three planes, which is quicker to copy into a [B, 3, H, W] batch.
    """
    sample = {"key": key, **json.loads(content[members["json"]].decode())}
    if "extra" in sample:
        sample["extra"] = json.loads(sample["extra"])
    for role, name in members.items():
        if role == "features":
            sample.update(np.load(io.BytesIO(content[name])))
        elif role != "json":
            sample[role] = (_planes if planar and role == "image" else DECODERS[role])(content[name])
    return sample


def _audio(data: bytes) -> NDArray[np.float32]:
    if not data:
        return np.zeros(0, np.float32)
    samples = _plain_flac(data)
    return np.asarray(soundfile.read(io.BytesIO(data), dtype="float32")[0]) if samples is None else samples


def _plain_flac(data: bytes) -> NDArray[np.float32] | None:
    """16-bit mono FLAC goes to FFmpeg's decoder as one packet, which is faster than libsndfile. None for the rest."""
    stream_info = int.from_bytes(data[18:26])  # 20 bits of rate, 3 of channels - 1, 5 of depth - 1, 36 of samples
    if not data.startswith(b"fLaC") or stream_info >> 36 & 0xFF != 15:
        return None
    start, last = 4, False
    while not last and start < len(data):  # past the metadata blocks
        start, last = start + 4 + int.from_bytes(data[start + 1 : start + 4]), data[start] > 127
    decoder = av.CodecContext.create("flac", "r")
    decoder.thread_count, decoder.extradata = 1, data[8:42]
    with suppress(av.FFmpegError):
        frames = decoder.decode(av.Packet(data[start:]))
        pcm = np.frombuffer(b"".join([memoryview(frame.planes[0])[: 2 * frame.samples] for frame in frames]), np.int16)
        if len(pcm) == stream_info % 2**36:
            return pcm * np.float32(1 / 32768)
    return None


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=("JPEG", "PNG"))


def _picture(data: bytes) -> NDArray[Any]:
    return np.array(_open(data))


def _planes(data: bytes) -> NDArray[np.uint8]:
    image = _open(data)
    planes = np.frombuffer(b"".join([image.tobytes("raw", band) for band in "RGB"]), np.uint8)
    return planes.reshape(3, image.height, image.width).transpose(1, 2, 0)


def _tokens(data: bytes) -> NDArray[np.int32]:
    # np.load parses the header as Python source, which takes longer than decoding a short clip.
    return np.frombuffer(data, "<i4", offset=10 + int.from_bytes(data[8:10], "little")).copy()


DECODERS: dict[str, Callable[[bytes], Any]] = {
    "audio": _audio,
    "ref_audio": _audio,
    "image": _picture,
    "mask": _picture,
    "text": bytes.decode,
    "tokens": _tokens,
    "label": int,
}
