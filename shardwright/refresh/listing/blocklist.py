"""filter.blocklist: rows that a file names are excluded, once they have their ids and keys.

The table `blocked` has the n of each, the hash of the `entry` that names it, and whether it `is_new` to the cache.
"""

import re
import unicodedata
from collections.abc import Sequence

import pyarrow as pa

from shardwright import urls
from shardwright.dataset.database import Database
from shardwright.errors import UsageError
from shardwright.progress import count
from shardwright.recipe import Recipe
from shardwright.storage import Storage

RULE = "filter.blocklist"
_MOST_BYTES = 256 << 20
_ENTRIES = pa.schema([("list", pa.string()), ("source", pa.string()), ("line", pa.int64()), ("name", pa.string())])
_ENTRY = "md5(concat(b.source, chr(31), b.name))"
# A row answers to its long name too, so that its takedown lasts when the rows that shared its id are gone.
_MATCHES = f"""
CREATE TABLE matches AS
WITH long AS (
    SELECT l.*, i.id AS own_id, i.key, long_name(l.id, split, short_cut) AS long_id
    FROM named l JOIN identified i USING (n)),
names AS (
    SELECT source, own_id, unnest([own_id, name, key, long_id, md5(source || chr(31) || long_id), path, file, url,
        ref_url, split_part(companions, chr(10), 1)]) AS name
    FROM long)
SELECT DISTINCT r.source, own_id AS id, list, line, {_ENTRY} AS entry FROM names r
JOIN blocklist b ON b.name = nfc_normalize(r.name) WHERE b.source IS NULL OR b.source = r.source
"""
# A line that repeats a blocked row has its id. A row that the cache has erased stays blocked.
_BLOCKED = f"""
CREATE TABLE blocked AS
SELECT n, min(entry) AS entry, any_value(rule) IS NULL AS is_new
FROM listed l JOIN identified i USING (n) LEFT JOIN matches m ON m.source = l.source AND m.id = i.id
WHERE entry NOT NULL OR rule = '{RULE}' GROUP BY n
"""
_EXCLUDE = f"""
UPDATE listed SET reason = 'excluded', rule = '{RULE}' WHERE n IN (SELECT n FROM blocked);
UPDATE identified SET reason = 'excluded', detail = '{RULE} names it' WHERE n IN (SELECT n FROM blocked)
"""
_REMOVE_NAMED = """
DELETE FROM {table} WHERE n IN (
    SELECT n FROM (
        SELECT n, source, unnest([id, md5(source || chr(31) || coalesce(id, file)), path, file, url]) AS name
        FROM {table}) r
    JOIN blocklist b ON b.name = nfc_normalize(r.name) WHERE b.source IS NULL OR b.source = r.source)
"""
_IDLE = """
SELECT list, count(DISTINCT line), min(line) FROM blocklist b ANTI JOIN matches USING (list, line)
WHERE line NOT IN (SELECT line FROM blocklist WHERE list = b.list AND starts_with(name, '#'))
GROUP BY list ORDER BY list
"""


class Blocklists:
    """The recipe's, which holds for every source, and the sources' own."""

    def __init__(self, db: Database, storage: Storage, recipe: Recipe) -> None:
        named = {None: recipe.filter.blocklist} | {
            one.name: one.filter and one.filter.blocklist for one in recipe.sources
        }
        self._db, self._lists = db, {source: url for source, url in named.items() if url}
        if self._lists:
            db.create("blocklist", _ENTRIES.empty_table())
        for source, url in self._lists.items():
            lines = enumerate(_read(storage, url).splitlines(), 1)
            db.insert_tuples(
                "blocklist", _ENTRIES, [(url, source, n, name) for n, line in lines for name in _names(line)]
            )

    def __bool__(self) -> bool:
        return bool(self._lists)

    def have(self, entries: Sequence[str]) -> bool:
        """Whether these are all still listed."""
        if not (entries and self):
            return not entries
        found = f"SELECT count(DISTINCT {_ENTRY}) FROM blocklist b WHERE {_ENTRY} IN (SELECT unnest($entries))"
        return bool(self._db.value(found, entries=entries) == len(set(entries)))

    def remove_named(self, table: str) -> None:
        """From a table of listed rows that have no keys yet."""
        if self:
            self._db.run(_REMOVE_NAMED.format(table=table))

    def apply(self) -> list[str]:
        """Returns warnings. They quote no line, since they stand in the report."""
        if not self:
            return []
        for step in (_MATCHES, _BLOCKED, _EXCLUDE):
            self._db.run(step)
        return [
            f"{urls.name(url)}: the blocklist has {count(lines, 'line')} that no row answers to, such as line {first}. "
            "Unless those rows have left the sources, check the spelling and the letter case, and give one id, key, "
            "path or URL on each line."
            for url, lines, first in self._db.run(_IDLE)
        ]


def _read(storage: Storage, url: str) -> str:
    """Never as good as empty: a takedown must not lapse unnoticed."""
    file = storage.stat(url)
    if file is None or file.is_folder:
        raise UsageError(f"{RULE}: there is no file {url}. Restore it, or correct the path.")
    if file.size > _MOST_BYTES:
        raise UsageError(f"{RULE}: {url} is over {_MOST_BYTES >> 20} MiB. Remove so many rows from the source instead.")
    try:
        text = storage.read_text(url)
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{RULE}: {url} is not UTF-8 text. Save it so, with an id, key, path or URL on each line.")
    return text


def _names(line: str) -> set[str]:
    """What a line may stand for: itself, and itself as it was before a spreadsheet or Windows saved it."""
    given = unicodedata.normalize("NFC", line.strip())
    cell = given.strip(",;\t ")
    if len(cell) > 1 and cell[0] == cell[-1] == '"':
        cell = cell[1:-1].replace('""', '"').strip()
    path = cell.replace("\\", "/").removeprefix("./")
    location = urls.absolute(path) if urls.is_url(path) or path.startswith("/") else path
    key = cell.lower() if re.fullmatch(r"[0-9A-F]{32}", cell) else cell
    return {given, cell, path, location, key} - {""} if cell else set()
