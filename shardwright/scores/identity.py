"""Which scores a recipe means, and their fingerprints. Nothing here loads a model."""

import os
from collections.abc import Collection

from shardwright.dataset.ledger import COLUMNS, SCORE_RECORDS
from shardwright.errors import UsageError
from shardwright.inference.identity import commit_of, files_in, fingerprint_of, weights_named_in
from shardwright.recipe import Recipe
from shardwright.recipe.scores import BUILT_IN, Score
from shardwright.samples.code import Code
from shardwright.samples.scores import SIGNATURE, ScoreIdentity

_SIGNATURE_REVISION = 1  # raise it when a signature comes to be made otherwise


def identify_scores(recipe: Recipe, kind: str) -> list[ScoreIdentity]:
    """With the signature, if the recipe needs one."""
    scores = [_identify(name, settings, kind) for name, settings in recipe.all_scores.items()]
    if recipe.dedup == "near":
        scores.append(ScoreIdentity(SIGNATURE, fingerprint_of([SIGNATURE, _SIGNATURE_REVISION], []), "media", Score()))
    return scores


def check_inputs(scores: Collection[ScoreIdentity], members: Collection[str]) -> None:
    for score in scores:
        if score.looks_at == "text" and "text" not in members:
            raise UsageError(f"The score {score.name} needs texts, and the sources have none. Remove it.")


def _identify(name: str, settings: Score, kind: str) -> ScoreIdentity:
    key = f"scores.{name}"
    if name in (*COLUMNS, SCORE_RECORDS, SIGNATURE):
        raise UsageError(f'{key}: the ledger has a use of its own for the name "{name}". Choose another.')
    if settings.function:
        code = Code.find(f"{key}.function", settings.function)
        facts = [code.fingerprint, settings.options, settings.revision]
        return ScoreIdentity(name, fingerprint_of(facts, weights_named_in(settings.options)), "sample", settings, code)
    built_in, files = BUILT_IN[name], []
    if built_in.kind != kind:
        others = ", ".join(other for other, one in BUILT_IN.items() if one.kind == kind)
        raise UsageError(f"The score {name} does not apply to {kind}. Remove it, or choose among {others}.")
    model, revision = settings.model or built_in.model, settings.revision
    if model and os.path.isdir(model):
        files = files_in(model)
    elif model:
        revision = commit_of(f"{key}.model", model, revision, "a speech model's name or folder")
    fingerprint = fingerprint_of([name, built_in.revision, settings.options, revision], files)
    return ScoreIdentity(
        name, fingerprint, built_in.looks_at, settings.model_copy(update={"model": model, "revision": revision})
    )
