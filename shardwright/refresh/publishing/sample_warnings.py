"""Warnings about the samples that a version keeps."""

from collections.abc import Iterator

from shardwright.dataset.database import Database
from shardwright.dataset.info import Info
from shardwright.dataset.manifests import cosmos_can_read
from shardwright.progress import count
from shardwright.recipe import Recipe
from shardwright.refresh.planning.design import Design
from shardwright.samples.notes import NOTES

_WITH_THE_NOTE = "SELECT min(id) FROM settled WHERE status = 'kept' AND list_contains(split(notes, ' '), $name)"
_AGAINST_THE_MANIFEST = """
SELECT count(*), min(id) FROM (
    SELECT s.id, s.source, s.num_samples / $rate AS seconds, r.duration AS claimed
    FROM settled s JOIN rows r USING (key) WHERE s.status = 'kept' AND r.duration > 0)
WHERE {condition}
"""


def sample_warnings(db: Database, design: Design, info: Info, leaked: str | None) -> list[str]:
    """`leaked` is the id of a sample whose media stands in two splits."""
    recipe = design.schema.recipe
    return [*_of_notes(db, info), *_of_texts(recipe, info), *_of_durations(db, design), *_others(recipe, info, leaked)]


def _of_notes(db: Database, info: Info) -> Iterator[str]:
    for name, samples in info.notes.items():
        if name in NOTES and NOTES[name].warning:
            example = db.value(_WITH_THE_NOTE, name=name)
            yield NOTES[name].warning.format(samples=count(samples, "sample"), example=example)


def _of_texts(recipe: Recipe, info: Info) -> Iterator[str]:
    bounds_length = recipe.filter.min_length is not None or recipe.filter.max_length is not None
    if bounds_length and recipe.length.model != "samples" and info.tokenizer and info.tokenizer.name == "bytes":
        yield (
            "The length limit counts text in bytes, and your trainer's tokenizer counts otherwise. "
            "Name that with --tokenizer."
        )
    if unknown := info.notes.get("unknown_tokens"):
        yield f"The tokenizer does not know {count(unknown, 'token')}. Check text.tokenizer and text.case."
    if info.rejected.get("no_text"):
        yield "To keep the rows that have no text, add --set text.allow_missing=true"


def _of_durations(db: Database, design: Design) -> Iterator[str]:
    recipe = design.schema.recipe

    def find(condition: str, **parameters: str) -> tuple[int, str]:
        sql = _AGAINST_THE_MANIFEST.format(condition=condition)
        clips, example = db.run(sql, rate=recipe.audio.sample_rate, **parameters)[0]
        return clips, example

    clips, example = find("claimed > 1.25 * seconds + 0.25")
    if clips:
        yield f"Much shorter than their manifest says, and perhaps cut: {count(clips, 'clip')}, such as {example}."
    for index, source in enumerate(recipe.sources):
        if "nemo" in design.listing.findings[source.name].layouts:
            clips, example = find("source = $source AND seconds > claimed + 0.5", source=source.name)
            if clips:
                yield (
                    f"Longer than their manifest says, and stored whole: {count(clips, 'clip')}, such as {example}. "
                    f"NeMo cuts a clip to its duration. To do so too, add --set sources.{index}.cut_to_duration=true"
                )


def _others(recipe: Recipe, info: Info, leaked: str | None) -> Iterator[str]:
    if leaked:
        yield (
            f"The same media stands in two splits {count(info.notes['media_in_two_splits'], 'time')}, as {leaked} "
            "does. dedup: true removes the copies whose text and label agree too."
        )
    if not cosmos_can_read(info.members):
        yield "No Cosmos manifest was written, since Cosmos cannot read members with two dots."
    if any(shard.bytes > recipe.shards.size for shard in info.shards):
        yield "Some samples are larger than shards.size, and each has a shard of its own."
