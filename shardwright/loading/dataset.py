"""Random access to one split of one version."""

import copy
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardwright import urls
from shardwright.dataset import ledger, tar
from shardwright.dataset.store import Extent, Store, Version
from shardwright.errors import UsageError
from shardwright.loading.cache import Cache
from shardwright.loading.decode import Sample, decode
from shardwright.recipe.models import split_name
from shardwright.storage import Storage

if TYPE_CHECKING:
    import datasets

_PLACE = np.dtype(
    [("offset", "i8"), ("size", "i8"), ("checksum", "u8"), ("length", "i8"), ("shard", "i4"), ("row", "i4")]
)
_SPAN = 16 << 20
_THREADS = 8


def open_dataset(
    url: str | os.PathLike[str],
    split: str = "train",
    version: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    *,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_size: int | str = "50GB",
) -> "Dataset":
    """Open a version, by default the current one. It stays that version while refreshes go on.

    `storage_options` are fsspec's. With `cache_dir`, up to `cache_size` of samples are kept on the local disk.
    """
    store = Store(Storage.of(storage_options), os.fspath(url))
    cache = None if cache_dir is None else Cache(cache_dir, cache_size)
    return Dataset(store.version(version), split_name(split), cache)


class Dataset:
    """Samples by index, in the order of the split's wids index. It can be forked and pickled."""

    def __init__(self, version: Version, split: str, cache: Cache | None = None) -> None:
        if split not in version.info.splits:
            splits = ", ".join(version.info.splits)
            raise UsageError(f'{version.store.destination} has no split "{split}". It has {splits}.')
        self._version, self._cache = version, cache
        self.info, self.split, self.version = version.info, split, version.info.version
        self._shards = [shard.name for shard in self.info.shards_of(split)]
        self.places = _places(version, split)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Sample:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no sample {index} among {len(self)}.")
        return self.decode(self.read([operator.index(index) % len(self)])[0])

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """A stock DataLoader asks for a whole batch, so that its requests to object storage can overlap."""
        if not self.is_remote or len(indices) < 2:
            return [self[index] for index in indices]
        with ThreadPoolExecutor(2 * _THREADS) as threads:
            return list(threads.map(self.__getitem__, indices))

    def __iter__(self) -> Iterator[Sample]:
        return (self.decode(sample) for sample in self.stream(range(len(self))))

    def __repr__(self) -> str:
        where = self._version.store.destination
        return f"<Dataset {where}, version {self.version}, {self.split}: {len(self):,} samples>"

    @property
    def lengths(self) -> NDArray[np.int64]:
        """Of each sample, under the recipe's length model."""
        return self.places["length"]

    @property
    def classes(self) -> list[str]:
        """Names by id."""
        return self.info.classes

    @property
    def is_remote(self) -> bool:
        return urls.is_url(self._version.store.destination)

    def column(self, name: str) -> NDArray[Any]:
        """A column of the ledger, such as id, num_tokens or speaker, by index. No sample is read."""
        if name not in ledger.COLUMNS:
            raise UsageError(f'The ledger has no column "{name}". It has {", ".join(ledger.COLUMNS)}.')
        values: NDArray[Any] = self._version.ledger([name], status="kept", split=self.split)[name].to_numpy()
        return np.asarray(values[self.places["row"]])

    def select(self, indices: Sequence[int] | NDArray[Any]) -> "Dataset":
        """The samples at some indices, or where a mask is true."""
        subset = copy.copy(self)
        subset.places = self.places[np.asarray(indices) if len(indices) else np.empty(0, int)]
        subset.__dict__.pop("identity", None)
        return subset

    def to_hf(self) -> "datasets.Dataset":
        """A view for Hugging Face code. It holds only the indices, and reads a sample when asked for it."""
        import datasets

        return datasets.Dataset.from_dict({"index": np.arange(len(self))}).with_transform(_Columns(self))

    @cached_property
    def identity(self) -> str:
        """Equal for the same samples in the same order, wherever the dataset is stored."""
        return xxhash.xxh3_64_hexdigest(self.places["checksum"].tobytes())

    def decode(self, sample: bytes, planar: bool = False) -> Sample:
        return decode(key_of(sample), tar.unpack(sample), self.info.members, planar)

    def stream(self, indices: Sequence[int] | NDArray[Any]) -> Iterator[bytes]:
        """Many samples, undecoded, read a little ahead."""
        step = int(np.clip(_SPAN // max(self.places["size"].mean(), 1), 1, 256)) if len(self) else 1
        with ThreadPoolExecutor(_THREADS) as threads:
            for start in range(0, len(indices), _THREADS * step):
                ahead = indices[start : start + _THREADS * step]
                parts = (ahead[at : at + step] for at in range(0, len(ahead), step))
                for samples in threads.map(self.read, parts):
                    yield from samples

    def spans(self, indices: Sequence[int] | NDArray[Any]) -> list[list[int]]:
        """The indices in groups that lie side by side in a shard, so that each takes one request."""
        unique = np.unique(np.asarray(indices, np.int64))
        places = self.places[unique]
        ends = places["offset"] + places["size"]
        apart = (np.diff(places["shard"]) != 0) | (places["offset"][1:] != ends[:-1]) | (np.diff(ends // _SPAN) != 0)
        return [span.tolist() for span in np.split(unique, np.flatnonzero(apart) + 1) if len(span)]

    def read(self, indices: Sequence[int] | NDArray[Any]) -> list[bytes]:
        """Samples as tar bytes, each checked against its checksum."""
        found = self._cached(indices)
        missing = [int(index) for index in indices if index not in found]
        for span in [missing] if len(missing) == 1 else self.spans(missing):
            found.update(zip(span, self._read_span(span), strict=True))
        return [found[int(index)] for index in indices]

    def _cached(self, indices: Sequence[int] | NDArray[Any]) -> dict[int, bytes]:
        if self._cache is None:
            return {}
        checksums = self.places["checksum"]
        return {int(index): sample for index in indices if (sample := self._cache.get(int(checksums[index])))}

    def _read_span(self, span: list[int]) -> list[bytes]:
        offsets, sizes, checksums, _, shards, _ = zip(*self.places[span].tolist(), strict=True)
        extents = [Extent(*place) for place in zip(offsets, sizes, map("{:016x}".format, checksums), strict=True)]
        samples = self._version.read_samples(self._shards[shards[0]], extents)
        if self._cache is not None:
            for checksum, sample in zip(checksums, samples, strict=True):
                self._cache.put(checksum, sample)
        return samples


def key_of(sample: bytes) -> str:
    """A sample's tar bytes begin with the name of its first member."""
    return sample[: sample.index(b".")].decode()


def _places(version: Version, split: str) -> NDArray[Any]:
    """One array and no Python objects, so that forked workers share its pages."""
    import pyarrow as pa
    import pyarrow.compute as pc

    table = version.ledger(["shard", "offset", "size", "checksum", "length"], status="kept", split=split)
    places = np.empty(len(table), _PLACE)
    places["shard"] = pc.index_in(table["shard"], pa.array([shard.name for shard in version.info.shards_of(split)]))
    places["row"] = np.arange(len(table))
    for name in ("offset", "size", "length"):
        places[name] = table[name]
    checksums = b"".join(bytes.fromhex("".join(chunk.to_pylist())) for chunk in table["checksum"].chunks)
    places["checksum"] = np.frombuffer(checksums, ">u8")
    return places[np.lexsort((places["offset"], places["shard"]))]


class _Columns:
    def __init__(self, data: Dataset) -> None:
        self._data = data

    def __call__(self, batch: Mapping[str, list[int]]) -> dict[str, list[Any]]:
        samples = self._data.__getitems__(batch["index"])
        return {"index": batch["index"]} | {name: [sample[name] for sample in samples] for name in (samples or [{}])[0]}
