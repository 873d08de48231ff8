"""The main job: make a destination agree with its recipe."""

from functools import partial

from prefect import flow

from shardwright import urls
from shardwright.choices import Gate
from shardwright.errors import BlockedError
from shardwright.flows.parameters import Location, hiding_credentials, read_block, run_name
from shardwright.recipe import load_recipe
from shardwright.recipe.credentials import refuse_credentials
from shardwright.recipe.loading import with_segment
from shardwright.refresh.options import Options
from shardwright.refresh.publishing.summary import Summary
from shardwright.refresh.run import refresh
from shardwright.tasks.refresh import AsTasks
from shardwright.tasks.reporting import report_blocked, report_build, run_log
from shardwright.tasks.validation import check_deployment


@hiding_credentials
@flow(name="refresh-dataset", flow_run_name=run_name("refresh"), persist_result=False)
def refresh_dataset(
    recipe: Location | None = None,
    overrides: list[str] | None = None,
    allow: list[Gate] | None = None,
    dry_run: bool = False,
    remix: bool = False,
    workers: int | None = None,
    dask: str | None = None,
    recheck: bool = False,
    segment: bool = False,
) -> Summary:
    """Build what changed in the sources, validate it, and publish a new version.

    Args:
        recipe: The recipe's YAML file: an absolute path, or a URL such as s3://configs/speech.yaml.
        overrides: Recipe keys to change for this run, each as KEY=VALUE, such as filter.max_length=512.
        allow: Gates to pass this once: broken, shrink or hold.
        dry_run: Only say what would be fetched, rewritten and removed.
        remix: Rewrite every shard in shuffled order, by copying.
        workers: Worker processes; by default one for each core.
        dask: The address of a Dask scheduler to build the shards on.
        recheck: Read, decode and judge every file again, and publish only what differs.
        segment: Cut every source's long recordings into clips.
    """
    refuse_credentials(overrides or ())
    load = partial(load_recipe, recipe or None, with_segment(overrides or (), segment), read_block)
    settings = load()
    if settings.validation.deployment:
        check_deployment(settings.validation.deployment)
    # The validating deployment needs the recipe only for its credentials, and may not see this machine's files.
    orchestrator = AsTasks(urls.absolute(recipe) if recipe and settings.storage_options else None)
    options = Options(allow or (), dry_run, remix, recheck, workers, dask)
    try:
        with run_log():
            summary = refresh(settings, load, options, orchestrator)
    except BlockedError as error:
        report_blocked(error, settings.destination)
        raise
    report_build(summary)
    return summary
