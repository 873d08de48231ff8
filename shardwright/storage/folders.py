"""From a bucket's flat list of keys to its folders."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from shardwright.storage.files import File, Files


def by_folder(keys: Iterable[File], skip: Callable[[str], bool]) -> Iterator[tuple[str, Files]]:
    """Each folder once, with all its files. Where a key holds //, the second slash begins the name."""
    open_folders: dict[str, Files] = {}
    for file in _in_order(key for key in keys if not any(map(skip, key.name.split("/")))):
        folder = file.name.rpartition("/")[0].rstrip("/")
        name = file.name[len(folder) + 1 :] if folder else file.name
        for finished in [path for path in open_folders if path and not file.name.startswith(path + "/")]:
            yield finished, open_folders.pop(finished)
        open_folders.setdefault(folder, []).append(file._replace(name=name))
    yield from open_folders.items()


def _in_order(keys: Iterable[File]) -> Iterator[File]:
    """S3 Express lists in no order. A temporary database sorts any number of keys in little memory."""
    with closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE keys (name TEXT, size INTEGER, stamp TEXT, modified REAL)")
        db.executemany("INSERT INTO keys VALUES (?, ?, ?, ?)", (key[:4] for key in keys))
        for fields in db.execute("SELECT * FROM keys ORDER BY name"):
            yield File(*fields)
