"""From a finished attempt to its ledger and its info.json."""

import io
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import xxhash

from shardwright.dataset import tar
from shardwright.dataset.database import literal
from shardwright.dataset.info import Changes, Frame, Info, SourceCounts, Split
from shardwright.dataset.manifests import cosmos_can_read
from shardwright.errors import BROKEN
from shardwright.progress import count
from shardwright.recipe.changes import changed_settings
from shardwright.recipe.models import SHAPING
from shardwright.refresh.attempt import Attempt
from shardwright.refresh.planning.assign import LEDGER_COLUMNS, set_staying
from shardwright.refresh.publishing.durations import uncut_warnings
from shardwright.refresh.publishing.outcomes import outcome_warnings
from shardwright.samples.notes import NOTES

LEDGER_FILE = "0.parquet"
_LIBRARIES = ("shardwright", "av", "numpy", "pillow", "soundfile", "soxr", "tokenizers")
_CHANGES = """
SELECT count(*) FILTER (p.key IS NULL), count(*) FILTER (n.key IS NULL),
    count(*) FILTER (p.checksum <> n.checksum OR p.split <> n.split)
FROM (FROM parent WHERE status = 'kept') p FULL JOIN (FROM ledger WHERE status = 'kept') n USING (key)
"""
# Kept rows are settled by their shard and fingerprints; a rejected row's detail may shift with its line.
_NEWS = """
SELECT count(*) FROM ledger n LEFT JOIN parent p USING (key)
WHERE (n.split, n.reason, n.shard) IS DISTINCT FROM (p.split, p.reason, p.shard)
    OR (n.media_fingerprint NOT NULL AND
        (n.media_fingerprint, n.labels_fingerprint, n.limits_fingerprint, n.notes)
        IS DISTINCT FROM (p.media_fingerprint, p.labels_fingerprint, p.limits_fingerprint, p.notes))
    OR (n.companion_hash <> '' AND p.companion_hash IS NULL AND $dedup)
"""
_LEAKS = """
SELECT count(*), min(example) FROM (
    SELECT min(id) AS example FROM ledger WHERE status = 'kept' GROUP BY media_hash HAVING min(split) <> max(split))
"""


def settle_ledger(attempt: Attempt) -> None:
    """Make the view `ledger`, and check the first promise: every row is in it, once."""
    db = attempt.db
    set_staying(db, attempt.lots)
    db.run(
        f"""CREATE OR REPLACE VIEW ledger AS SELECT {LEDGER_COLUMNS} FROM known SEMI JOIN staying USING (lot)
        UNION ALL SELECT {LEDGER_COLUMNS} FROM settled"""
    )
    rows, keys, kept = db.run("SELECT count(*), count(DISTINCT key), count(shard) FROM ledger")[0]
    listed, stored = db.value("SELECT count(*) FROM rows"), sum(shard.samples for shard in attempt.shards)
    if (rows, keys, kept) != (listed, listed, stored):
        raise RuntimeError(
            f"{listed} rows were listed and {stored} stored, but the ledger has {rows}, {keys} keys and {kept} kept"
        )


def is_unchanged(attempt: Attempt, info: Info) -> bool:
    before = attempt.parent.info if attempt.parent else None
    if before is None or (before.shards, before.rows, before.classes) != (info.shards, info.rows, info.classes):
        return False
    if any(key.partition(".")[0] in SHAPING for key in changed_settings(before.recipe, info.recipe)):
        return False
    return not attempt.db.value(_NEWS, dedup=info.recipe["dedup"])


def write_ledger(attempt: Attempt) -> tuple[Path, str]:
    """The scratch file and its checksum."""
    path = attempt.scratch / LEDGER_FILE
    attempt.db.run(
        f"""COPY (FROM ledger ORDER BY shard, "offset", source, id, key) TO {literal(path)}
        (FORMAT parquet, COMPRESSION zstd)"""
    )
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return path, digest.hexdigest()


