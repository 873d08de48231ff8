"""Warnings about what becomes of the rows. A dry run gives them too, for what it can foresee.

Warnings stand in the report, so none names an excluded row.
"""

from collections.abc import Iterator

from shardwright.dataset.database import Database
from shardwright.progress import count
from shardwright.recipe import Recipe

_NAMED = 20
_EMPTY = "SELECT {column} FROM {table} GROUP BY ALL HAVING count(reason) = count(*) ORDER BY ALL"
_CAUSES = "SELECT reason, count(*), min(detail) FROM {table} WHERE {column} = $name GROUP BY ALL ORDER BY 2 DESC, 1"
_RETURNING = """
SELECT count(*), min(now.id) FROM {table} now JOIN parent USING (key)
WHERE now.status = 'kept' AND parent.reason = 'excluded'
"""
_WITH_AN_EXCLUDED_REFERENCE = f"""
WITH referring AS (
    SELECT n FROM listed WHERE ref_url IN (SELECT url FROM listed
        WHERE ends_with(rule, '.exclude') OR rule = 'filter.blocklist'))
SELECT count(*), min(now.id, {_NAMED}) FROM referring JOIN rows USING (n) JOIN {{table}} now USING (key)
WHERE now.status = 'kept'
"""
_IN_PLACE_OF_AN_EXCLUDED = f"""
SELECT count(*), min(now.id, {_NAMED}) FROM {{table}} now JOIN parent USING (key)
WHERE now.status = 'kept' AND parent.duplicate_of IN (SELECT id FROM {{table}} WHERE reason = 'excluded')
"""


def row_warnings(db: Database, recipe: Recipe, table: str) -> list[str]:
    """`table` has a status for every row."""
    return [*_empty(db, table), *_undrawn(db, recipe, table), *_exclusions(db, recipe, table)]


def _empty(db: Database, table: str) -> Iterator[str]:
    for column in ("source", "split"):
        for (name,) in db.run(_EMPTY.format(column=column, table=table)):
            causes = db.run(_CAUSES.format(column=column, table=table), name=name)
            rows, (reason, most, detail) = sum(cause[1] for cause in causes), causes[0]
            yield (
                f"The {column} {name} comes out empty: all its rows are rejected, {most:,} of {rows:,} as {reason} "
                f"({detail})."
            )


def _undrawn(db: Database, recipe: Recipe, table: str) -> Iterator[str]:
    """Splits with a fraction that no row fell into."""
    if not recipe.splits.fractions:
        return
    present = {split for (split,) in db.run(f"SELECT DISTINCT split FROM {table}")}
    undrawn = ", ".join(name for name, share in recipe.splits.fractions.items() if share and name not in present)
    if not undrawn:
        return
    given = db.run("SELECT source, list(DISTINCT coalesce(split, 'train')) FROM listed GROUP BY source ORDER BY source")
    if any("train" in splits for _, splits in given):
        yield f"No sample fell into the split {undrawn}. Raise its fraction, or change splits.salt or splits.by."
        return
    names = sorted({split for _, splits in given for split in splits})
    remedy = "To draw from one of those, make it a source of its own, with split: train."
    if len(recipe.sources) == len(names) == 1:
        remedy = "To draw from that, add --set sources.0.split=train"
    yield (
        f"No sample fell into the split {undrawn}: it is drawn from train, and the sources' rows are all in "
        f"{', '.join(names)}. {remedy}"
    )


def _exclusions(db: Database, recipe: Recipe, table: str) -> Iterator[str]:
    returning, example = db.run(_RETURNING.format(table=table))[0]
    if returning:
        yield (
            f"Excluded in the last version, and now brought back: {count(returning, 'row')}, such as {example}. If "
            "that is not meant, check filter.blocklist and filter.columns: --set replaces a list, and does not add "
            "to it."
        )
    if not any(own.columns or own.blocklist for own in (recipe.filter, *recipe.filters.values())):
        return
    copies, examples = db.run(_IN_PLACE_OF_AN_EXCLUDED.format(table=table))[0]
    if copies:
        yield (
            f"Left out before as copies of rows that are now excluded, and kept in their place: "
            f"{count(copies, 'row')}, such as {', '.join(examples)}. For a takedown, exclude them too."
        )
    referring, examples = db.run(_WITH_AN_EXCLUDED_REFERENCE.format(table=table))[0]
    if referring:
        more = f" and {referring - _NAMED:,} more" if referring > _NAMED else ""
        yield (
            f"An excluded row's clip stays in the dataset as the reference clip of {count(referring, 'row')}: "
            f"{', '.join(examples)}{more}. To erase that voice, exclude them too, or give them another reference."
        )
