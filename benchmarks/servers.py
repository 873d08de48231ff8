"""The servers that some workloads need, on loopback, for as long as a `with` block lasts."""

import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from benchmarks.environments import ROOT
from benchmarks.measure import CommandError

LATENCY_MS = 20
_START_SECONDS = 180


@contextmanager
def minio(work: Path) -> Iterator[tuple[str, str]]:
    """Yields two endpoints: the server's own, and one behind the latency."""
    program = shutil.which("minio") or shutil.which("minio", path=ROOT / ".tools" / "bin")
    if not program:
        raise CommandError("This needs minio on the PATH: micromamba create -p .tools -c conda-forge minio-server")
    home, health = work / "minio", "/minio/health/cluster"
    variables = {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        "MINIO_BROWSER": "off",
        "MINIO_SCANNER_SPEED": "slowest",  # its background scan would take CPU from whichever tool is running
    }
    port = _free_port()
    server = [program, "server", home / "data", "--address", f"127.0.0.1:{port}", "--certs-dir", home / "certs"]
    with _running(server, variables, port, health, work / "logs" / "minio.log") as direct:
        front = _free_port()
        proxy = [sys.executable, "-m", "benchmarks.delay_proxy", front, port, LATENCY_MS]
        with _running(proxy, {}, front, health, work / "logs" / "proxy.log") as delayed:
            yield direct, delayed


@contextmanager
def prefect(work: Path) -> Iterator[dict[str, str]]:
    """Yields the variables that point a client at it."""
    port = _free_port()
    variables = {"PREFECT_HOME": str(work / "prefect"), "PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    options = ["--host", "127.0.0.1", "--port", port, "--analytics-off", "--no-ui"]
    server = [sys.executable, "-m", "prefect", "--no-prompt", "server", "start", *options]
    with _running(server, variables, port, "/api/ready", work / "logs" / "prefect.log"):
        yield variables


@contextmanager
def _running(
    command: Sequence[object], variables: Mapping[str, str], port: int, health: str, log: Path
) -> Iterator[str]:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output:
        words, environment = [str(word) for word in command], {**os.environ, **variables}
        server = subprocess.Popen(words, stdout=output, stderr=output, cwd=ROOT, env=environment, process_group=0)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(port, health):
            if server.poll() is not None or time.monotonic() > deadline:
                raise CommandError(f"A server did not start. See {log}")
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _answers(port: int, path: str) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=2)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status == http.client.OK
    return False


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
