"""`rows` against `known`: the table `state` says of each row that it is rejected, or how to get its sample.

It has the ledger's columns, and n, `action` (fetch, relabel or copy) and `home`, the lot that holds the sample now.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from shardwright.dataset.database import Database
from shardwright.dataset.ledger import MEASURES
from shardwright.errors import BadRowError
from shardwright.refresh.building.fetch import decode_text
from shardwright.refresh.planning.previous import Rank
from shardwright.samples import thresholds
from shardwright.samples.length import Extent, measure
from shardwright.samples.schema import Blueprint, text_hash
from shardwright.storage import Storage

_FROM_TEXT = ("text_hash", "length", "num_tokens", "unknown_tokens")
_PLACE = ("shard", '"offset"', "size", "checksum")
_JUDGED = pa.schema(
    [
        ("n", pa.int64()),
        *((c, pa.string()) for c in ("reason", "detail", "rule", "text_hash")),
        *((c, pa.int64()) for c in _FROM_TEXT[1:]),
    ]
)
_ABOUT_THE_MEDIA = ("unreadable", "truncated", "empty", "too_large")
_PASSING = ("missing", "crashed", "timeout")

# What is known of each row whose media is unchanged. This run's own result counts whatever its fingerprints: it has
# none where a file changed while it was read.
_MATCHED = f"""
CREATE OR REPLACE TABLE matched AS
SELECT r.n, k.* EXCLUDE (id, key, source, path, speaker, label, dataset_id, files, source_bytes),
    k.rank = {Rank.THIS_RUN:d} AS is_new,
    is_new OR k.labels_fingerprint IS NOT DISTINCT FROM r.labels_fingerprint AS same_labels
FROM rows r JOIN known k USING (key)
WHERE r.reason IS NULL AND r.file_reason IS NULL AND (k.rank = {Rank.THIS_RUN:d} OR (
    k.media_fingerprint = r.media_fingerprint
    AND coalesce(k.limits_fingerprint = $limits, true)
    AND coalesce(k.source_width * k.source_height <= $pixels, true)
    AND coalesce(k.num_samples <= $samples, true)))
"""
_THE_BEST = """
QUALIFY row_number() OVER (PARTITION BY r.n
    ORDER BY NOT is_new, k.lot IS NULL, NOT same_labels, k.media_hash IS NULL, k.rank, k.lot DESC) = 1
"""
_MEASURED = f"""
SELECT m.n, m.same_labels, m.num_tokens, m.num_samples, m.ref_num_samples, m.width, m.height,
    least(m.source_width, m.source_height), CASE WHEN m.encoder_fingerprint = $encoder THEN m.num_frames END,
    m.ref_num_frames, r.label, r.source,
    CASE WHEN NOT same_labels THEN l.text END, CASE WHEN NOT same_labels THEN l.text_url END
FROM matched m JOIN rows r USING (n) JOIN listed l USING (n)
WHERE m.media_hash NOT NULL AND (NOT same_labels OR (
    $has_limits AND NOT ($same_limits AND m.rank = {Rank.PARENT:d} AND m.status = 'kept')))
"""
# Earlier rejections that still hold. A limit and dedup are judged anew, and what may pass by itself is tried again.
_STILL_REJECTED = f"""
FROM matched WHERE reason NOT NULL AND (is_new
    OR (media_hash IS NULL AND reason IN {_ABOUT_THE_MEDIA})
    OR (same_labels AND (rule = 'filter.function' OR (rule IS NULL AND reason NOT IN {_PASSING}))))
"""
# A row's first rejection counts. `labels` says which labels it is about: the row's present ones, or the known ones.
_VERDICTS = f"""
CREATE OR REPLACE TABLE verdicts AS FROM (
    SELECT n, 1 AS turn, reason, detail, rule, NULL AS labels FROM rows WHERE reason NOT NULL
    UNION ALL SELECT n, 2, reason, detail, rule, 'known' FROM estimated
    UNION ALL SELECT n, 3, file_reason, file_detail, NULL, NULL FROM rows WHERE file_reason NOT NULL
    UNION ALL SELECT n, 4, reason, detail, rule, 'present' FROM judged WHERE reason NOT NULL
    UNION ALL SELECT n, 5, reason, detail, rule, 'known' {_STILL_REJECTED})
