"""Naming a recipe's deployments, so that those of another recipe on the same server are left alone."""

import os
import re

from prefect import get_client
from prefect.exceptions import ObjectNotFound

from shardwright import urls


def choose_prefix() -> dict[str, str]:
    """A step of deployments/prefect.yaml. A server's first recipe has no prefix, and later ones their file's name.

    It exits with its message, which `prefect deploy` would otherwise bury in a traceback.
    """
    recipe, name = os.environ.get("SHARDWRIGHT_RECIPE", ""), os.environ.get("SHARDWRIGHT_NAME")
    if not (urls.is_url(recipe) or os.path.isabs(recipe)):
        raise SystemExit("Set SHARDWRIGHT_RECIPE to the recipe's absolute path or URL, as the workers see it.")
    if name is not None:
        return {"prefix": name and f"{name}-"}
    own = re.sub(r"[^\w.-]+", "-", urls.name(recipe).rpartition(".")[0]) + "-"
    taken = {prefix: deployed_recipe(f"{prefix}nightly") or deployed_recipe(f"{prefix}manual") for prefix in ("", own)}
    for wanted in (recipe, None):
        for prefix, other in taken.items():
            if other == wanted:
                return {"prefix": prefix}
    raise SystemExit(f"{own}nightly is deployed for {taken[own]}. Set SHARDWRIGHT_NAME to a name for this recipe.")


def deployed_recipe(name: str) -> str | None:
    with get_client(sync_client=True) as client:
        try:
            return str(client.read_deployment_by_name(f"refresh-dataset/{name}").parameters.get("recipe"))
        except ObjectNotFound:
            return None
