"""One command to time, with how to set it up and how to check what it did."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import outputs
from benchmarks.checks import check
from benchmarks.corpus import Corpus
from benchmarks.environments import CORES, interpreter
from benchmarks.outputs import MismatchError, Sample
from benchmarks.peers.job import MAX_SECONDS, QUALITY, SIDE

OURS = "shardwright"
Command = Sequence[object]
_OWN_ENVIRONMENT = ("lhotse", "daft", "img2dataset")
_READERS: dict[str, Callable[[Path], Iterator[Sample]]] = {
    "lhotse": outputs.of_shar,
    "daft": outputs.of_parquet,
    "img2dataset": outputs.of_tars,
    "script": outputs.of_tars,
    "floor": outputs.of_floor,
}


@dataclass(frozen=True)
class Trial:
    tool: str
    rows: int
    prepare: Callable[[], Command]
    """Does all that is not timed, and gives the command."""
    check: Callable[[], dict[str, float]]
    """Reads the whole output."""
    summary: Mapping[str, Any] = field(default_factory=dict)
    """What shardwright must report."""
    variables: Mapping[str, str] = field(default_factory=dict)
    once: bool = False
    follows_build: bool = False
    """It refreshes what the trial before it built."""

    def check_summary(self, stdout: str) -> None:
        if not self.summary:
            return
        reported = json.loads(stdout)
        reported |= {f"would.{name}": value for name, value in reported.get("would", {}).items()}
        reported |= {f"stages.{name}": stage["rows_in"] for name, stage in reported.get("stages", {}).items()}
        found = {name: reported[name] for name in self.summary}
        if found != self.summary:
            raise MismatchError(f"it reported {found}, not {self.summary}")
        if reported["published"] and not reported["validation"]["passed"]:
            raise MismatchError("it published without passing validation")


def output_of(work: Path) -> Path:
    return work / "scratch" / "output"


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def build_command(corpus: Corpus, source: object, destination: object, *options: str) -> Command:
    limits = ["--set", f"filter.max_duration={MAX_SECONDS}"]
    picture = ["--image-size", SIDE, "--set", f"image.quality={QUALITY}"]
    settings = picture if corpus.is_image else limits
    return [sys.executable, "-m", OURS, "build", source, destination, "--json", "--workers", CORES, *settings, *options]


def peer_command(work: Path, tool: str, source: object, destination: object) -> Command:
    python, module = (interpreter(work, tool), f"with_{tool}") if tool in _OWN_ENVIRONMENT else (sys.executable, tool)
    return [python, "-m", f"benchmarks.peers.{module}", source, destination, CORES]


def built(corpus: Corpus) -> dict[str, Any]:
    """The summary of a first build."""
    return {"published": True, "kept": corpus.rows, "fetched": corpus.rows}


def read_output(tool: str, output: Path) -> Iterator[Sample]:
    return _READERS.get(tool, outputs.of_shardwright)(output)


def local_build(tool: str, corpus: Corpus, options: Sequence[str] = ("--no-prefect",)) -> Trial:
    """From the corpus into an empty folder. The `options` are for shardwright."""
    output, is_ours = output_of(corpus.work), tool.startswith(OURS)

    def prepare() -> Command:
        places = corpus.manifest(), emptied(output)
        corpus.warm()
        return build_command(corpus, *places, *options) if is_ours else peer_command(corpus.work, tool, *places)

    summary = built(corpus) if is_ours else {}
    return Trial(tool, corpus.rows, prepare, lambda: check(read_output(tool, output), corpus), summary)
