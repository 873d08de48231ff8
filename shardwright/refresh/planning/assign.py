"""From `state` to the shards that stay as they are, and the table `assigned`: every other sample's n, `unit` and
`read_group`. The table `stretches` has the n, url and part of those that need a seek point."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from shardwright.dataset import tar
from shardwright.dataset.database import Database
from shardwright.refresh.planning.packing import Load, Pieces, capacity_of, plan_units
from shardwright.refresh.planning.previous import Origin, ShardCandidate
from shardwright.refresh.planning.sizes import estimated_size
from shardwright.samples.schema import SampleSchema

# Each sample that a candidate holds just as it is wanted.
_UP_TO_DATE = """
CREATE OR REPLACE TABLE up_to_date AS SELECT p.candidate, s.n FROM previous p JOIN state s USING (key, split)
WHERE p.candidate NOT NULL AND s.action = 'copy' AND p.media_fingerprint IS NOT DISTINCT FROM s.media_fingerprint
    AND p.labels_fingerprint IS NOT DISTINCT FROM s.labels_fingerprint
"""
_OVERLAPS = """
WITH held AS (FROM up_to_date SEMI JOIN whole_shards USING (candidate))
SELECT a.candidate, b.candidate, count(*) FROM held a JOIN held b USING (n) WHERE a.candidate <> b.candidate
GROUP BY ALL
"""
# Cuts of one recording, and members of a container that has to be streamed, go where their first key goes.
_TO_WRITE = """
CREATE OR REPLACE TABLE to_write AS
SELECT n, s.key, s.split, CASE WHEN NOT $remix THEN old_candidate END AS old_candidate,
    coalesce(s.size, ({estimate})::BIGINT) AS bytes,
    CASE WHEN action <> 'fetch' THEN NULL WHEN contains(l.part, '#') THEN l.url || split_part(l.part, '#', 1)
        WHEN l.start NOT NULL OR l.channel NOT NULL THEN l.url || coalesce(l.part, '') END AS together,
    CASE WHEN together IS NULL THEN s.key ELSE min(s.key) OVER (PARTITION BY s.split, together) END AS read_group
FROM (FROM state WHERE status = 'kept') s
ANTI JOIN (FROM up_to_date SEMI JOIN kept_shards USING (candidate)) USING (n) JOIN listed l USING (n)
"""
# A gzipped archive that feeds several shards is read in stretches, so that it can be many units.
_STRETCH_BYTES = 16 << 20
_STRETCHES = f"""
CREATE OR REPLACE TABLE stretches AS
WITH large AS (
    SELECT split, together FROM to_write WHERE together LIKE '%gzip' GROUP BY ALL
    HAVING sum(bytes) > $bytes OR count(*) > $samples OR count(DISTINCT old_candidate) > 1),
members AS (
    SELECT n, w.split, w.key, url, part, regexp_extract(part, '\\d+')::BIGINT // {_STRETCH_BYTES} AS stretch
    FROM (FROM to_write SEMI JOIN large USING (split, together)) w JOIN listed USING (n) WHERE part LIKE 'gzip#%')
SELECT n, url, part, min(key) OVER (PARTITION BY split, url, stretch) AS read_group FROM members
QUALIFY max(stretch) OVER (PARTITION BY split, url) > 0
"""
_BY_STRETCH = "UPDATE to_write w SET read_group = s.read_group FROM stretches s WHERE s.n = w.n"
# A piece is what must stay in one unit: the survivors of an old shard, or a read group of new rows.
_PIECES = """
CREATE OR REPLACE TABLE pieces AS
SELECT *, row_number() OVER (ORDER BY split, old_candidate NULLS LAST, read_group) - 1 AS piece
FROM (
    SELECT split, old_candidate, CASE WHEN old_candidate IS NULL THEN read_group END AS read_group,
        sum(bytes)::BIGINT AS bytes, count(*) AS samples
    FROM to_write GROUP BY ALL)
