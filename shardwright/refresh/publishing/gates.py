"""Checks that stop a version which is valid but probably not what anyone wants."""

from collections.abc import Collection, Iterator
from typing import Any

from shardwright.dataset.database import Database
from shardwright.dataset.info import Info
from shardwright.dataset.log import Entry
from shardwright.errors import BROKEN, BlockedError
from shardwright.refresh.publishing.losses import ALWAYS_TOLERATED, Side, first_loss

GATES = ("broken", "shrink", "hold")
_COUNTS = f"""
SELECT source, count(*), count(*) FILTER (reason IN {BROKEN}), count(*) FILTER (reason = 'bad_row'),
    count(*) FILTER (reason = 'excluded')
FROM ledger GROUP BY source ORDER BY source
"""


def check_hold(entry: Entry, allow: Collection[str], hold_at_start: int | None) -> None:
    if entry.hold is not None and not ("hold" in allow and entry.hold == hold_at_start):
        raise BlockedError(
            f"The dataset is held at version {entry.version} since a rollback, which this build would undo. "
            "Once the source is mended, go on with --allow hold."
        )


def problems(db: Database, before: Side | None, after: Side, allow: Collection[str]) -> Iterator[str]:
    rows, kept = db.run("SELECT count(*), count(*) FILTER (status = 'kept') FROM ledger")[0]
    if not kept:
        yield f"All {rows:,} rows were rejected. {_commonest(db, 'true')}"
        return
    if "broken" not in allow:
        yield from _broken(db, after.recipe["gates"]["max_broken"])
    if before is not None and "shrink" not in allow and (loss := first_loss(db, before, after)):
        yield loss


def side_of(info: Info, ledger: str) -> Side:
    is_dictionary = bool(info.tokenizer and info.tokenizer.symbols)  # which ends even an empty text with |
    return Side(ledger, info.recipe, info.code.get("function"), blank_tokens=int(is_dictionary))


def _broken(db: Database, share: float) -> Iterator[str]:
    for name, rows, broken, malformed, excluded in db.run(_COUNTS):
        if broken <= max(ALWAYS_TOLERATED, share * rows):
            # Nobody looks at an excluded row's file, so such rows must not water the broken files down.
            broken, rows = broken - malformed, rows - excluded
        if broken > max(ALWAYS_TOLERATED, share * rows):
            example = _commonest(db, f"source = $source AND reason IN {BROKEN}", source=name)
            yield (
                f"{broken:,} of the {rows:,} rows of the source {name} are broken, more than gates.max_broken "
                f"({share:.0%}). {example} Mend the source, or go on with --allow broken."
            )


def _commonest(db: Database, condition: str, **parameters: Any) -> str:
    reason, rows, (name, detail) = db.run(
        f"""SELECT reason, count(*), min((id, detail)) FROM ledger WHERE status = 'rejected' AND {condition}
        GROUP BY reason ORDER BY 2 DESC, 1 LIMIT 1""",
        **parameters,
    )[0]
    return f"The commonest reason is {reason} ({rows:,}), as for {name}: {detail.removeprefix(name + ': ')}."
