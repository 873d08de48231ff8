"""What the flows' parameters share: locations, readable run names, and keeping credentials out."""

import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from prefect import Flow
from prefect.runtime import flow_run
from prefect.utilities.asyncutils import run_coro_as_sync
from prefect.utilities.templating import resolve_block_document_references
from pydantic import BeforeValidator

from shardwright import urls
from shardwright.dataset.store import Store
from shardwright.errors import UsageError
from shardwright.recipe.credentials import holds_credential, refuse_credentials
from shardwright.recipe.loading import load_storage

F = TypeVar("F", bound=Flow[..., Any])
Location = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]


def run_name(verb: str) -> Callable[[], str]:
    def name() -> str:
        given = {name: hidden(value) for name, value in flow_run.parameters.items()}
        overridden = [text for text in given.get("overrides") or () if text.startswith("destination=")]
        location = str(given.get("destination") or "".join(overridden[-1:]) or given.get("recipe") or "").strip("\"'/")
        subject = (
            urls.name(location.removeprefix("destination="))
            .partition("?")[0]
            .removesuffix(".yaml")
            .removesuffix(".yml")
        )
        return f"{verb} {subject} {datetime.now(UTC):%Y-%m-%d %H:%M}"

    return name


def hidden(value: Any) -> Any:
    if isinstance(value, list | tuple | set):
        return [hidden(item) for item in value]
    if isinstance(value, dict):
        return "***"
    return "***" if isinstance(value, str) and holds_credential(value) else value


class _HidingFlow(Flow[..., Any]):
    """Prefect stores a call's parameters before the flow can refuse them, and a deployment's before any call."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return super().serialize_parameters({name: hidden(value) for name, value in parameters.items()})

    def with_options(self, **options: Any) -> Flow[..., Any]:
        return hiding_credentials(super().with_options(**options))  # Prefect makes a plain Flow

    def to_deployment(self, *arguments: Any, **options: Any) -> Any:
        _refuse_in_deployment(options)
        return super().to_deployment(*arguments, **options)

    async def ato_deployment(self, *arguments: Any, **options: Any) -> Any:
        _refuse_in_deployment(options)
        return await super().ato_deployment(*arguments, **options)


def _refuse_in_deployment(options: dict[str, Any]) -> None:
    schedules = [options.get("schedule"), *(options.get("schedules") or ())]
    for parameters in (options.get("parameters"), *(getattr(one, "parameters", None) for one in schedules)):
        for value in (parameters or {}).values():
            refuse_credentials([str(item) for item in (value if isinstance(value, list | tuple) else [value])])


def hiding_credentials(flow: F) -> F:
    """By its class, which copies and pickles keep."""
    flow.__class__ = _HidingFlow  # type: ignore[assignment]
    return flow


def read_block(reference: str) -> Any:
    try:
        return run_coro_as_sync(resolve_block_document_references(f"{{{{ {reference} }}}}"))
    except Exception as error:  # Prefect has several for a name that leads nowhere
        raise UsageError(
            f"Cannot read {reference} from Prefect ({type(error).__name__}). Create the block, or correct its name."
        ) from None


def open_store(recipe: str | None, locations: Sequence[str | None]) -> Store:
    return Store(*load_storage(recipe, locations, read_block))
