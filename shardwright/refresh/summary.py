"""What a build returns, and `--json` prints."""

import time
from typing import Any

from shardwright.dataset.info import Info
from shardwright.refresh.attempt import Attempt
from shardwright.refresh.planning.previous import Rank
from shardwright.refresh.publishing.outcomes import outcome_warnings

Summary = dict[str, Any]
_DRY_RUN = """
SELECT (SELECT count(*) FROM rows), count(*) FILTER (action = 'fetch'),
    coalesce(sum(source_bytes) FILTER (action = 'fetch'), 0),
    count(*) FILTER (action = 'relabel'), count(*) FILTER (action = 'copy'),
    (SELECT count(*) FROM parent ANTI JOIN (FROM state WHERE status = 'kept') USING (key) WHERE status = 'kept')
FROM work
"""
_RECHECKED = """
SELECT count(*), coalesce(sum(source_bytes), 0) FROM rows ANTI JOIN estimated USING (n)
WHERE reason IS NULL AND file_reason IS NULL
"""


def summarise(attempt: Attempt, info: Info, published: bool) -> Summary:
    current = attempt.version if published else attempt.parent
    inherited = {lot.shard.name for lot in attempt.known.lots if lot.rank == Rank.PARENT}
    written = attempt.shards_of_rank(Rank.THIS_RUN) - inherited
    fields = info.model_dump(
        mode="json",
        include={"kind", "rows", "kept", "rejected", "hours", "splits", "sources", "changes", "notes", "warnings"},
    )
    return {
        "version": current.info.version if current else None,
        "published": published,
        **fields,
        "classes": len(info.class_ids),
        "fetched": attempt.run.fetched,
        "shards": len(info.shards),
        "shards_written": len(written),
        "bytes": sum(shard.bytes for shard in info.shards),
        "bytes_written": sum(shard.bytes for shard in info.shards if shard.name in written),
        "validation": info.validation or (current.info.validation if current else None),
        "destination": attempt.store.destination,
        "folder": current.url() if current else None,
        "seconds": round(time.monotonic() - attempt.run.started, 2),
    }


def summarise_dry_run(attempt: Attempt) -> Summary:
    rows, fetch, fetch_bytes, relabel, copy, remove = attempt.db.run(_DRY_RUN)[0]
    if attempt.run.recheck:  # what differs, and so what is written, shows only then
        fetch, fetch_bytes = attempt.db.run(_RECHECKED)[0]
    inherited = attempt.parent.info.shards if attempt.parent else []
    return {
        "version": attempt.entry.version or None,
        "published": False,
        "dry_run": True,
        "rows": rows,
        "rejected": dict(attempt.db.run("SELECT reason, count(*) FROM settled GROUP BY reason ORDER BY 2 DESC, 1")),
        "fetched": attempt.run.fetched,
        "shards_written": 0,
        "would": {
            "fetch": fetch,
            "fetch_bytes": int(fetch_bytes),
            "relabel": relabel,
            "copy": copy,
            "remove": remove,
            "rewrite_shards": len(inherited) - len(attempt.shards_of_rank(Rank.PARENT)),
            "write_shards": attempt.planned_units,
        },
        "held": attempt.entry.hold is not None,
        "warnings": [*attempt.warnings, *outcome_warnings(attempt.db, attempt.run.recipe, "state")],
        "destination": attempt.store.destination,
    }
