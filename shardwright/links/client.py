"""Many requests at once, on a thread of their own. All jobs of a process share it, and so its count for each host."""

import asyncio
import random
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urljoin
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from shardwright import urls
from shardwright.links.answer import Answer, opt_out_in
from shardwright.links.hosts import Host
from shardwright.links.reach import PrivateAddressError, check_public, host_of, may_be_private, public_socket
from shardwright.recipe import Recipe
from shardwright.storage import Storage, faults
from shardwright.storage.web import addresses

_AT_ONCE = 256  # connections, which leaves room under the usual limit of 1,024 open files
_REDIRECTS = 10
_FIRST_PAUSE = 0.5  # seconds before a link is tried again
_SLOWEST = 10_000  # bytes a second, or a server could drip a file for ever
_REQUEST_OPTIONS = ("params", "cookies", "proxy", "ssl")


class _MayPassError(Exception):
    pass


class LinkClient:
    def __init__(self, recipe: Recipe, storage: Storage) -> None:
        self._recipe, self._settings, self._storage = recipe, recipe.links, storage
        self._sources = {source.name: source for source in recipe.sources}
        self._opt_outs = {word.lower() for word in recipe.links.opt_outs}
        self._hosts: dict[str, Host] = defaultdict(lambda: Host(recipe.links.per_host))
        self._proxies, self._slots = getproxies_environment(), asyncio.Semaphore(_AT_ONCE)
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def ask(self, source: str, url: str, file: Path | None = None) -> Future[Answer]:
        """Into a `file`, or else only for the stamp."""
        return asyncio.run_coroutine_threadsafe(self._ask(source, url, file), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        for session in self._sessions.values():
            await session.close()

    async def _ask(self, source: str, url: str, file: Path | None) -> Answer:
        # A manifest on a web server may hold plain names, whose #, % and ? are then no part of a link.
        spellings = addresses(url) if urls.is_web(self._sources[source].path) else [url]
        tries = self._settings.retries + 1
        for attempt in range(tries):
            if attempt:
                await asyncio.sleep(_FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(0.5, 1))
            try:
                for spelling in spellings:
                    answer = await self._follow(source, spelling, file, "GET" if file else "HEAD")
                    if answer.reason not in ("missing", "unreachable"):
                        break
                return answer
            except _MayPassError as error:
                cause = str(error)
        return Answer(reason="unreachable", detail=cause + f", in each of {tries} tries" * (tries > 1))

    async def _follow(self, source: str, url: str, file: Path | None, method: str) -> Answer:
        """Each hop is judged anew, and gets only the credentials that are meant for it."""
        is_redirected = False
        for _ in range(_REDIRECTS):
            host = self._hosts[host_of(url)]
            async with host.turn() as why_down, self._slots:
                if why_down:
                    return Answer(reason="unreachable", detail=f"its host is left alone for now, after {why_down}")
                try:
                    result = await self._request(source, url, is_redirected, file, method)
                except (aiohttp.ClientError, TimeoutError, ValueError, PrivateAddressError, socket.gaierror) as error:
                    if method == "HEAD" and not isinstance(error, TimeoutError):
                        method = "GET"  # some servers refuse HEAD, or deny that the file is there
                        if faults.status(error) not in (429, 503):
                            continue
                    return self._failure(source, host, error)
                host.answered()
            if isinstance(result, Answer):
                return result
            url, is_redirected = result, True
            if not urls.is_web(url):
                return Answer(reason="unreachable", detail="it redirects to what is no web address")
        return Answer(reason="unreachable", detail=f"it redirects more than {_REDIRECTS} times")

    async def _request(self, source: str, url: str, is_exact: bool, file: Path | None, method: str) -> Answer | str:
        """An answer, or where to go on."""
        address, options = URL(url, encoded=is_exact and url.isascii()), self._storage.options_for(url)
        if address.user:
            raise ValueError("its address holds a password")
        is_guarded, request = not may_be_private(self._sources[source], url), self._options(address, options)
        if is_guarded and request.get("proxy"):  # which resolves the name itself, so this is all that can be done
            for *_, (found, *_) in await self._loop.getaddrinfo(address.host, address.port):
                check_public(str(found))
            is_guarded = False
        async with self._session(is_guarded).request(method, address, allow_redirects=False, **request) as response:
            if response.status in (301, 302, 303, 307, 308) and "Location" in response.headers:
                return urljoin(str(address), response.headers["Location"])
            response.raise_for_status()
            if word := opt_out_in(response.headers.getall("X-Robots-Tag", ()), self._opt_outs):
                return Answer(reason="opted_out", detail=f"its server sends X-Robots-Tag: {word}")
            return await self._take(response, file)

    async def _take(self, response: aiohttp.ClientResponse, file: Path | None) -> Answer:
        headers, limit = response.headers, self._recipe.limits.file_size
        declared = response.content_length if headers.get("Content-Encoding", "identity") == "identity" else None
        stamp = f"{-1 if declared is None else declared}:{headers.get('ETag') or headers.get('Last-Modified', '')}"
        size, began = 0, time.monotonic()
        if file is None:
            return Answer(declared, stamp)
        with file.open("wb") if (declared or 0) <= limit else nullcontext() as content:
            while content and size <= limit and (block := await response.content.readany()):
                size += content.write(block)
                if time.monotonic() - began > self._settings.timeout + size / _SLOWEST:
                    raise TimeoutError
        if max(size, declared or 0) > limit:
            return Answer(declared, stamp, "too_large", f"it is over limits.file_size ({limit:,} bytes)")
        return Answer(size, stamp, file=str(file))

    def _failure(self, source: str, host: Host, error: Exception) -> Answer:
        if isinstance(getattr(error, "os_error", error), PrivateAddressError):
            setting = f"--set sources.{list(self._sources).index(source)}.allow_paths"
            detail = f"it leads to a private address. To trust that host, add its URL to {setting}"
            return Answer(reason="unreachable", detail=detail)
        cause, status = faults.cause_of(error), faults.status(error)
        if faults.may_pass(error):
            host.failed(cause, faults.retry_after(error))
            raise _MayPassError(cause)
        host.answered()
        if status is None and not isinstance(error, aiohttp.ClientConnectionError):
            cause = f"it is no valid link, or gives no valid answer ({type(error).__name__})"  # its words quote the URL
        return Answer(reason="missing" if status in (404, 410) else "unreachable", detail=cause)

    def _options(self, address: URL, given: Any) -> dict[str, Any]:
        """From the URL's storage_options, as fsspec takes them."""
        request = {name: given[name] for name in _REQUEST_OPTIONS if name in given}
        request["headers"] = given.get("client_kwargs", {}).get("headers", {}) | given.get("headers", {})
        if address.scheme in self._proxies and not proxy_bypass_environment(address.host or "", self._proxies):
            request.setdefault("proxy", self._proxies[address.scheme])
        return request

    def _session(self, is_guarded: bool) -> aiohttp.ClientSession:
        if is_guarded not in self._sessions:
            seconds = self._settings.timeout
            self._sessions[is_guarded] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    limit=0, keepalive_timeout=1, socket_factory=public_socket if is_guarded else None
                ),
                timeout=aiohttp.ClientTimeout(connect=seconds, sock_read=seconds),
                headers={"User-Agent": f"shardwright/{version('shardwright')}", "Accept-Encoding": "identity"},
                cookie_jar=aiohttp.DummyCookieJar(),
                requote_redirect_url=False,
            )
        return self._sessions[is_guarded]


_shared: dict[int, tuple[LinkClient, int]] = {}
_sharing = threading.Lock()


@contextmanager
def link_client(recipe: Recipe, storage: Storage) -> Iterator[LinkClient]:
    """One for all who use this recipe at the same time."""
    with _sharing:
        client, users = _shared.get(id(recipe)) or (LinkClient(recipe, storage), 0)
        _shared[id(recipe)] = client, users + 1
    try:
        yield client
    finally:
        with _sharing:
            _, users = _shared.pop(id(recipe))
            if users > 1:
                _shared[id(recipe)] = client, users - 1
        if users == 1:
            client.close()
