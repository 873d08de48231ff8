"""The view `ledger`: `settled`, with each row's text, its duration and its columns in `keep`.

An excluded row gets none of them, since an exclusion may be an erasure.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from shardwright.dataset.database import Database, identifier
from shardwright.dataset.ledger import ROW_COLUMNS
from shardwright.errors import BadRowError
from shardwright.recipe import Recipe
from shardwright.refresh.planning.design import Design
from shardwright.refresh.planning.previous import Origin
from shardwright.refresh.publishing.kept_columns import kept_columns
from shardwright.samples.maker import decode_text
from shardwright.samples.tokens import normalise
from shardwright.storage import Storage

_TEXTS = pa.schema([("n", pa.int64()), ("text", pa.string())])
_DESCRIBED = "CREATE VIEW described AS FROM listed WHERE reason IS DISTINCT FROM 'excluded'"
_READ_BEFORE = f"""
CREATE TABLE texts AS
SELECT n, arg_min(p.text, p.origin) AS text FROM described l JOIN rows r USING (n) JOIN previous p USING (key)
WHERE l.text_url NOT NULL AND p.text NOT NULL
    AND (p.origin = {Origin.THIS_RUN:d} OR p.labels_fingerprint = r.labels_fingerprint)
GROUP BY n
"""
_UNREAD = """
SELECT n, source, text_url, text_stamp FROM described ANTI JOIN texts USING (n)
WHERE text_url NOT NULL AND reason IS NULL
"""
_LEDGER = """
CREATE VIEW ledger AS
WITH with_text AS (
    SELECT s.*, l.extra,
        coalesce(t.text, l.text, CASE WHEN {has_text} AND status = 'kept' AND text_url IS NULL THEN '' END) AS text
    FROM settled s JOIN identified USING (key) LEFT JOIN described l USING (n) LEFT JOIN texts t USING (n))
SELECT {columns}, CASE WHEN text <> '' THEN 'source' END AS text_origin, num_samples / {rate} AS duration {kept}
FROM with_text
"""


def add_catalogue(db: Database, design: Design, storage: Storage) -> dict[str, str]:
    """Returns the type of each column in `keep`, by its name in the ledger."""
    recipe = design.schema.recipe
    db.run(_DESCRIBED)
    db.run(_READ_BEFORE)
    _read_text_files(db, recipe, storage)
    if recipe.text.case or recipe.text.unicode or recipe.text.collapse_whitespace:
        for batch in db.batches("SELECT n, text FROM described WHERE text NOT NULL AND text_url IS NULL"):
            db.insert_tuples("texts", _TEXTS, [(n, normalise(text, recipe.text)) for n, text in batch])
    kept = kept_columns(db, recipe, design.listing.findings)
    db.run(
        _LEDGER.format(
            has_text=design.schema.tokenizer is not None,
            columns=", ".join(map(identifier, ROW_COLUMNS)),
            rate=recipe.audio.sample_rate,
            kept="".join(f", {column.sql} AS {identifier(column.name)}" for column in kept),
        )
    )
    return {column.name: column.type for column in kept}


def _read_text_files(db: Database, recipe: Recipe, storage: Storage) -> None:
    """Those that no worker has read: of rows that were rejected first, and of a ledger from before the catalogue."""
    with ThreadPoolExecutor(32) as threads:
        for batch in db.batches(_UNREAD):
            db.insert_tuples("texts", _TEXTS, list(threads.map(partial(_read, recipe, storage), batch)))


def _read(recipe: Recipe, storage: Storage, row: tuple[int, str, str, str]) -> tuple[int, str | None]:
    n, source, url, listed_stamp = row
    try:
        data, stamp = storage.read_stamped(url)
        return n, normalise(decode_text(data, source, recipe), recipe.text) if stamp == listed_stamp else None
    except (BadRowError, FileNotFoundError):
        return n, None
