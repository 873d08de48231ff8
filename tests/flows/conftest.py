import os

import pytest

from tests.servers import free_port, running


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A client of a real Prefect server, which this process and its children are configured to use."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    port = free_port()
    url, log = f"http://127.0.0.1:{port}/api", tmp_path_factory.mktemp("prefect") / "server.log"
    command = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--analytics-off", "--no-ui"]
    quick = {
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.5",
    }
    with (
        pytest.MonkeyPatch.context() as patch,
        running(command, log, quick | {"PREFECT_API_URL": url}, f"{url}/health"),
        temporary_settings({PREFECT_API_URL: url}),
        get_client(sync_client=True) as client,
    ):
        patch.setitem(os.environ, "PREFECT_API_URL", url)
        yield client
        from shardwright.cli.server import send_what_is_queued

        send_what_is_queued()
