"""From `listed` to the table `rows`: each row's identity, split and fingerprints."""

from itertools import accumulate

import pyarrow as pa

from shardwright.dataset.info import Info
from shardwright.errors import BROKEN
from shardwright.progress import count
from shardwright.recipe import Recipe
from shardwright.refresh.database import Database, literal
from shardwright.refresh.stamps import stamp_files
from shardwright.samples.blueprint import NO_TEXT, Blueprint
from shardwright.storage import Storage

_NAMED = """
CREATE VIEW named AS SELECT *,
    coalesce(printf('@%.6f-', start) || coalesce(printf('%.6f', stop), 'end'), '') || coalesce('/' || channel,
        '') AS cut,
    coalesce(id, nullif(file, '') || regexp_replace(cut, '(\\.\\d*?[1-9])0+\\b|\\.0+\\b', '\\1', 'g'), origin) AS name
FROM listed
"""
# Rows with one name are copies if the source gave the name or nothing tells them apart; otherwise they are numbered.
_REPEATS = """
CREATE TABLE repeats AS
WITH shared AS (
    SELECT n, source, name, reason, origin, CASE WHEN id IS NULL THEN digest([
        text, label, speaker, split, extra, companions, dataset_id::TEXT, is_prompt::TEXT,
        CASE WHEN part NOT NULL THEN stamp END])
            ELSE '' END AS content
    FROM named SEMI JOIN (SELECT source, name FROM named GROUP BY ALL HAVING count(*) > 1) USING (source, name)
), ranked AS (
    SELECT *, row_number() OVER same AS copy, first(origin) OVER same AS original,
        min(n) OVER (PARTITION BY source, name, content) AS first_n
    FROM shared WINDOW same AS (PARTITION BY source, name, content ORDER BY reason NOT NULL, n)
)
SELECT n, copy, original, dense_rank() OVER (PARTITION BY source, name ORDER BY first_n) AS ordinal FROM ranked
"""
_IDENTIFIED = """
CREATE TABLE identified AS SELECT n,
    name || CASE WHEN ordinal > 1 THEN '#' || ordinal ELSE '' END AS id,
    md5(source || chr(31) || name || CASE WHEN ordinal > 1 OR copy > 1 THEN chr(31) || ordinal || ' ' || copy
        ELSE '' END) AS key,
    digest([file, cut, companions]) AS files,
    CASE WHEN reason NOT NULL THEN reason WHEN copy > 1 THEN 'duplicate'
        WHEN $needs_text AND text_url IS NULL AND regexp_full_match(coalesce(text, ''), '[\\s\\p{Z}]*') THEN 'no_text'
    END AS verdict,
    CASE WHEN reason NOT NULL THEN detail WHEN copy > 1 THEN origin || ' repeats ' || original
        WHEN verdict NOT NULL THEN $no_text END AS evidence
FROM named LEFT JOIN repeats USING (n)
"""
_CLASHES = """
SELECT count(*) FROM (
    SELECT 1 FROM listed SEMI JOIN repeats USING (n) WHERE id NOT NULL GROUP BY source,
        id HAVING min(file) <> max(file))
"""
# A broken file may have been caught half uploaded, so it is always looked at again. Embedded media has a fresh hash.
_TRUSTED = f"""
CREATE TABLE trusted AS SELECT n, (stamp, source_bytes) AS seen FROM identified JOIN parent p USING (key, files)
WHERE list_contains($sources::TEXT[], p.source) AND stamp NOT NULL AND coalesce(p.reason, '') NOT IN {BROKEN}
    AND n NOT IN (SELECT n FROM listed WHERE part NOT NULL)
"""
_NEEDED = """
SELECT unnest([CASE WHEN stamp IS NULL THEN url END, ref_url, mask_url]) AS url
FROM listed SEMI JOIN (FROM identified WHERE verdict IS NULL) USING (n) ANTI JOIN trusted USING (n)
"""
_ROWS = """
CREATE TABLE rows AS
WITH joined AS (
    SELECT l.* EXCLUDE (id, stamp, reason, detail, bytes), i.* EXCLUDE (n), c.id AS label_id, s.encoding,
        CASE WHEN t.n IS NULL THEN coalesce(l.bytes, m.bytes) END AS listed_bytes,
        coalesce(struct_extract(t.seen, 2), listed_bytes) AS source_bytes,
        CASE WHEN t.n NOT NULL THEN NULL WHEN coalesce(l.stamp, m.stamp) IS NULL THEN 'the file does not exist'
            WHEN l.ref_url NOT NULL AND r.url IS NULL THEN 'its reference clip does not exist'
            WHEN l.mask_url NOT NULL AND k.url IS NULL THEN 'its mask does not exist' END AS absent,
        coalesce(struct_extract(t.seen, 1), concat_ws(' ', coalesce(l.stamp, m.stamp), r.stamp, k.stamp)) AS stamps,
        greatest(source_bytes, r.bytes, k.bytes) AS largest,
        ('0x' || md5($salt || chr(31) || coalesce(l.split_group, l.file))[:13])::BIGINT / 16 ^ 13 AS draw
    FROM listed l JOIN identified i USING (n) JOIN encodings s USING (source)
    LEFT JOIN trusted t USING (n) LEFT JOIN class_ids c ON c.label = l.label
    LEFT JOIN stamps m ON m.url = l.url LEFT JOIN stamps r ON r.url = l.ref_url LEFT JOIN stamps k ON k.url = l.mask_url
)
SELECT n, id, key, source, path, speaker, label_id AS label, dataset_id, duration, ref_duration, listed_bytes,
    CASE WHEN split <> 'train' THEN split {hashed} ELSE 'train' END AS split,
    verdict AS reason, evidence AS detail,
    CASE WHEN absent NOT NULL THEN 'missing' WHEN source_bytes = 0 THEN 'empty'
        WHEN largest > $file_size THEN 'too_large' END AS file_reason,
    CASE WHEN absent NOT NULL THEN absent WHEN source_bytes = 0 THEN 'the file has 0 bytes'
        WHEN largest > $file_size THEN format('{{:,}} bytes is over limits.file_size', largest) END AS file_detail,
    files, CASE WHEN absent IS NULL THEN stamps END AS stamp, source_bytes,
    digest([files, stamps, $media_settings]) AS media_fingerprint,
    digest([id, path, text, text_stamp || encoding, label_id::TEXT, speaker, dataset_id::TEXT, is_prompt::TEXT, extra,
        $label_settings]) AS labels_fingerprint
FROM joined
"""


