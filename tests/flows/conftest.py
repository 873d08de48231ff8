import os

import pytest

from tests.servers import free_port, running


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """A client of the suite's one Prefect server, which this process and its children use until these tests end."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    port = free_port()
    url, log = f"http://127.0.0.1:{port}/api", tmp_path_factory.mktemp("prefect") / "server.log"
    command = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--analytics-off", "--no-ui"]
    unused = ("LATE_RUNS", "PAUSE_EXPIRATIONS", "FOREMAN", "REPOSSESSOR", "CLEANUP_RECONCILER", "TRIGGERS")
    quick = {f"PREFECT_SERVER_SERVICES_{service}_ENABLED": "false" for service in unused}
    quick["PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL"] = "0.5"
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
