"""What each tool wrote, as samples of one form. None of shardwright's code reads them."""

import gzip
import io
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet
import soundfile
from numpy.typing import NDArray
from PIL import Image

from benchmarks.peers.job import RATE

Members = dict[str, bytes]


class Sample(NamedTuple):
    """None stands for what this tool does not write."""

    id: str
    size: tuple[int, ...]
    """Frames, or width and height."""
    text: str | None = None
    content: Callable[[], NDArray[Any]] | None = None
    tokens: Callable[[], NDArray[Any]] | None = None


class MismatchError(Exception):
    pass


def shards_of(dataset: Path) -> list[Path]:
    info = json.loads((dataset / "versions" / "latest" / "info.json").read_text())
    return [dataset / "shards" / shard["name"] for shard in info["shards"]]


def of_shardwright(output: Path) -> Iterator[Sample]:
    return map(_sample, _tar_samples(shards_of(output)))


def of_tars(output: Path) -> Iterator[Sample]:
    return map(_sample, _tar_samples(output.glob("*.tar")))


def of_parquet(output: Path) -> Iterator[Sample]:
    for path in output.glob("*.parquet"):
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(256):
            yield from map(_sample, batch.to_pylist())


def of_shar(output: Path) -> Iterator[Sample]:
    texts = {}
    for path in output.glob("cuts.*.jsonl.gz"):
        with gzip.open(path) as lines:
            texts |= {cut["id"]: cut["supervisions"][0]["text"] for cut in map(json.loads, lines)}
    return (sample._replace(text=texts.get(sample.id, "")) for sample in of_tars(output))


def of_floor(output: Path) -> Iterator[Sample]:
    return (Sample(name, tuple(size)) for name, size in json.loads((output / "sizes.json").read_text()))


def of_epoch(output: Path) -> Iterator[Sample]:
    first = dict(np.load(output / "first.npz"))
    for at, (text, size, count) in enumerate(json.loads((output / "seen.json").read_text())):
        sample = Sample(f"s{int(text.rpartition(' ')[2]):07d}", tuple(size), text)
        if count != len(text.encode()):
            raise MismatchError(f"{sample.id} came with {count} tokens")
        if at < len(first["media"]):
            sample = sample._replace(
                content=partial(_unpadded, first["media"][at], size),
                tokens=partial(_unpadded, first["tokens"][at], [count]),
            )
        yield sample


def _unpadded(padded: NDArray[Any], size: list[int]) -> NDArray[Any]:
    inside = padded[:, : size[1], : size[0]].transpose(1, 2, 0) if padded.ndim == 3 else padded[: size[0]]
    if np.count_nonzero(inside) != np.count_nonzero(padded):
        raise MismatchError("a batch is padded with something other than zeros")
    return inside


def _sample(members: Members) -> Sample:
    name, text = json.loads(members["json"])["id"], members.get("txt", b"").decode()
    tokens = partial(np.load, io.BytesIO(members["npy"])) if "npy" in members else None
    if "flac" not in members:
        picture = Image.open(io.BytesIO(members.get("jpg") or members["png"]))
        return Sample(name, picture.size, text, partial(np.asarray, picture), tokens)
    # STREAMINFO's 20 bits of rate, 3 of channels, 5 of depth and 36 of frames. libsndfile is slow on a million files.
    header = int.from_bytes(members["flac"][18:26], "big")
    if (header >> 44, header >> 41 & 7, header >> 36 & 31) != (RATE, 0, 15):
        raise MismatchError(f"{name} is not 16-bit mono at {RATE} Hz")
    return Sample(name, (header % 2**36,), text, lambda: soundfile.read(io.BytesIO(members["flac"]))[0], tokens)


def _tar_samples(paths: Iterable[Path]) -> Iterator[Members]:
    for path in paths:
        for _, members in groupby(_tar_members(path), lambda member: member[0]):
            yield {suffix: data for _, suffix, data in members}


def _tar_members(path: Path) -> Iterator[tuple[str, str, bytes]]:
    """tarfile would take minutes over four million members."""
    with path.open("rb") as file:
        while (header := file.read(512)).strip(b"\0"):
            size = int(header[124:135], 8)
            data = file.read(size)
            file.seek(-size % 512, io.SEEK_CUR)
            if header[156:157] == b"0":
                key, _, suffix = header[:100].rstrip(b"\0").decode().partition(".")
                yield key, suffix, data
