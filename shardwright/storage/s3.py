"""S3, through s3fs."""

import socket
from contextlib import closing
from typing import Any

from shardwright import urls
from shardwright.storage import faults
from shardwright.storage.client import Client, Page
from shardwright.storage.files import File
from shardwright.storage.outages import READ_TIMEOUT


class S3Client(Client):
    def __init__(self, root: str, settings: dict[str, Any]) -> None:
        import fsspec

        config = {
            "max_pool_connections": 64,
            "parameter_validation": False,
            "read_timeout": READ_TIMEOUT,
            "retries": {"total_max_attempts": 1},
            "connector_args": {"socket_factory": _impatient_socket},
        }
        settings["config_kwargs"] = config | settings.get("config_kwargs", {})
        # With more than one, every read first asks for the object's size.
        self._fs = fsspec.filesystem("s3", **({"max_concurrency": 1} | settings))
        self._fs.retries = 1
        self._fs.connect().meta.events.register_last("before-call.s3", _expect_nothing)

    def read_stamped(self, url: str) -> tuple[bytes, str]:
        """In one request. s3fs's own read keeps the ETag to itself."""
        from fsspec.asyn import sync

        async def get() -> tuple[bytes, str]:
            bucket, _, key = self._path(url).partition("/")
            answer = await self._fs._call_s3("get_object", Bucket=bucket, Key=key, **self._fs.req_kw)
            with closing(answer["Body"]) as body:
                data = await body.read()
            return data, f"{len(data)}:{answer['ETag']}"

        stamped: tuple[bytes, str] = sync(self._fs.loop, get)
        return stamped

    def stat(self, url: str) -> File:
        try:
            return super().stat(url)
        except OSError as error:
            if faults.s3_code(error) not in ("400", "403"):
                raise
            refusal = error
        # The answer to a HEAD has no body, and so no cause. Another request's has.
        if urls.split(url)[1].partition("/")[2]:
            self.read(url, 0, 1)
            raise refusal
        self.page(url, None)
        return File(urls.name(url), 0, "", 0, is_folder=True)

    def page(self, folder: str, token: str | None, deep: bool = False) -> Page:
        """s3fs's own listing holds every key in memory."""
        bucket, _, key = urls.split(folder)[1].partition("/")
        prefix = key + "/" if key else ""
        query = ({} if deep else {"Delimiter": "/"}) | ({"ContinuationToken": token} if token else {})
        answer = self._fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **query, **self._fs.req_kw)
        folders = [item["Prefix"][len(prefix) : -1] for item in answer.get("CommonPrefixes", ())]
        files = [File(name, 0, "", 0, is_folder=True) for name in folders]
        for item in answer.get("Contents", ()):
            if not item["Key"].endswith("/"):
                stamp = f"{item['Size']}:{item['ETag']}"
                files.append(File(item["Key"][len(prefix) :], item["Size"], stamp, item["LastModified"].timestamp()))
        return Page(files, answer["NextContinuationToken"] if answer.get("IsTruncated") else None)

    def _path(self, url: str) -> str:
        return urls.split(url)[1]


def _impatient_socket(address: tuple[Any, ...]) -> socket.socket:
    """The read timeout starts once a request is sent, so the kernel has to notice an upload that stalls."""
    made = socket.socket(*address[:3])
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 2000 * READ_TIMEOUT)
    return made


def _expect_nothing(params: dict[str, Any], **_: Any) -> None:
    """No timeout covers the wait for a "100 Continue"."""
    params["headers"].pop("Expect", None)
