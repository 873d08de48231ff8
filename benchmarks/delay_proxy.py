"""A loopback proxy that holds back what clients send: PORT UPSTREAM_PORT MILLISECONDS.

Each turn of request and response costs that much more, whatever its size. Bandwidth and TLS are not modelled.
"""

import asyncio
import sys
from contextlib import suppress

_CHUNK = 1 << 20
_CHUNKS_HELD = 128


async def relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    """Reading goes on while earlier bytes wait, so that the delays of a long upload overlap."""
    clock = asyncio.get_running_loop().time
    line: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_CHUNKS_HELD)

    async def take() -> None:
        with suppress(OSError):
            while data := await source.read(_CHUNK):
                await line.put((clock() + delay, data))
        await line.put((0, b""))

    taking = asyncio.create_task(take())
    with suppress(OSError):
        while (held := await line.get())[1]:
            if (wait := held[0] - clock()) > 0:
                await asyncio.sleep(wait)
            sink.write(held[1])
            await sink.drain()
    taking.cancel()
    sink.close()


async def serve(port: int, upstream: int, milliseconds: int) -> None:
    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", upstream, limit=_CHUNK)
        await asyncio.gather(relay(from_client, to_server, milliseconds / 1000), relay(from_server, to_client, 0))

    server = await asyncio.start_server(connect, "127.0.0.1", port, limit=_CHUNK, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(*map(int, sys.argv[1:])))
