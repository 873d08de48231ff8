"""A corpus as one file that holds its media."""

import io
import tarfile
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.corpus import Corpus


def as_tar(corpus: Corpus) -> Path:
    def write(path: Path) -> None:
        with tarfile.open(path, "w") as archive:
            for number in range(corpus.rows):
                row, media = corpus.row(number), corpus.original(number).read_bytes()
                for suffix, content in ((corpus.media.suffix, media), ("txt", row["text"].encode())):
                    member = tarfile.TarInfo(f"{row['id']}.{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))

    return _made(corpus, "tar", write)


def as_parquet(corpus: Corpus) -> Path:
    def write(path: Path) -> None:
        rows = [
            {
                "id": row["id"],
                "text": row["text"],
                "audio": {"bytes": corpus.original(number).read_bytes(), "path": row["path"]},
            }
            for number, row in enumerate(map(corpus.row, range(corpus.rows)))
        ]
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=100, use_dictionary=False)

    return _made(corpus, "parquet", write)


def _made(corpus: Corpus, suffix: str, write: Callable[[Path], None]) -> Path:
    path = corpus.work / "corpora" / f"{corpus.name}.{suffix}"
    if not path.exists():
        write(partial := path.with_suffix(".partial"))
        partial.replace(path)
    return path
