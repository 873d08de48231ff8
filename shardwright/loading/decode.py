"""A sample's members as arrays."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray
from PIL import Image

Sample = dict[str, Any]


def decode(key: str, content: Mapping[str, bytes], members: Mapping[str, str]) -> Sample:
    """`members` gives the member's name for each role, as info.json does."""
    sample = {"key": key, **json.loads(content[members["json"]])}
    if "extra" in sample:
        sample["extra"] = json.loads(sample["extra"])
    for role, name in members.items():
        if role != "json":
            sample[role] = _DECODERS[role](content[name])
    return sample


def _audio(data: bytes) -> NDArray[np.float32]:
    samples: NDArray[np.float32] = (
        soundfile.read(io.BytesIO(data), dtype="float32")[0] if data else np.zeros(0, np.float32)
    )
    return samples


def _picture(data: bytes) -> NDArray[Any]:
    return np.array(Image.open(io.BytesIO(data), formats=("JPEG", "PNG")))


def _tokens(data: bytes) -> NDArray[np.int32]:
    # np.load parses the header as Python source, which takes longer than decoding a short clip.
    return np.frombuffer(data, "<i4", offset=10 + int.from_bytes(data[8:10], "little")).copy()


_DECODERS: dict[str, Any] = {
    "audio": _audio,
    "ref_audio": _audio,
    "image": _picture,
    "mask": _picture,
    "text": bytes.decode,
    "tokens": _tokens,
    "label": int,
}
