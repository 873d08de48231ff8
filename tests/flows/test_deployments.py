"""deployments/prefect.yaml, on a real server with a real worker."""

from datetime import UTC, datetime

import psutil
import pytest
from prefect.states import Cancelling, Scheduled

from shardwright.errors import BlockedError, UsageError
from shardwright.flows import refresh_dataset
from tests.conftest import ROOT, shell
from tests.corpora import speech, version_of
from tests.flows.test_flows import ask, recipe_in
from tests.servers import running, still_running, wait_for


@pytest.fixture(scope="module")
def worker(server, tmp_path_factory):
    """Its process, and the recipe that the deployments name."""
    folder = tmp_path_factory.mktemp("deployed")
    recipe, command = recipe_in(folder), ["prefect", "worker", "start", "--pool", "shardwright", "--type", "process"]
    with running(command, folder / "worker.log", {"PREFECT_WORKER_QUERY_SECONDS": "1"}, cwd=folder) as process:
        wait_for(lambda: ask(server, "/work_pools/filter"), "the worker's pool", every=1)
        deploy = ["prefect", "--no-prompt", "deploy", "--prefect-file", ROOT / "deployments/prefect.yaml", "--all"]
        deployed = shell(*deploy, env={"SHARDWRIGHT_RECIPE": str(recipe)}, cwd=folder)
        assert deployed.code == 0, deployed
        yield psutil.Process(process.pid), recipe


def ending(server, run):
    return wait_for(lambda: (state := server.read_flow_run(run).state).is_final() and state, "the run", every=1)


def test_a_scheduled_and_a_manual_run_each_publish(server, worker):
    _, recipe = worker
    nightly = server.read_deployment_by_name("refresh-dataset/nightly")
    assert nightly.schedules[0].schedule.cron == "0 3 * * *"
    assert all(field["description"] for field in nightly.parameter_openapi_schema["properties"].values())
    assert server.read_deployment_by_name("expire-versions/weekly").parameters["keep"] == 7
    own = {"flow_runs": {"deployment_id": {"any_": [str(nightly.id)]}}, "sort": "EXPECTED_START_TIME_ASC"}
    run = wait_for(lambda: ask(server, "/flow_runs/filter", **own), "the schedule", every=1)[0]
    assert (run["auto_scheduled"], "T03:00:00" in run["expected_start_time"]) == (True, True)
    server.set_flow_run_state(
        run["id"], Scheduled(scheduled_time=datetime.now(UTC)), force=True
    )  # the night comes early
    assert ending(server, run["id"]).name == "Completed"
    assert version_of(recipe.parent / "out").info.kept == 6

    speech(recipe.parent / "raw", 2, first=6)
    manual = server.read_deployment_by_name("refresh-dataset/manual")
    run = server.create_flow_run_from_deployment(manual.id, parameters={"overrides": ["filter.min_duration=0.06"]})
    assert ending(server, run.id).name == "Completed"
    info = version_of(recipe.parent / "out").info
    assert (info.version, info.kept, info.rejected) == (2, 7, {"too_short": 1})
    assert server.read_flow_run(run.id).name.startswith("refresh speech 20")


@pytest.mark.usefixtures("worker", "warm_processes")
def test_a_build_waits_for_the_validating_deployment(tmp_path):
    recipe = recipe_in(tmp_path, validation={"deployment": "validate-dataset/gpu"})
    with pytest.raises(UsageError, match="no deployment"):
        refresh_dataset(recipe, overrides=["validation.deployment=validate-dataset/tpu"])
    validation = refresh_dataset(recipe)["validation"]
    assert (validation["passed"], validation["deployment"], validation["samples"]) == (True, "validate-dataset/gpu", 6)
    # Damage that keeps the size of an inherited shard is the deployment's to find.
    shard = next(tmp_path.glob("out/shards/*.tar"))
    shard.write_bytes(shard.read_bytes().replace(b"clip", b"clop"))
    with pytest.raises(BlockedError, match="smoke test failed"):
        refresh_dataset(recipe, overrides=["filter.max_duration=9"])
    with pytest.raises(BlockedError, match="did not finish within"):
        refresh_dataset(recipe, overrides=["filter.max_duration=9", "validation.timeout=0.1"])
    assert version_of(tmp_path / "out").info.version == 1


def test_cancelling_a_run_leaves_no_process(server, worker, bucket, proxy, tmp_path):
    raw = bucket(speech(tmp_path / "raw", 6).parent)
    recipe = recipe_in(tmp_path, sources=[f"{raw}/manifest.jsonl"], storage_options={raw: {"endpoint_url": proxy.url}})
    proxy.stall_after(0)
    manual = server.read_deployment_by_name("refresh-dataset/manual")
    run = server.create_flow_run_from_deployment(manual.id, parameters={"recipe": str(recipe)})
    wait_for(proxy.stalled.is_set, "the first fetch")
    family = [p for p in worker[0].children(recursive=True) if p.environ().get("PREFECT__FLOW_RUN_ID") == str(run.id)]
    server.set_flow_run_state(run.id, Cancelling())
    wait_for(lambda: not still_running(family), "the run's processes to end", timeout=25)
    assert (len(family) >= 3, ending(server, run.id).name) == (True, "Cancelled")
    assert not (tmp_path / "out/commits").exists()
