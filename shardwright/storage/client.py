"""What the handle needs of a store, done with any fsspec file system. Each method is one try at a request."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from shardwright import urls
from shardwright.storage.files import File, Files

PART = 8 << 20
"""A large file is read and written in parts of this size."""


class Page(NamedTuple):
    """Part of a listing, with the token that asks for the next part."""

    files: Files
    token: str | None = None


class Client:
    def __init__(self, root: str, settings: dict[str, Any]) -> None:
        import fsspec

        if urls.is_chained(root):
            last = root.rpartition("::")[2]
            settings = {last.partition("://")[0] if urls.is_url(last) else "file": settings}
        self._fs = fsspec.url_to_fs(root, **settings)[0]

    def read(self, url: str, start: int | None, end: int | None) -> bytes:
        return bytes(self._fs.cat_file(self._path(url), start=start, end=end))

    def read_stamped(self, url: str, start: int | None, end: int | None) -> tuple[bytes, str]:
        return self.read(url, start, end), self.stat(url).stamp

    def stat(self, url: str) -> File:
        return describe(self._fs.info(self._path(url)))

    def page(self, folder: str, token: str | None, deep: bool = False) -> Page:
        """Only S3 is asked for a `deep` listing, of every key below the folder."""
        path = self._path(folder)
        entries = self._fs.ls(path, detail=True)
        # gcsfs lists a folder's placeholder as the folder itself.
        return Page([describe(entry) for entry in entries if entry["name"].strip("/") != path.strip("/")])

    def put(self, url: str, content: bytes | Path, mode: str) -> None:
        if isinstance(content, bytes):
            self._fs.pipe_file(self._path(url), content, mode=mode)
        else:
            self._fs.put_file(str(content), self._path(url), mode=mode)

    def delete(self, url: str) -> None:
        self._fs.rm_file(self._path(url))

    def _path(self, url: str) -> str:
        protocol, path, _ = urls.split(url)
        return str(self._fs._strip_protocol(protocol.rpartition("::")[2] + path))


def describe(info: Mapping[str, Any]) -> File:
    marks = ("ETag", "etag", "CRC", "blob_id", "mtime", "Last-Modified", "last_modified", "modify", "created")
    mark = next((info[key] for key in marks if info.get(key)), "")
    time: Any = info.get("LastModified") or info.get("mtime") or info.get("last_modified")
    # Where a file system tells no time, a file counts as new, so that expiry's grace period spares it.
    modified = (
        time.timestamp() if hasattr(time, "timestamp") else time if isinstance(time, int | float) else float("inf")
    )
    size = -1 if info.get("size") is None else int(info["size"])
    name = info["name"].rstrip("/").rpartition("/")[2]
    return File(name, size, f"{size}:{mark}", modified, info["type"] == "directory")