QUALIFY row_number() OVER (PARTITION BY n ORDER BY turn) = 1
"""
_STATE = f"""
CREATE OR REPLACE TABLE state AS
SELECT r.n, r.id, r.key, r.source, r.path, r.split, r.speaker, r.label, r.dataset_id, v.reason, v.detail, v.rule,
    CASE WHEN v.reason IS NULL THEN 'kept' ELSE 'rejected' END AS status,
    CASE WHEN v.reason NOT NULL THEN NULL WHEN m.lot IS NULL THEN 'fetch' WHEN m.same_labels THEN 'copy'
        ELSE 'relabel' END AS action,
    CASE WHEN action <> 'fetch' AND m.split = r.split THEN m.lot END AS home,
    {", ".join(f"CASE WHEN r.reason IS NULL THEN r.{c} END AS {c}" for c in ("files", "source_bytes"))},
    CASE WHEN r.reason IS NULL AND (m.n IS NULL OR m.media_fingerprint NOT NULL) THEN r.stamp END AS stamp,
    CASE WHEN action = 'fetch' THEN r.media_fingerprint ELSE m.media_fingerprint END AS media_fingerprint,
    CASE WHEN action IN ('fetch', 'relabel') OR (v.labels = 'present' AND NOT m.same_labels) THEN r.labels_fingerprint
        ELSE m.labels_fingerprint END AS labels_fingerprint,
    m.limits_fingerprint, {", ".join(f"m.{c}" for c in MEASURES)},
    {", ".join(f"CASE WHEN m.same_labels OR v.labels = 'known' THEN m.{c} ELSE j.{c} END AS {c}" for c in _FROM_TEXT)},
    {", ".join(f"CASE WHEN action <> 'fetch' THEN m.{c} END AS {c}" for c in _PLACE)}
FROM rows r LEFT JOIN verdicts v USING (n) LEFT JOIN matched m USING (n) LEFT JOIN judged j USING (n)
"""


def compare(db: Database, storage: Storage, blueprint: Blueprint, same_limits: bool) -> None:
    """With `same_limits`, what the last version kept needs no judging again."""
    recipe = blueprint.recipe
    several = db.value("SELECT count(*) FROM learnt")
    db.run(
        _MATCHED + (_THE_BEST if several else ""),
        limits=blueprint.limit_settings,
        pixels=recipe.limits.pixels,
        samples=recipe.limits.seconds * recipe.audio.sample_rate + 1,
    )
    db.create("judged", _JUDGED.empty_table())
    if blueprint.limits or recipe.dedup:
        with ThreadPoolExecutor(32) as threads:
            facts = {"has_limits": bool(blueprint.limits), "same_limits": same_limits}
            for batch in db.batches(_MEASURED, encoder=blueprint.encoder_fingerprint, **facts):
                files = {f[0]: threads.submit(storage.read, f[-1]) for f in batch if f[-1]}
                verdicts = (_judge(blueprint, fields, files.get(fields[0])) for fields in batch)
                db.insert_tuples("judged", _JUDGED, list(filter(None, verdicts)))
    db.run(_VERDICTS)
    db.run(_STATE)
    db.run("DROP TABLE matched; DROP TABLE verdicts")


def _judge(blueprint: Blueprint, fields: tuple[Any, ...], text_file: Future[bytes] | None) -> tuple[Any, ...] | None:
    """Apply the limits to a row whose media has been measured, with no fetch. None if there is nothing new to say."""
    n, same_labels, tokens, *measures, label, source, text, _ = fields
    digest = unknown = None
    if not same_labels:
        try:
            text, ids = blueprint.tokenize(
                decode_text(text_file.result(), source, blueprint.recipe) if text_file else text
            )
        except (BadRowError, FileNotFoundError):
            return None  # the worker will say what is wrong
        if text_file and not text and not blueprint.recipe.text.allow_missing:
            return None
        digest, (tokens, unknown) = text_hash(text, label), blueprint.count_tokens(ids)
    extent = Extent(tokens or 0, *(value or 0 for value in measures))
    verdict = thresholds.judge(extent, blueprint.recipe, blueprint.limits)
    if verdict is None and same_labels:
        return None
    return n, *(verdict or (None, None, None)), digest, measure(extent, blueprint.recipe), tokens, unknown
