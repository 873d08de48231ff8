"""fsspec's file systems, with their traps taken out."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from threading import Lock
from typing import Any, TypeVar

import tenacity

from shardwright import urls
from shardwright.errors import ShardwrightError, UsageError
from shardwright.storage.files import File, Files

T = TypeVar("T")
_FINAL = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError, FileExistsError, ShardwrightError)
# Threads that start together would each make a client, at 0.3 s and 15 MB apiece. By process, since a fork may copy
# a lock that is held.
_making: dict[int, Lock] = {}


def call(url: str, options: Mapping[str, Any], action: Callable[[Any, str], T]) -> T:
    """Run `action` on the file system and the path of `url`, with retries."""
    protocol, path, tail = urls.split(url)
    host = "" if protocol == "s3://" or tail else path.partition("/")[0]
    with _making.setdefault(os.getpid(), Lock()):
        fs = _filesystem(os.getpid(), protocol + host + tail, json.dumps(options, sort_keys=True))
    if protocol == "s3://":  # s3fs retries by itself
        return action(fs, path)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, Exception) and not isinstance(error, _FINAL)),
        wait=tenacity.wait_random_exponential(0.25),
        stop=tenacity.stop_after_attempt(5),
        reraise=True,
    )
    result: T = retrying(_checked, action, fs, fs._strip_protocol(protocol.rpartition("::")[2] + path))
    return result


def list_s3(folder: str, options: Mapping[str, Any], **query: str) -> Iterator[File]:
    """Page by page, because s3fs's own listing holds every key in memory."""
    bucket, _, key = urls.split(folder)[1].partition("/")
    prefix = key + "/" if key else ""
    while True:
        page = call(
            folder,
            options,
            lambda fs, _: fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **query, **fs.req_kw),
        )
        for item in page.get("CommonPrefixes", ()):
            yield File(item["Prefix"][len(prefix) : -1], 0, "", 0, is_folder=True)
        for item in page.get("Contents", ()):
            if not item["Key"].endswith("/"):
                stamp = f"{item['Size']}:{item['ETag']}"
                yield File(item["Key"][len(prefix) :], item["Size"], stamp, item["LastModified"].timestamp())
        if not page.get("IsTruncated"):
            return
        query["ContinuationToken"] = page["NextContinuationToken"]


def by_folder(files: Iterator[File], skip: Callable[[str], bool]) -> Iterator[tuple[str, Files]]:
    """Group keys that come in S3's order, in which a folder is finished once a key lies outside it."""
    open_folders: dict[str, Files] = {}
    for file in files:
        if any(map(skip, file.name.split("/"))):
            continue
        folder, _, name = file.name.rpartition("/")
        for finished in [path for path in open_folders if path and not file.name.startswith(path + "/")]:
            yield finished, open_folders.pop(finished)
        open_folders.setdefault(folder, []).append(file._replace(name=name))
    yield from open_folders.items()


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


def _checked(action: Callable[[Any, str], T], fs: Any, path: str) -> T:
    """fsspec's HTTP client calls every failure "not found", which would record an outage as missing rows."""
    try:
        return action(fs, path)
    except Exception as error:
        cause = error.__cause__ if isinstance(error, FileNotFoundError) else error
        status = getattr(cause, "status", None)
        if status in (401, 403):
            raise PermissionError(f"HTTP {status}") from error
        if path.startswith("http") and cause is not None and status not in (404, 410):
            raise ConnectionError(str(cause)) from error
        raise


@lru_cache(maxsize=64)
def _filesystem(pid: int, root: str, options: str) -> Any:
    """Keyed by process, because a client does not survive a fork."""
    import fsspec

    settings = json.loads(options) | {"use_listings_cache": False, "skip_instance_cache": True}
    if root.startswith("memory://"):
        raise UsageError("memory:// lives in one process, and workers cannot see it. Use a folder or a bucket.")
    try:
        if root == "s3://":
            settings["config_kwargs"] = {"max_pool_connections": 64, "parameter_validation": False} | settings.get(
                "config_kwargs", {}
            )
            # With more than one, every read first asks for the object's size.
            fs = fsspec.filesystem("s3", **({"max_concurrency": 1} | settings))
            fs.connect()
            return fs
        if urls.is_chained(root):
            last = root.rpartition("::")[2]
            settings = {last.partition("://")[0] if urls.is_url(last) else "file": settings}
        return fsspec.url_to_fs(root, **settings)[0]
    except (ValueError, ImportError) as error:
        raise UsageError(f"Cannot open {root}: {error}. Check the URL, and install its fsspec package.") from None
