"""The size and the stamp of many local files. Workers import this, so it stays light."""

import pyarrow as pa

from shardwright.storage import Storage


def local_stamps(storage: Storage, paths: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Nulls stand where there is no path or no file."""
    sizes, stamps = storage.stamps(paths.to_pylist())
    return pa.array(sizes, pa.int64()), pa.array(stamps, pa.string())
