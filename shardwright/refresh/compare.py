"""`rows` against `known`: the table `state` says of each row that it is rejected, or how to get its sample."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from shardwright.dataset.ledger import MEASURES
from shardwright.errors import BadRowError
from shardwright.refresh.database import Database
from shardwright.refresh.fetch import decode_text
from shardwright.refresh.known import Rank
from shardwright.refresh.own_filter import BY_FUNCTION
from shardwright.samples import filters
from shardwright.samples.blueprint import Blueprint, text_hash
from shardwright.samples.length import Extent, measure
from shardwright.storage import Storage

_FROM_TEXT = ("text_hash", "length", "num_tokens", "unknown_tokens")
_PLACE = ", ".join(
    f"""CASE WHEN action <> 'fetch' THEN m."{c}" END AS "{c}" """ for c in ("shard", "offset", "size", "checksum")
)
_JUDGED = pa.schema(
    [
        ("n", pa.int64()),
        *((c, pa.string()) for c in ("reason", "detail", "text_hash")),
        *((c, pa.int64()) for c in _FROM_TEXT[1:]),
    ]
)

# The best account of each row whose media is unchanged.
_MATCHED = f"""
CREATE OR REPLACE TABLE matched AS
SELECT r.n, k.* EXCLUDE (id, key, source, path, speaker, label, dataset_id, files, source_bytes),
    k.labels_fingerprint = r.labels_fingerprint AS same_labels
FROM rows r JOIN known k USING (key)
WHERE r.reason IS NULL AND r.file_reason IS NULL AND (k.rank = {Rank.THIS_RUN:d} OR (
    k.media_fingerprint = r.media_fingerprint
        || CASE WHEN k.reason = 'too_large' AND k.media_hash IS NULL THEN $limit_settings ELSE '' END
    AND coalesce(k.source_width * k.source_height <= $pixels, true) AND coalesce(k.num_samples <= $samples, true)))
"""
_BEST = f"""QUALIFY row_number() OVER (PARTITION BY r.n
    ORDER BY k.rank > {Rank.THIS_RUN:d}, k.lot IS NULL, NOT same_labels, k.media_hash IS NULL, k.rank,
        k.lot DESC) = 1"""
_MEASURED = f"""
SELECT m.n, m.same_labels, m.num_tokens, m.num_samples, m.ref_num_samples, m.width, m.height,
    least(m.source_width, m.source_height), CASE WHEN m.encoder_fingerprint = $encoder THEN m.num_frames END,
    m.ref_num_frames, r.label, r.source,
    CASE WHEN NOT same_labels THEN l.text END, CASE WHEN NOT same_labels THEN l.text_url END
FROM matched m JOIN rows r USING (n) JOIN listed l USING (n)
WHERE m.media_hash NOT NULL AND (NOT same_labels OR (
    $has_limits AND NOT ($same_limits AND m.rank = {Rank.PARENT:d} AND m.status = 'kept')))
"""
_STATE = f"""
CREATE OR REPLACE TABLE state AS
WITH verdicts AS (
    SELECT r, m, j, m.n NOT NULL AS seen, CASE
        WHEN r.reason NOT NULL THEN (r.reason, r.detail, 'listing')
        WHEN e.reason NOT NULL THEN (e.reason, e.detail, 'before')
        WHEN r.file_reason NOT NULL THEN (r.file_reason, r.file_detail, 'listing')
        WHEN j.reason NOT NULL THEN (j.reason, j.detail, 'now')
        WHEN m.reason NOT NULL AND (m.rank = {Rank.THIS_RUN:d}
            OR (m.media_hash IS NULL AND m.reason IN ('unreadable', 'truncated', 'empty', 'too_large'))
            OR (m.same_labels AND (m.detail = $by_function OR NOT list_contains($judged_again, m.reason))))
            THEN (m.reason, m.detail, 'before')
    END::STRUCT(reason TEXT, detail TEXT, judged TEXT) AS v
    FROM rows r LEFT JOIN estimated e USING (n) LEFT JOIN matched m USING (n) LEFT JOIN judged j USING (n)
), actions AS (
    SELECT *, CASE WHEN v.reason NOT NULL THEN NULL WHEN m.lot IS NULL THEN 'fetch'
        WHEN m.same_labels THEN 'copy' ELSE 'relabel' END AS action
    FROM verdicts
)
SELECT r.n, r.id, r.key, r.source, r.path, r.split, CASE WHEN action IS NULL THEN 'rejected' ELSE 'kept' END AS status,
    v.reason, v.detail, r.speaker, r.label, r.dataset_id,
    CASE WHEN r.reason IS NULL THEN r.files END AS files,
    CASE WHEN r.reason NOT NULL OR (seen AND m.media_fingerprint IS NULL) THEN NULL ELSE r.stamp END AS stamp,
    CASE WHEN r.reason IS NULL THEN r.source_bytes END AS source_bytes,
    CASE WHEN action = 'fetch' THEN r.media_fingerprint ELSE m.media_fingerprint END AS media_fingerprint,
    CASE WHEN action NOT NULL OR v.judged = 'now' THEN r.labels_fingerprint
        ELSE m.labels_fingerprint END AS labels_fingerprint,
    {", ".join(f"m.{column}" for column in MEASURES)},
    {", ".join(f"CASE WHEN m.same_labels OR v.judged = 'before' THEN m.{c} ELSE j.{c} END AS {c}" for c in _FROM_TEXT)},
    {_PLACE},
    action, CASE WHEN action <> 'fetch' AND m.split = r.split THEN m.lot END AS home
FROM actions
"""
# An evaluation split keeps its sample, so that it stays comparable and the leak leaves the training data.
_DEDUP = """
UPDATE state SET status = 'rejected', reason = 'duplicate', detail = 'it has the same media, text and label as ' ||
    original,
    action = NULL, home = NULL, shard = NULL, "offset" = NULL, size = NULL, checksum = NULL
FROM (
    SELECT n, first(id) OVER same AS original FROM state WHERE status = 'kept' AND text_hash NOT NULL
    WINDOW same AS (PARTITION BY media_hash, text_hash ORDER BY starts_with(split, 'train'), key)
    QUALIFY row_number() OVER same > 1
) copies WHERE copies.n = state.n
"""


def compare(db: Database, storage: Storage, blueprint: Blueprint, same_limits: bool) -> None:
    """With `same_limits`, what the last version kept needs no judging again."""
    recipe = blueprint.recipe
    several = db.value("SELECT count(*) FROM learnt")
    db.run(
        _MATCHED + (_BEST if several else ""),
        limit_settings=blueprint.limit_settings,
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
    again = [*filters.REASONS, "duplicate", "crashed", "timeout", "missing"]
    db.run(_STATE, judged_again=again, by_function=BY_FUNCTION)
    db.run("DROP TABLE matched")
    if recipe.dedup:
        db.run(_DEDUP)


def _judge(blueprint: Blueprint, fields: tuple[Any, ...], text_file: Any) -> tuple[Any, ...] | None:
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
    verdict = filters.judge(extent, blueprint.recipe, blueprint.limits)
    if verdict is None and same_labels:
        return None
    return n, *(verdict or (None, None)), digest, measure(extent, blueprint.recipe), tokens, unknown
