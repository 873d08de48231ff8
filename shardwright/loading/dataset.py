"""Random access to one split of one version."""

import copy
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from pydantic import ByteSize, TypeAdapter

from shardwright.dataset import tar
from shardwright.dataset.store import Store, Version
from shardwright.errors import DamagedError, UsageError
from shardwright.loading.decode import Sample, decode
from shardwright.recipe.models import split_name
from shardwright.storage import Storage

if TYPE_CHECKING:
    import datasets

_PLACE = np.dtype(
    [("shard", "i4"), ("offset", "i8"), ("size", "i8"), ("checksum", "u8"), ("length", "i8"), ("row", "i8")]
)
_SPAN = 16 << 20
_TRIES = 3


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
    cache = None
    if cache_dir is not None:
        import diskcache

        size = int(TypeAdapter(ByteSize).validate_python(cache_size))
        cache = diskcache.Cache(os.fspath(cache_dir), size_limit=size, cull_limit=2)
    return Dataset(store.version(version), split_name(split), cache)


class Dataset:
    """Samples by index, in the order of the split's wids index. It can be forked and pickled."""

    def __init__(self, version: Version, split: str, cache: Any = None) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        if split not in version.info.splits:
            raise UsageError(
                f'{version.store.destination} has no split "{split}". It has {", ".join(version.info.splits)}.'
            )
        self._version, self._cache = version, cache
        self.info, self.split, self.version = version.info, split, version.info.version
        self._shards = [shard.name for shard in self.info.shards_of(split)]
        table = version.ledger(["shard", "offset", "size", "checksum", "length"], status="kept", split=split)
        places = np.empty(len(table), _PLACE)
        places["shard"], places["row"] = pc.index_in(table["shard"], pa.array(self._shards)), np.arange(len(table))
        for name in ("offset", "size", "length"):
            places[name] = table[name]
        digits = b"".join(
            chunk.cast(pa.binary(16)).take(np.arange(len(chunk))).buffers()[1][: 16 * len(chunk)]
            for chunk in table["checksum"].chunks
            if len(chunk)
        )
        places["checksum"] = np.frombuffer(bytes.fromhex(digits.decode()), ">u8")
        self.places = places[np.lexsort((places["offset"], places["shard"]))]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Sample:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no sample {index} among {len(self)}.")
        return self.decode(self.read([operator.index(index) % len(self)])[0])

    def __iter__(self) -> Iterator[Sample]:
        return (self.decode(sample) for sample in self.stream(range(len(self))))

    def __repr__(self) -> str:
        return (
            f"<Dataset {self._version.store.destination}, version {self.version}, {self.split}: {len(self):,} samples>"
        )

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
        return not self._version.store.destination.startswith("/")

    def column(self, name: str) -> NDArray[Any]:
        """A column of the ledger, such as id, num_tokens or speaker, by index. No sample is read."""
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
        """Equal for the same samples in the same places, wherever the dataset is stored."""
        return xxhash.xxh3_64_hexdigest(
            self.places[["shard", "checksum"]].astype([("shard", "i4"), ("checksum", "u8")]).tobytes()
        )

    def decode(self, sample: bytes) -> Sample:
        return decode(sample[:32].decode(), tar.unpack(sample), self.info.members)

    def stream(self, indices: Sequence[int] | NDArray[Any]) -> Iterator[bytes]:
        """Many samples, undecoded, read a little ahead."""
        step = int(np.clip(_SPAN // max(self.places["size"].mean(), 1), 1, 256)) if len(self) else 1
        with ThreadPoolExecutor(8) as threads:
            for start in range(0, len(indices), 8 * step):
                parts = (indices[at : at + step] for at in range(start, min(start + 8 * step, len(indices)), step))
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
        found = {} if self._cache is None else {int(i): sample for i in indices if (sample := self._cached(int(i)))}
        missing = [int(index) for index in indices if index not in found]
        for span in [missing] if len(missing) == 1 else self.spans(missing):
            found.update(zip(span, self._read_span(span), strict=True))
        return [found[int(index)] for index in indices]

    def _cached(self, index: int) -> bytes | None:
        checksum = int(self.places["checksum"][index])
        sample = self._cache.get(f"{checksum:016x}", retry=True)
        return sample if isinstance(sample, bytes) and xxhash.xxh3_64_intdigest(sample) == checksum else None

    def _read_span(self, span: list[int]) -> list[bytes]:
        places = self.places[span].tolist()
        store, start, end = self._version.store, places[0][1], places[-1][1] + places[-1][2]
        url = store.url("shards", self._shards[places[0][0]])
        problem = "is missing. If the version has expired, `shardwright pin` keeps one for as long as a job needs it"
        for _ in range(_TRIES):
            with suppress(FileNotFoundError):
                data = store.storage.read(url, start, end)
                samples = [data[offset - start : offset - start + size] for _, offset, size, *_ in places]
                if all(
                    xxhash.xxh3_64_intdigest(sample) == place[3] for sample, place in zip(samples, places, strict=True)
                ):
                    for sample, place in zip(samples, places, strict=True) if self._cache is not None else ():
                        self._cache.set(f"{place[3]:016x}", sample, retry=True)
                    return samples
                problem = f"is damaged: a sample between bytes {start:,} and {end:,} fails its checksum. Run `shardwright validate`"
        raise DamagedError(f"The shard {url} of version {self.version} {problem}.")


class _Columns:
    def __init__(self, data: Dataset) -> None:
        self._data = data

    def __call__(self, batch: Mapping[str, list[int]]) -> dict[str, list[Any]]:
        samples = [self._data.decode(sample) for sample in self._data.read(batch["index"])]
        return {"index": batch["index"]} | {name: [sample[name] for sample in samples] for name in (samples or [{}])[0]}