def identify(db: Database, blueprint: Blueprint) -> list[str]:
    """Give each row its id and key. Returns warnings."""
    db.run(_NAMED)
    db.run(_REPEATS)
    needs_text = blueprint.tokenizer is not None and not blueprint.recipe.text.allow_missing
    db.run(_IDENTIFIED, needs_text=needs_text, no_text=NO_TEXT)
    again = db.run(
        "SELECT count(*), min(id) FROM repeats JOIN identified USING (n) WHERE ordinal > 1 AND verdict IS NULL"
    )[0]
    warnings = []
    if again[0] and blueprint.kind == "audio":
        warnings.append(
            f"{count(again[0], 'row')} name a clip again with another text or label, and each is a sample of its own "
            f"({again[1]} is one). If they are corrections, remove the earlier rows."
        )
    if clashes := db.value(_CLASHES):
        warnings.append(
            f"Different files share {count(clashes, 'id')}, and all but the first of each are left out as duplicates. "
            "To keep them, make the ids unique, or rename their column so that the paths serve as ids."
        )
    return warnings


def fingerprint(
    db: Database, storage: Storage, blueprint: Blueprint, class_ids: dict[str, int], before: Info | None
) -> None:
    recipe = blueprint.recipe
    db.create(
        "class_ids",
        pa.table([pa.array(class_ids, pa.string()), pa.array(class_ids.values(), pa.int64())], ["label", "id"]),
    )
    db.create("encodings", pa.Table.from_pylist([{"source": s.name, "encoding": s.encoding} for s in recipe.sources]))
    # The promise is about files, so it does not cover a source that now points at others.
    places = {(s["name"], s["path"], s["root"]) for s in before.recipe["sources"]} if before else set()
    db.run(_TRUSTED, sources=[s.name for s in recipe.sources if s.immutable and (s.name, s.path, s.root) in places])
    stamp_files(db, storage, _NEEDED)
    db.run(
        _ROWS.format(hashed=_hashed_splits(recipe)),
        salt=recipe.splits.salt,
        file_size=int(recipe.limits.file_size),
        media_settings=blueprint.media_settings,
        label_settings=blueprint.label_settings,
    )
    db.run("DROP TABLE stamps; DROP TABLE needed; DROP TABLE trusted; DROP TABLE identified")


def _hashed_splits(recipe: Recipe) -> str:
    shares = recipe.splits.fractions
    return " ".join(
        f"WHEN draw < {top!r} THEN {literal(name)}"
        for name, top in zip(shares, accumulate(shares.values()), strict=True)
    )
