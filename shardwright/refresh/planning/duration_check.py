"""Rejecting rows by their manifest's duration, unfetched, once a few decoded ones show that it can be trusted."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from shardwright.dataset.database import Database
from shardwright.refresh.planning.assign import fetches
from shardwright.refresh.row_task import Work
from shardwright.samples import thresholds
from shardwright.samples.length import Extent
from shardwright.samples.schema import Blueprint

_PROBES = 3
ESTIMATED = pa.schema([("n", pa.int64()), *((name, pa.string()) for name in thresholds.Verdict._fields)])
_CLAIMS = """
SELECT n, r.duration, r.ref_duration, k.num_tokens, CASE WHEN k.num_tokens IS NULL THEN l.text END
FROM rows r JOIN listed l USING (n)
LEFT JOIN (SELECT key, labels_fingerprint, max(num_tokens) AS num_tokens FROM known GROUP BY ALL) k USING (key,
    labels_fingerprint)
WHERE r.reason IS NULL AND r.duration > 0 AND r.duration < 1e12
"""
# The files that are likeliest to pass after all: the smallest of the long ones and the largest of the short ones.
_CHOOSE = f"""
CREATE TABLE probes AS SELECT n FROM estimated e JOIN rows r USING (n) JOIN listed l USING (n)
WHERE r.file_reason IS NULL AND l.stop IS NULL
QUALIFY row_number() OVER (PARTITION BY r.source, e.reason
    ORDER BY CASE e.reason WHEN 'too_long' THEN r.source_bytes ELSE -r.source_bytes END, r.key) <= {_PROBES}
"""
_UNSEEN = """
CREATE TABLE unseen AS FROM probes JOIN rows USING (n) ANTI JOIN known USING (key, media_fingerprint)
"""
_SEEN = """
SELECT r.source, r.id, r.duration, l.text, max(k.num_samples), max(k.ref_num_samples)
FROM probes JOIN rows r USING (n) JOIN listed l USING (n) JOIN known k USING (key, media_fingerprint)
WHERE k.num_samples NOT NULL GROUP BY ALL ORDER BY r.id
"""


def estimate(db: Database, blueprint: Blueprint, decode: Callable[[Sequence[Work]], object]) -> list[str]:
    """Fill the table `estimated`, and return warnings. `decode` adds what it finds to `known`."""
    if blueprint.kind != "audio" or not blueprint.limits:
        return []
    recipe, rate = blueprint.recipe, blueprint.recipe.audio.sample_rate
    needs_tokens = any("duration" not in limit.key for limit, _ in blueprint.limits)

    def judge(
        text: str | None, tokens: int | None, samples: int, reference: int, estimated: bool
    ) -> thresholds.Verdict | None:
        tokens = len(blueprint.tokenize(text)[1]) if tokens is None and needs_tokens else tokens
        return thresholds.judge(Extent(tokens or 0, samples, reference), recipe, blueprint.limits, estimated)

    for batch in db.batches(_CLAIMS):
        verdicts = (
            (n, judge(text, tokens, round(seconds * rate), round(min(max(reference or 0, 0), 1e12) * rate), True))
            for n, seconds, reference, tokens, text in batch
        )
        db.insert_tuples("estimated", ESTIMATED, [(n, *verdict) for n, verdict in verdicts if verdict])
    # Without its reference clip's duration, a row may be longer than it seems.
    db.run(
        "DELETE FROM estimated WHERE reason = 'too_short' AND n IN (SELECT n FROM listed WHERE ref_url NOT NULL AND "
        "ref_duration IS NULL)"
    )
    db.run(_CHOOSE)
    db.run(_UNSEEN)
    decode(list(fetches(db, "unseen")))
    wrong = {}
    for source, name, claimed, text, samples, reference in db.run(_SEEN):
        if source not in wrong and judge(text, None, samples, reference or 0, False) is None:
            wrong[source] = (
                f"The durations of the source {source} are wrong, and were ignored: "
                f"{name} lasts {samples / rate:.2f} s, "
                f"not {claimed:g}. They should be in seconds."
            )
            db.run(
                "DELETE FROM estimated WHERE n IN (SELECT n FROM listed WHERE source = $source AND stop IS NULL)",
                source=source,
            )
    return list(wrong.values())
