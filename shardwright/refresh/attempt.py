"""One try at a version, from reading the log to committing. A run that loses a race makes another."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from shardwright.dataset.database import Database
from shardwright.dataset.info import Ids, Info, Shard
from shardwright.dataset.ledger import to_table
from shardwright.dataset.store import Store, Version
from shardwright.encoders.identity import identify_encoder
from shardwright.errors import UsageError
from shardwright.progress import advance, count, log
from shardwright.recipe import Recipe
from shardwright.recipe.changes import changed_settings
from shardwright.refresh.building.local import Engine, LocalEngine
from shardwright.refresh.building.unit import Made, capacity, make_samples
from shardwright.refresh.listing.files import look_up_files
from shardwright.refresh.listing.identity import identify
from shardwright.refresh.listing.read import list_rows
from shardwright.refresh.planning.assign import assign, fetches, works_of
from shardwright.refresh.planning.compare import compare
from shardwright.refresh.planning.dedup import reject_copies
from shardwright.refresh.planning.duration_check import ESTIMATED, estimate
from shardwright.refresh.planning.fingerprints import fingerprint
from shardwright.refresh.planning.members import choose_members
from shardwright.refresh.planning.previous import SCHEMA, Known, Rank
from shardwright.refresh.planning.recheck import confirm
from shardwright.refresh.publishing import gates
from shardwright.refresh.row_task import Job, Work
from shardwright.samples.classes import assign_ids
from shardwright.samples.schema import Blueprint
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
        self.entry = run.store.state_or_empty()  # before the listing, so that no later commit has an older view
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
        condemned = self.store.log.condemned(self.entry)
        self.known = Known(db, self.store, self.parent, condemned, self.scratch)
        self.warnings += [*self.listing.warnings, *self.known.warnings, *identify(db, self.listing.kind)]
        self.warnings += look_up_files(db, storage, run.recipe, None if run.recheck else before)
        db.create("estimated", ESTIMATED.empty_table())
        labels = db.run("SELECT DISTINCT label FROM listed WHERE label NOT NULL AND reason IS DISTINCT FROM 'excluded'")
        self.classes = assign_ids((label for (label,) in labels), self._class_list(), given.classes)

        def prepare(members: set[str], which: str = "true") -> None:
            self.blueprint = Blueprint.draw(run.recipe, self.listing.kind, members, tokenizer, encoder)
            self.job = Job(self.blueprint, self.store, condemned)
            fingerprint(db, self.blueprint, self.classes.ids if "label" in members else {}, which)
            run.local.start(self.job)

        def keeps_any(members: set[str], which: str) -> bool:
            prepare(members, which)
            compare(db, storage, self.blueprint, same_limits=False)
            if db.value("SELECT count(*) FROM state WHERE action = 'copy'"):
                return True
            return self._probe(list(fetches(db, "(FROM state WHERE action NOT NULL)")))

        members = choose_members(db, keeps_any)
        if "label" not in members:
            self.classes = assign_ids([], self._class_list(), given.classes)
        prepare(members)
        if run.engine is not run.local:
            run.engine.start(self.job)
        self.warnings += self.classes.warnings
        for follows, what in (
            (self.classes.follows_list, "classes"),
            (not isinstance(tokenizer, Dictionary) or tokenizer.follows_file, "dictionary"),
        ):
            if not follows:
                self.warnings.append(
                    f"Ids never change once given, so they differ from the order of the {what}. info.json has them."
                )
        if run.recheck and not run.dry_run:
            compare(db, storage, self.blueprint, same_limits=False)
            confirm(db, self._remake)
            self.known.forget_all_but("confirmed")
            run.fetched += db.value("SELECT count(DISTINCT key) FROM known")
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
        if run.recipe.dedup:
            reject_copies(self.db)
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

    def _remake(self, works: Sequence[Work]) -> list[Made]:
        shop = self.run.local.shop
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            return make_samples(self.job, works, shop._replace(scratch=Path(folder)), lambda rows: None)

    def _probe(self, works: Sequence[Work]) -> bool:
        """Learn what some rows measure, and whether any would be kept."""
        made = self._remake(works)
        # One that would be kept is fetched again for its shard, and counted then.
        self.run.fetched += sum(item.fetched and item.row.status != "kept" for item in made)
        self.known.add(to_table([item.row for item in made], SCHEMA), Rank.RECEIPT)
        return any(item.row.status == "kept" for item in made)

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
