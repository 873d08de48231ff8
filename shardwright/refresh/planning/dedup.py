"""dedup: true. Of the samples in `state` that are equal in media, companion, text and label, one stays."""

from shardwright.dataset.database import Database
from shardwright.refresh.planning.compare import REJECTED

# The first release did not hash masks and reference clips. A worker does, as it takes a sample from its old shard.
_WITH_COMPANION_UNHASHED = """
UPDATE state SET action = 'relabel'
WHERE action = 'copy' AND companion_hash IS NULL AND n IN (SELECT n FROM listed WHERE companions NOT NULL)
    AND (media_hash, text_hash) IN (
        SELECT (media_hash, text_hash) FROM state WHERE status = 'kept' GROUP BY media_hash, text_hash
        HAVING count(*) > 1)
"""
# An evaluation split keeps its sample, so that it stays comparable and the leak leaves the training data.
_COPIES = """
WITH hashed AS (
    SELECT n, s.id, key, s.split, media_hash, text_hash,
        coalesce(companion_hash, CASE WHEN companions IS NULL THEN '' ELSE key END) AS companion
    FROM state s JOIN listed USING (n) WHERE status = 'kept' AND text_hash NOT NULL)
SELECT n, first(id) OVER same AS original FROM hashed
WINDOW same AS (PARTITION BY media_hash, companion, text_hash ORDER BY starts_with(split, 'train'), key)
QUALIFY row_number() OVER same > 1
"""
_REJECT = f"""
UPDATE state SET reason = 'duplicate', rule = 'dedup', duplicate_of = original, {REJECTED},
    detail = 'it has the same media, text and label as ' || original
FROM ({_COPIES}) copies WHERE copies.n = state.n
"""


def reject_copies(db: Database) -> None:
    db.run(_WITH_COMPANION_UNHASHED)
    db.run(_REJECT)
