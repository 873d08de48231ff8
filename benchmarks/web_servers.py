"""Hosts on loopback that answer after 100 ms. A tenth of their links fail, in mixed ways. It prints their URLs."""

import asyncio
import io
import socket

import numpy as np
from aiohttp import web
from PIL import Image

HOSTS, LATENCY, PICTURES = 20, 0.1, 64
FAULTS = ("404", "403", "404", "500", "429", "410", "reset", "page", "noai", "404") * 2 + ("silence",)


def fault_of(link: int) -> str | None:
    return FAULTS[link // 10 % len(FAULTS)] if link % 10 == 0 else None


def picture(seed: int) -> bytes:
    """About the size of a picture on the web: 640 by 480, in 60 kB."""
    random = np.random.default_rng(seed)
    layers = [Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)) for side in (6, 30, 160)]
    mixed = np.average(
        [np.asarray(layer.resize((640, 480), Image.Resampling.BICUBIC)) for layer in layers], 0, [6, 3, 1]
    )
    Image.fromarray(mixed.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


async def serve() -> None:
    pictures = [picture(seed) for seed in range(PICTURES)]

    async def answer(request: web.BaseRequest) -> web.Response:
        link = int(request.path.strip("/").removesuffix(".jpg"))
        fault, headers = fault_of(link), {"ETag": f'"{link}"'}
        await asyncio.sleep(3600 if fault == "silence" else LATENCY)
        if fault == "reset" and request.transport:
            request.transport.abort()
        if fault == "noai":
            headers["X-Robots-Tag"] = "noai"
        body = b"<html>Moved</html>" if fault == "page" else pictures[link % PICTURES]
        return web.Response(status=int(fault) if fault and fault.isdecimal() else 200, body=body, headers=headers)

    runner = web.ServerRunner(web.Server(answer, access_log=None, handler_cancellation=True))
    await runner.setup()
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(HOSTS)]
    for listener in listeners:
        await web.SockSite(runner, listener, backlog=1024).start()
    print(*(f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in listeners), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve())
