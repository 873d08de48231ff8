import os
from contextlib import ExitStack, contextmanager

import pytest

from tests.servers import free_port, running


class ServerProcess(ExitStack):
    def __init__(self, log):
        super().__init__()
        self._log, self._port = log, str(free_port())
        self.url = f"http://127.0.0.1:{self._port}/api"

    def start(self):
        command = [
            "prefect",
            "server",
            "start",
            "--host",
            "127.0.0.1",
            "--port",
            self._port,
            "--analytics-off",
            "--no-ui",
        ]
        unused = ("LATE_RUNS", "PAUSE_EXPIRATIONS", "FOREMAN", "REPOSSESSOR", "CLEANUP_RECONCILER")
        quick = {f"PREFECT_SERVER_SERVICES_{service}_ENABLED": "false" for service in unused}
        quick["PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL"] = "0.5"
        self.enter_context(running(command, self._log, quick | {"PREFECT_API_URL": self.url}, f"{self.url}/health"))

    @contextmanager
    def killed(self):
        self.close()
        yield
        self.start()


@pytest.fixture(scope="package")
def server_process(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("prefect") / "server.log") as process:
        process.start()
        yield process


@pytest.fixture(scope="package")
def server(server_process):
    """A client of the suite's one Prefect server, which this process and its children use until these tests end."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with (
        pytest.MonkeyPatch.context() as patch,
        temporary_settings({PREFECT_API_URL: server_process.url}),
        get_client(sync_client=True) as client,
    ):
        patch.setitem(os.environ, "PREFECT_API_URL", server_process.url)
        yield client
        from shardwright.cli.server import send_what_is_queued

        send_what_is_queued()