"""
_OF_A_SPLIT = "SELECT bytes, samples FROM pieces WHERE split = $split AND (old_candidate IS NULL) = $new ORDER BY piece"
_ASSIGNED = """
CREATE OR REPLACE TABLE assigned AS
SELECT n, w.read_group, unit FROM to_write w
JOIN pieces p ON p.split = w.split AND p.old_candidate IS NOT DISTINCT FROM w.old_candidate
    AND p.read_group IS NOT DISTINCT FROM CASE WHEN w.old_candidate IS NULL THEN w.read_group END
JOIN units USING (piece)
UNION ALL SELECT n, key, unit FROM up_to_date JOIN topped_up USING (candidate) JOIN state USING (n)
"""


def assign(
    db: Database, schema: SampleSchema, candidates: Sequence[ShardCandidate], remix: bool
) -> tuple[list[ShardCandidate], int]:
    """The shards that are kept, and the number of units."""
    capacity = capacity_of(schema.recipe.shards)
    db.run(_UP_TO_DATE)
    kept = [] if remix else _needing_no_rewrite(db, candidates, capacity)
    list_candidates(db, "kept_shards", kept)
    db.run(_TO_WRITE.format(estimate=estimated_size(schema)), remix=remix)
    db.run(_STRETCHES, **capacity._asdict())
    db.run(_BY_STRETCH)
    db.run(_PIECES)
    unit_of_piece, unit_of_topped_up, units = [np.empty(0, np.int64)], {}, 0
    for (split,) in db.run("SELECT DISTINCT split FROM pieces ORDER BY split"):
        old, new = (Pieces(*db.arrays(_OF_A_SPLIT, split=split, new=is_new)) for is_new in (False, True))
        # A shard that an unfinished run left is finished work, and is not topped up.
        inherited = (one for one in kept if one.origin == Origin.PARENT and one.shard.split == split)
        smallest = min(inherited, key=lambda one: one.shard.bytes, default=None)
        packed = plan_units(old, new, _load_of(smallest) if smallest else None, capacity)
        unit_of_piece += [packed.old + units, packed.new + units]
        if smallest is not None and packed.top_up is not None:
            unit_of_topped_up[smallest.number] = packed.top_up + units
        units += packed.units
    by_piece = np.concatenate(unit_of_piece)
    db.create("units", pa.table({"piece": np.arange(len(by_piece)), "unit": by_piece}))
    numbers, their_units = pa.array(unit_of_topped_up, pa.int32()), pa.array(unit_of_topped_up.values(), pa.int64())
    db.create("topped_up", pa.table({"candidate": numbers, "unit": their_units}))
    db.run(_ASSIGNED)
    return [one for one in kept if one.number not in unit_of_topped_up], units


def list_candidates(db: Database, table: str, candidates: Iterable[ShardCandidate]) -> None:
    db.create(table, pa.table({"candidate": pa.array([one.number for one in candidates], pa.int32())}))


def _load_of(candidate: ShardCandidate) -> Load:
    return Load(candidate.shard.bytes - len(tar.END), candidate.shard.samples)


def _needing_no_rewrite(db: Database, candidates: Sequence[ShardCandidate], capacity: Load) -> list[ShardCandidate]:
    """No two of them hold the same sample."""
    whole = []
    for number, samples in db.run("SELECT candidate, count(*) FROM up_to_date GROUP BY candidate ORDER BY candidate"):
        load = _load_of(candidates[number])
        fits = samples == 1 or (load.samples <= capacity.samples and load.bytes <= capacity.bytes)
        if samples == load.samples and fits:
            whole.append(candidates[number])
    if all(one.origin == Origin.PARENT for one in whole):
        return whole
    list_candidates(db, "whole_shards", whole)
    overlaps: dict[int, dict[int, int]] = defaultdict(dict)
    for number, other, shared in db.run(_OVERLAPS):
        overlaps[number][other] = shared
    chosen: set[int] = set()
    for one in sorted(whole, key=lambda one: (one.origin, -one.shard.samples, one.shard.name)):
        others = overlaps[one.number]
        published = sum(shared for other, shared in others.items() if candidates[other].origin == Origin.PARENT)
        adds_nothing = one.origin == Origin.RECEIPT and published == one.shard.samples
        if not adds_nothing and chosen.isdisjoint(others):
            chosen.add(one.number)
    return [one for one in whole if one.number in chosen]
