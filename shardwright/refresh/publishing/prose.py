"""A warning about texts that are plainly something else, such as boxes, times or markup. It reads `ledger`."""

import re
from collections.abc import Callable, Iterator

from shardwright.dataset.database import Database
from shardwright.recipe import Recipe
from shardwright.sources.row import kind_of

_SOME = """
SELECT text[:500], id FROM ledger WHERE source = $source AND status = 'kept' AND text <> '' ORDER BY key LIMIT 100
"""
_TEXT_FILE = "SELECT text_url FROM listed JOIN identified i USING (n) WHERE source = $source AND i.id = $id"
_NOT_PROSE: dict[str, Callable[[str], object]] = {
    "begin with columns of numbers": re.compile(r"\s*(-?\d+(\.\d+)?[\s,]+){2}(-?\d+\.\d+|\D|\d+[\s,]+\d)").match,
    "are JSON or XML": re.compile(r'\s*(\{\s*["\']|\[\s*[\[{"\']|<\?xml|<\w+[^<>]*>\s*<)').match,
    "are the names of files": lambda text: " " not in text and kind_of(text),
}


def prose_warnings(db: Database, recipe: Recipe) -> Iterator[str]:
    for index, source in enumerate(recipe.sources):
        rows, setting = db.run(_SOME, source=source.name), f"--set sources.{index}"
        faults = (
            words for words, holds in _NOT_PROSE.items() if sum(bool(holds(text)) for text, _ in rows) > 0.8 * len(rows)
        )
        if fault := next(faults, None):
            file = db.value(_TEXT_FILE, source=source.name, id=rows[0][1])
            others = (
                f"{setting}.texts=LIST, for a list of files' names and texts"
                if file
                else f"{setting}.columns.text=NAME"
            )
            yield (
                f"The texts of the source {source.name} {fault}, as in {file or rows[0][1]}. To build without "
                f"them, add {setting}.texts=none; to take others, {others}."
            )
