"""From `state` to the shards that stay as they are, and the table `work`: every other sample, by unit."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.dataset import tar
from shardwright.dataset.database import Database
from shardwright.dataset.ledger import COLUMNS, LedgerRow
from shardwright.refresh.planning.packing import Load, Pieces, plan_units
from shardwright.refresh.planning.previous import Lot, Rank
from shardwright.refresh.row_task import WORK_COLUMNS, Work
from shardwright.samples.schema import Blueprint

LEDGER_COLUMNS = ", ".join(f'"{column}"' for column in COLUMNS)
# Each sample that a lot holds just as it is wanted.
_STANDING = """
CREATE OR REPLACE TABLE standing AS SELECT k.lot, s.n, k.rank FROM known k JOIN state s USING (key, split)
WHERE k.lot NOT NULL AND s.action = 'copy' AND k.media_fingerprint IS NOT DISTINCT FROM s.media_fingerprint
    AND k.labels_fingerprint IS NOT DISTINCT FROM s.labels_fingerprint
"""
# Cuts of one recording, and members of a container that has to be streamed, go where their first key goes.
_LOOSE = """
CREATE OR REPLACE TABLE loose AS
SELECT n, s.split, s.key, CASE WHEN NOT $remix THEN home END AS home, coalesce(s.size,
    ({estimate})::BIGINT) AS estimate,
    CASE WHEN action <> 'fetch' THEN NULL WHEN contains(l.part, '#') THEN l.url || split_part(l.part, '#', 1)
        WHEN l.start NOT NULL OR l.channel NOT NULL THEN l.url || coalesce(l.part, '') END AS together,
    CASE WHEN together IS NULL THEN s.key ELSE min(s.key) OVER (PARTITION BY s.split, together) END AS pack
FROM (FROM state WHERE status = 'kept') s ANTI JOIN (FROM standing SEMI JOIN staying USING (lot)) USING (n)
    JOIN listed l USING (n)
"""
_PIECES = """
CREATE OR REPLACE TABLE pieces AS
SELECT *, row_number() OVER (ORDER BY split, home NULLS LAST, pack) - 1 AS piece
FROM (SELECT split, home, CASE WHEN home IS NULL THEN pack END AS pack, sum(estimate)::BIGINT AS bytes,
    count(*) AS samples FROM loose GROUP BY ALL)
"""
_WORK = f"""
CREATE OR REPLACE TABLE work AS
SELECT unit, {", ".join(f's."{column}"' for column in COLUMNS)}, s.action, pack, {WORK_COLUMNS}
FROM (
    SELECT n, o.pack, unit FROM loose o JOIN pieces p ON p.split = o.split AND p.home IS NOT DISTINCT FROM o.home
        AND p.pack IS NOT DISTINCT FROM CASE WHEN o.home IS NULL THEN o.pack END
    JOIN units USING (piece)
    UNION ALL SELECT n, key, unit FROM standing JOIN absorbed USING (lot) JOIN state USING (n)
) JOIN state s USING (n) JOIN listed l USING (n) JOIN rows r USING (n) ORDER BY unit
"""
_AS_LISTED = (
    "id", "key", "source", "path", "split", "speaker", "label", "dataset_id", "files", "stamp", "source_bytes",
    "media_fingerprint", "labels_fingerprint",
)  # fmt: skip
# In the order of their files, so that the cuts of a recording and the members of an archive are read together.
_FETCHES = f"""
SELECT {", ".join(f"r.{column}" for column in _AS_LISTED)}, l.url || coalesce(split_part(l.part, '#', 1), '') AS pack,
    {WORK_COLUMNS}
