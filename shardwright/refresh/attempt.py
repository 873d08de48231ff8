"""One try at a version, from reading the log to committing. A run that loses a race makes another."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from shardwright.dataset.info import Ids, Info, Shard
from shardwright.dataset.ledger import to_table
from shardwright.dataset.store import Store, Version
from shardwright.encoders.identity import identify_encoder
from shardwright.errors import UsageError
from shardwright.progress import advance, count, log
from shardwright.recipe import Recipe
from shardwright.recipe.changes import changed_settings
from shardwright.refresh import gates
from shardwright.refresh.assign import assign, works_of
from shardwright.refresh.compare import compare
from shardwright.refresh.database import Database
from shardwright.refresh.engines import Engine, LocalEngine
from shardwright.refresh.estimates import estimate
from shardwright.refresh.known import SCHEMA, Known, Rank
from shardwright.refresh.listing import list_rows
from shardwright.refresh.own_filter import BY_FUNCTION
from shardwright.refresh.rows import fingerprint, identify
from shardwright.refresh.unit import capacity, make_samples
from shardwright.refresh.work import Job, Work
from shardwright.samples.blueprint import Blueprint
from shardwright.samples.classes import assign_ids
from shardwright.samples.tokenizer_files import load_tokenizer
from shardwright.samples.tokens import Dictionary
from shardwright.validation.validator import Validator


@dataclass
class Run:
    """What outlasts an attempt."""

    recipe: Recipe
    store: Store
    scratch: Path
    local: LocalEngine
    engine: Engine
    validator: Validator
    allow: frozenset[str]
    dry_run: bool
    remix: bool
    recheck: bool
    started: float
    hold_at_start: int | None
    fetched: int = 0
    warnings: list[str] = field(default_factory=list)


class Attempt:
    """The state that the steps share. It is opaque to Prefect, which would walk a dataclass."""

    info: Info

    def __init__(self, run: Run, scratch: Path) -> None:
        self.run, self.store, self.scratch = run, run.store, scratch
        self.entry = run.store.log.newest()  # before the listing, so that a later commit never has the older view
        self.db = Database(scratch)
        self.parent: Version | None = None
        self.version: Version | None = None
        self.warnings = list(run.warnings)
        self.lots: list[int] = []
        """Those that make up the version."""
        self._rounds = self._done = self._total = 0
        self._lock = Lock()

    def list_sources(self) -> int:
        run, db, storage = self.run, self.db, self.store.storage
        self.parent = self.store.version(entry=self.entry) if self.entry.version else None
        before = self.parent.info if self.parent else None
        given = before.ids_given if before else Ids()
        tokenizer = load_tokenizer(run.recipe.text, storage, given.tokenizer)
        encoder = identify_encoder(run.recipe)
        self.listing = list_rows(db, storage, run.local.pool, run.recipe, before.kind if before else None)
        self.blueprint = Blueprint.draw(run.recipe, self.listing.kind, self.listing.has, tokenizer, encoder)
        self.job = Job(self.blueprint, self.store, self.store.log.condemned(self.entry))
        self.known = Known(db, self.store, self.parent, self.job.condemned, self.scratch)
        self.warnings += [*self.listing.warnings, *self.known.warnings, *identify(db, self.blueprint)]
        labels = db.run("SELECT DISTINCT label FROM listed WHERE label NOT NULL AND reason IS DISTINCT FROM 'excluded'")
        self.classes = assign_ids((label for (label,) in labels), self._class_list(), given.classes)
        self.warnings += self.classes.warnings
        for follows, what in (
            (self.classes.follows_list, "classes"),
            (not isinstance(tokenizer, Dictionary) or tokenizer.follows_file, "dictionary"),
        ):
            if not follows:
                self.warnings.append(
                    f"Ids never change once given, so they differ from the order of the {what}. info.json has them."
                )
        fingerprint(db, storage, self.blueprint, self.classes.ids, before)
        for engine in {run.local, run.engine}:
            engine.start(self.job)
        self.warnings += estimate(db, self.blueprint, self._probe)
        rows: int = db.value("SELECT count(*) FROM rows")
        log.info("Listed %s (%s).", count(rows, "row"), "; ".join(f.layout for f in self.listing.findings.values()))
        return rows

    def plan(self) -> int:
        """How many units to build next. Duplicates show only once they are fetched, so dedup takes further rounds."""
        run = self.run
        if self._rounds and not run.recipe.dedup:
            return 0
        same_limits = self.parent is not None and not any(
            key.startswith("filter.")
            for key in changed_settings(self.parent.info.recipe, run.recipe.model_dump(mode="json"))
        )
        compare(self.db, self.store.storage, self.blueprint, same_limits)
        self.lots, units = assign(
            self.db, self.blueprint, self.known.lots, capacity(self.job), run.remix and not self._rounds
        )
        self._rounds, self._done, self._total = self._rounds + 1, 0, self.db.value("SELECT count(*) FROM work")
        self.planned_units = units
        self.db.run(
            "CREATE OR REPLACE TABLE settled AS SELECT * EXCLUDE (n, action, home) FROM state WHERE status = 'rejected'"
        )
        if run.dry_run or not units:
            return 0
        if self.db.value(
            "SELECT count(*) FROM work ANTI JOIN (FROM parent WHERE reason IN ('crashed', 'timeout')) USING (key) "
            "WHERE action <> 'copy'"
        ):
            gates.check_hold(self.entry, run.allow, run.hold_at_start)
        self._advance(0)
        return units

    def build_unit(self, unit: int) -> int:
        """Returns the number of shards that it yielded."""
        result = self.run.engine.build(works_of(self.db, unit), self._advance)
        lots = [self.known.add(rows, Rank.THIS_RUN, shard) for shard, rows in result.shards]
        if result.rejected:
            self.known.add(result.rejected, Rank.THIS_RUN)
            self.db.insert("settled", result.rejected)
        with self._lock:
            self.lots += lots
            self.run.fetched += result.fetched
        return len(lots)

    @property
    def shards(self) -> list[Shard]:
        """The version's, in an order that does not depend on which unit finished first."""
        return sorted((self.known.lots[lot].shard for lot in self.lots), key=lambda shard: (shard.split, shard.name))

    def shards_of_rank(self, rank: Rank) -> set[str]:
        return {self.known.lots[lot].shard.name for lot in self.lots if self.known.lots[lot].rank == rank}

    def _advance(self, rows: int) -> None:
        with self._lock:
            self._done += rows
            advance("Building", self._done, self._total)

    def _probe(self, works: Sequence[Work]) -> None:
        made = make_samples(self.job, works, self.run.local.shop, lambda rows: None)
        for row, fetched, _ in made:
            # One that would be kept is fetched again for its shard, and counted then.
            self.run.fetched += fetched and row.status != "kept"
            if row.status == "kept" or row.detail == BY_FUNCTION:
                row.reject("too_long", "")  # a reason that is judged again from the measures
        self.known.add(to_table([item.row for item in made], SCHEMA), Rank.RECEIPT)

    def _class_list(self) -> Sequence[str]:
        classes = self.run.recipe.classes
        if not isinstance(classes, str):
            return classes or next((found.classes for found in self.listing.findings.values() if found.classes), [])
        try:
            text = self.store.storage.read_text(classes)
        except (FileNotFoundError, UnicodeError):
            raise UsageError(
                f"classes: {classes} is missing or is not UTF-8 text. Give a list, or a file with a name a line."
            ) from None
        return [line.strip() for line in text.splitlines() if line.strip()]