def describe(attempt: Attempt) -> Info:
    db, blueprint, shards = attempt.db, attempt.blueprint, attempt.shards
    recipe = blueprint.recipe
    seconds: Counter[str] = Counter()
    rejected: Counter[str] = Counter()
    notes: Counter[str] = Counter()
    sources = {
        name: SourceCounts(layout=found.layout, rows=0, kept=0, broken=0, columns_left_out=sorted(found.left_out))
        for name, found in attempt.listing.findings.items()
    }
    for source, split, reason, noted, rows, samples, unknown in db.run(
        "SELECT source, split, reason, notes, count(*), sum(num_samples), sum(unknown_tokens) FROM ledger GROUP BY ALL"
    ):
        sources[source].rows += rows
        if reason is None:
            sources[source].kept += rows
            seconds[split] += samples or 0
            notes.update(dict.fromkeys((noted or "").split(), rows) | {"unknown_tokens": unknown or 0})
        else:
            sources[source].broken += rows * (reason in BROKEN)
            rejected[reason] += rows
    per_hour = recipe.audio.sample_rate * 3600
    splits = {}
    for name in sorted(seconds, key=lambda name: (name != "train", name)):
        own = [shard for shard in shards if shard.split == name]
        splits[name] = Split(
            samples=sum(s.samples for s in own),
            shards=len(own),
            bytes=sum(s.bytes for s in own),
            hours=seconds[name] / per_hour,
        )
    leaks, example = db.run(_LEAKS)[0] if len(splits) > 1 else (0, None)
    notes["media_in_two_splits"] = leaks
    added, removed, changed = db.run(_CHANGES)[0]
    info = Info(
        version=attempt.entry.version + 1,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        kind=blueprint.kind,
        rows=sum(source.rows for source in sources.values()),
        kept=sum(source.kept for source in sources.values()),
        rejected=dict(sorted(rejected.items(), key=lambda item: (-item[1], item[0]))),
        hours=seconds.total() / per_hour,
        splits=splits,
        sources=sources,
        changes=Changes(added=added, removed=removed, changed=changed),
        notes=dict(sorted((+notes).items())),
        warnings=[],
        members=blueprint.members,
        json_fields=blueprint.json_fields,
        classes=attempt.classes.names if "label" in blueprint.members else [],
        class_ids=attempt.classes.ids,
        tokenizer=blueprint.tokenizer.info if blueprint.tokenizer else None,
        code={
            name: own.fingerprint
            for name, own in (("encoder", blueprint.encoder), ("function", blueprint.function))
            if own
        },
        frame=_frame(attempt) if blueprint.encoder and shards else None,
        recipe=recipe.model_dump(mode="json"),
        libraries={name: version(name) for name in _LIBRARIES} | {"libsndfile": soundfile.__libsndfile_version__},
        ledger={},
        shards=shards,
    )
    info.warnings = [*attempt.warnings, *_note_warnings(attempt, info), *_warnings(attempt, info, example)]
    info.warnings += outcome_warnings(db, recipe, "ledger")
    info.warnings += uncut_warnings(attempt)
    return info


def _frame(attempt: Attempt) -> Frame | None:
    """As the first sample has it."""
    shard, offset, size, expected = attempt.db.run(
        """SELECT shard, "offset", size, checksum FROM ledger WHERE shard NOT NULL ORDER BY key LIMIT 1"""
    )[0]
    with suppress(FileNotFoundError):  # a missing or damaged shard is the validation's to report
        sample = attempt.store.storage.read(attempt.store.url("shards", shard), offset, offset + size)
        if tar.checksum(sample) == expected:
            features = np.load(io.BytesIO(tar.unpack(sample)["npz"]))["features"]
            return Frame(dtype=features.dtype.name, shape=list(features.shape[1:]))
    return None


def _note_warnings(attempt: Attempt, info: Info) -> list[str]:
    warnings = []
    for name, samples in info.notes.items():
        if name in NOTES and NOTES[name].warning:
            example = attempt.db.value(
                "SELECT min(id) FROM ledger WHERE status = 'kept' AND list_contains(split(notes, ' '), $name)",
                name=name,
            )
            warnings.append(NOTES[name].warning.format(samples=count(samples, "sample"), example=example))
    return warnings


def _warnings(attempt: Attempt, info: Info, leaked: str | None) -> list[str]:
    recipe, notes = attempt.blueprint.recipe, info.notes
    limits_text = (recipe.filter.min_length, recipe.filter.max_length) != (
        None,
        None,
    ) and recipe.length.model != "samples"
    short, one = attempt.db.run(
        """SELECT count(*), min(l.id) FROM ledger l JOIN rows r USING (key)
        WHERE l.status = 'kept' AND r.duration > 1.25 * l.num_samples / $rate + 0.25""",
        rate=recipe.audio.sample_rate,
    )[0]
    possible: list[tuple[Any, str]] = [
        (
            limits_text and info.tokenizer and info.tokenizer.name == "bytes",
            "The length limit counts text in bytes, and your trainer's tokenizer counts otherwise. "
            "Name that with --tokenizer.",
        ),
        (
            notes.get("unknown_tokens"),
            f"The tokenizer does not know {count(notes.get('unknown_tokens', 0), 'token')}. "
            "Check text.tokenizer and text.case.",
        ),
        (
            leaked,
            f"The same media stands in two splits {count(notes.get('media_in_two_splits', 0), 'time')}, as {leaked} "
            "does. "
            "dedup: true removes the copies whose text and label agree too.",
        ),
        (short, f"Much shorter than their manifest says, and perhaps cut: {count(short, 'clip')}, such as {one}."),
        (info.rejected.get("no_text"), "To keep the rows that have no text, add --set text.allow_missing=true"),
        (
            not cosmos_can_read(info.members),
            "No Cosmos manifest was written, since Cosmos cannot read members with two dots.",
        ),
        (
            any(shard.bytes > recipe.shards.size for shard in info.shards),
            "Some samples are larger than shards.size, and each has a shard of its own.",
        ),
    ]
    return [message for condition, message in possible if condition]
