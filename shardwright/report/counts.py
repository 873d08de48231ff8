"""Rejections by reason, and the balance of what was kept. Every list has a bounded length."""

from typing import NamedTuple

from shardwright.dataset.database import Database
from shardwright.dataset.info import Info
from shardwright.errors import BROKEN
from shardwright.samples.thresholds import REASONS

_REASONS = 12
_GROUPS = 10
# An id or a detail may name a speaker whom the recipe or the user's filter leaves out, whatever that row's own reason.
SPEAKERS_GONE = f"""
SELECT speaker FROM ledger WHERE speaker NOT NULL AND reason NOT IN {(*BROKEN, *REASONS)}
    AND NOT coalesce(contains(rule, 'scores.') AND reason <> 'excluded' OR rule = 'dedup', false)
EXCEPT SELECT speaker FROM ledger WHERE status = 'kept'
"""
_EXAMPLES = f"""
WITH gone AS ({SPEAKERS_GONE})
SELECT reason, min((id, detail), 3) FROM ledger ANTI JOIN gone USING (speaker)
WHERE status = 'rejected' AND reason <> 'excluded' AND list_contains($reasons, reason)
GROUP BY reason
"""
_BALANCE = """
SELECT {column}, count(*) AS samples, coalesce(sum(num_samples), 0), count(*) OVER (), min(count(*)) OVER ()
FROM ledger WHERE status = 'kept' GROUP BY {column} ORDER BY samples DESC, {column} LIMIT {most}
"""


class Reason(NamedTuple):
    name: str
    rows: int
    broken: bool
    examples: list[tuple[str, str]]


class Group(NamedTuple):
    name: str | None
    samples: int
    hours: float


class Balance(NamedTuple):
    title: str
    groups: list[Group]
    """The largest."""
    total: int
    smallest: int


def reasons(db: Database, info: Info) -> list[Reason]:
    """The most frequent."""
    shown = list(info.rejected)[:_REASONS]
    if not shown:
        return []
    examples = dict(db.run(_EXAMPLES, reasons=shown))
    return [
        Reason(
            name,
            info.rejected[name],
            name in BROKEN,
            [(row, (detail or "").removeprefix(f"{row}: ")) for row, detail in examples.get(name, [])],
        )
        for name in shown
    ]


def balances(db: Database, info: Info) -> list[Balance]:
    """Of kept samples alone, so that an excluded speaker or class is not named."""
    found, per_hour = [], info.sample_rate * 3600
    for title, column in {"Classes": "label", "Speakers": "speaker", "Splits": "split", "Sources": "source"}.items():
        rows = db.run(_BALANCE.format(column=column, most=_GROUPS))
        if any(row[0] is not None for row in rows):
            groups = [
                Group(class_name(info, name) if column == "label" else name, samples, audio / per_hour)
                for name, samples, audio, _, _ in rows
            ]
            found.append(Balance(title, groups, *rows[0][3:]))
    return found


def class_name(info: Info, label: int | None) -> str | None:
    if label is None or label < 0:
        return None
    return (info.classes[label] if label < len(info.classes) else "") or str(label)
