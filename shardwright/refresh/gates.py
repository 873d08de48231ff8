"""Checks that stop a version which is valid but probably not what anyone wants."""

from collections.abc import Collection, Iterator
from typing import Any

from shardwright.dataset.info import Info
from shardwright.dataset.log import Entry
from shardwright.errors import BROKEN, BlockedError
from shardwright.recipe import Recipe
from shardwright.refresh.database import Database
from shardwright.refresh.own_filter import BY_FUNCTION

GATES = ("broken", "shrink", "hold")
_ALWAYS_TOLERATED = 10
# A sample is excused if a changed setting took it away: its source left the recipe, a filter now rejects it, or it
# moved to another split.
_LOSSES = """
WITH before AS (
    SELECT p.{column} AS name, count(*) AS samples, count(*) FILTER (
        NOT list_contains($sources, p.source)
        OR ($filters_changed AND n.status = 'rejected' AND NOT list_contains($broken, n.reason))
        OR (n.detail = $by_function AND $function_changed)
        OR ($splits_changed AND n.{column} <> p.{column})) AS excused
    FROM parent p LEFT JOIN ledger n USING (key) WHERE p.status = 'kept' GROUP BY ALL
), now AS (SELECT {column} AS name, count(*) AS remaining FROM ledger WHERE status = 'kept' GROUP BY ALL)
SELECT name, samples, samples - excused - coalesce(remaining, 0), remaining IS NULL FROM before
    LEFT JOIN now USING (name) ORDER BY name
"""


def check_hold(entry: Entry, allow: Collection[str], hold_at_start: int | None) -> None:
    if entry.hold is not None and not ("hold" in allow and entry.hold == hold_at_start):
        raise BlockedError(
            f"The dataset is held at version {entry.version} since a rollback, which this build would undo. "
            "Once the source is mended, go on with --allow hold."
        )


def problems(db: Database, info: Info, parent: Info | None, recipe: Recipe, allow: Collection[str]) -> Iterator[str]:
    if not info.kept:
        yield f"All {info.rows:,} rows were rejected. {_commonest(db, 'true')}"
        return
    for name, source in info.sources.items() if "broken" not in allow else ():
        if source.broken > max(_ALWAYS_TOLERATED, recipe.gates.max_broken * source.rows):
            example = _commonest(db, "source = $source AND list_contains($broken, reason)", source=name, broken=BROKEN)
            yield (
                f"{source.broken:,} of the {source.rows:,} rows of the source {name} are broken, more than "
                "gates.max_broken "
                f"({recipe.gates.max_broken:.0%}). {example} Mend the source, or go on with --allow broken."
            )
    if parent is not None and "shrink" not in allow:
        yield from _shrunk(db, info, parent, recipe)


def _shrunk(db: Database, info: Info, parent: Info, recipe: Recipe) -> Iterator[str]:
    now, before = info.recipe, parent.recipe

    def changed(keys: Collection[str], source_keys: Collection[str]) -> bool:
        old = {source["name"]: source for source in before["sources"]}
        in_sources = any(old.get(s["name"], s).get(key) != s[key] for s in now["sources"] for key in source_keys)
        return in_sources or any(before.get(key) != now[key] for key in keys)

    for column in ("source", "split"):
        for name, samples, lost, emptied in db.run(
            _LOSSES.format(column=column),
            sources=[source.name for source in recipe.sources],
            broken=BROKEN,
            by_function=BY_FUNCTION,
            function_changed=info.code.get("function") != parent.code.get("function"),
            filters_changed=changed(
                ("filter", "length", "text", "dedup", "limits", "audio", "image", "encoder"), ("columns",)
            ),
            splits_changed=changed(("splits",), ("split", "columns")),
        ):
            if (emptied and lost > 0) or lost > max(_ALWAYS_TOLERATED, recipe.gates.max_shrink * samples):
                how_many = "all" if emptied else f"{lost:,} of"
                yield (
                    f"The {column} {name} would lose {how_many} its {samples:,} samples. If that is right, go on with "
                    "--allow shrink."
                )
                return


def _commonest(db: Database, condition: str, **parameters: Any) -> str:
    reason, rows, (name, detail) = db.run(
        f"""SELECT reason, count(*), min((id, detail)) FROM ledger WHERE status = 'rejected' AND {condition}
        GROUP BY reason ORDER BY 2 DESC, 1 LIMIT 1""",
        **parameters,
    )[0]
    return f"The commonest reason is {reason} ({rows:,}), as for {name}: {detail.removeprefix(name + ': ')}."