FROM rows r JOIN listed l USING (n) SEMI JOIN {{table}} USING (n) ORDER BY pack, l.part, r.key
"""
_BYTES_PER_SECOND = {
    "flac": 18_000,
    "mp3": 8_000,
    "m4a": 8_000,
    "aac": 8_000,
    "ogg": 8_000,
    "opus": 4_000,
    "webm": 4_000,
    "amr": 1_500,
}


class Assignment(NamedTuple):
    staying: list[int]
    """Lots."""
    units: int


def assign(db: Database, blueprint: Blueprint, lots: list[Lot], capacity: Load, remix: bool) -> Assignment:
    db.run(_STANDING)
    staying = [] if remix else _whole_lots(db, lots, capacity)
    set_staying(db, staying)
    db.run(_LOOSE.format(estimate=_estimated_size(blueprint)), remix=remix)
    db.run(_PIECES)
    numbers, absorbed, units = [], {}, 0
    for (split,) in db.run("SELECT DISTINCT split FROM pieces ORDER BY split"):
        old, new = (
            Pieces(
                *db.arrays(
                    f"SELECT bytes, samples FROM pieces WHERE split = $split AND home {test} ORDER BY piece",
                    split=split,
                ).values()
            )
            for test in ("NOT NULL", "IS NULL")
        )
        # A shard that an unfinished run left is finished work, and is not topped up.
        inherited = (lot for lot in staying if lots[lot].rank == Rank.PARENT and lots[lot].shard.split == split)
        smallest = min(inherited, key=lambda lot: lots[lot].shard.bytes, default=None)
        spare = (
            None if smallest is None else Load(lots[smallest].shard.bytes - len(tar.END), lots[smallest].shard.samples)
        )
        plan = plan_units(old, new, spare, capacity)
        numbers += [plan.old + units, plan.new + units]
        if smallest is not None and plan.spare is not None:
            absorbed[smallest] = plan.spare + units
        units += plan.units
    by_piece = np.concatenate([np.empty(0, np.int64), *numbers])
    db.create("units", pa.table({"piece": np.arange(len(by_piece)), "unit": by_piece}))
    db.create(
        "absorbed", pa.table({"lot": pa.array(absorbed, pa.int32()), "unit": pa.array(absorbed.values(), pa.int64())})
    )
    db.run(_WORK)
    return Assignment([lot for lot in staying if lot not in absorbed], units)


def set_staying(db: Database, lots: list[int]) -> None:
    db.create("staying", pa.table({"lot": pa.array(lots, pa.int32())}))


def works_of(db: Database, unit: int) -> list[Work]:
    found = db.run(
        """SELECT * EXCLUDE (unit) FROM work WHERE unit = $unit ORDER BY shard, "offset", pack, part, key""", unit=unit
    )
    return [Work(LedgerRow(*fields[: len(COLUMNS)]), *fields[len(COLUMNS) :]) for fields in found]


def fetches(db: Database, table: str) -> Iterator[Work]:
    """The rows that `table` has by their n, to be made from the source outside any unit."""
    for batch in db.batches(_FETCHES.format(table=table)):
        for fields in batch:
            row = LedgerRow(**dict(zip(_AS_LISTED, fields, strict=False)))
            yield Work(row, "fetch", *fields[len(_AS_LISTED) :])


def _whole_lots(db: Database, lots: list[Lot], capacity: Load) -> list[int]:
    """Lots that need no rewriting, no two of which hold the same sample."""
    whole = [
        lot
        for lot, samples in db.run("SELECT lot, count(*) FROM standing GROUP BY lot")
        if samples == lots[lot].shard.samples
        and (samples == 1 or (samples <= capacity.samples and lots[lot].shard.bytes - len(tar.END) <= capacity.bytes))
    ]
    if all(lots[lot].rank == Rank.PARENT for lot in whole):
        return sorted(whole)
    set_staying(db, whole)
    overlaps: dict[int, dict[int, int]] = defaultdict(dict)
    for lot, other, shared in db.run(
        """WITH held AS (FROM standing SEMI JOIN staying USING (lot))
        SELECT a.lot, b.lot, count(*) FROM held a JOIN held b USING (n) WHERE a.lot <> b.lot GROUP BY ALL"""
    ):
        overlaps[lot][other] = shared
    chosen: set[int] = set()
    for lot in sorted(whole, key=lambda lot: (lots[lot].rank, -lots[lot].shard.samples, lots[lot].shard.name)):
        published = sum(shared for other, shared in overlaps[lot].items() if lots[other].rank == Rank.PARENT)
        adds_nothing = lots[lot].rank == Rank.RECEIPT and published == lots[lot].shard.samples
        if not adds_nothing and not chosen & overlaps[lot].keys():
            chosen.add(lot)
    return sorted(chosen)


def _estimated_size(blueprint: Blueprint) -> str:
    """SQL for the size of a sample that is not made yet. It is never too low for a file that is stored as it is."""
    recipe = blueprint.recipe
    extension = "lower(regexp_extract(s.path, '\\.(\\w+)$', 1))"
    if blueprint.kind == "audio":
        stored = recipe.audio.sample_rate * (1.2 if recipe.audio.codec == "flac" else 2)
        typical = " ".join(f"WHEN '{name}' THEN {rate}" for name, rate in _BYTES_PER_SECOND.items())
        pcm = 2 * max(recipe.audio.sample_rate, 16000)
        by_size = f"s.source_bytes / (CASE {extension} {typical} ELSE {pcm} END) * {stored}"
        media = f"""CASE WHEN l.stop NOT NULL THEN l.duration * {stored}
            WHEN {extension} = '{recipe.audio.codec}' THEN s.source_bytes
            WHEN l.duration * 500 < s.source_bytes AND l.duration * 2e6 > s.source_bytes THEN l.duration * {stored}
            ELSE {by_size} END * CASE WHEN l.ref_url IS NULL THEN 1 ELSE 2 END"""
    elif recipe.image.size:
        media = str(
            recipe.image.size**2
            * (1 if recipe.image.crop == "center" else 1.4)
            * (0.4 if recipe.image.codec == "jpg" else 1.8)
        )
    else:
        growth = 1 if recipe.image.codec == "jpg" else 6
        media = f"s.source_bytes * CASE WHEN {extension} IN ('jpg', 'jpeg') THEN {growth} ELSE 1 END"
    text = "5 * coalesce(strlen(l.text), 100)" if blueprint.tokenizer else "0"
    return f"greatest({media}, 0) + {text} + coalesce(strlen(l.extra), 0) + {2 * tar.BLOCK * len(blueprint.members)}"
