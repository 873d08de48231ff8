"""The targets, and how each is read off the measurements."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from benchmarks.results import Series
from benchmarks.trials import OURS
from benchmarks.workloads import PARQUET, PREFECT, REFRESH, RESIZE, SCORED, TAR, UNCHANGED

Measured = Mapping[str, Mapping[str, Series]]
"""By workload and tool."""


class Verdict(NamedTuple):
    measured: str
    met: bool


class Target(NamedTuple):
    work: str
    wanted: str
    judge: Callable[[Measured], Verdict]
    """Raises LookupError if a measurement is missing."""


def _ratio(workload: str, peer: str, least: float, measured: Measured) -> Verdict:
    ours, theirs = measured[workload][OURS].rate, measured[workload][peer].rate
    if not ours or not theirs:
        raise LookupError
    ratio = f"{ours / theirs:.1%}" if peer == "floor" else f"{ours / theirs:.2f} times"
    return Verdict(f"{ratio} ({ours:,.0f} against {theirs:,.0f} a second)", ours / theirs >= least)


def _faster(work: str, workload: str, peer: str, name: str, least: float) -> Target:
    wanted = f"{least:.0%} of {name}" if peer == "floor" else f"{least:g} times {name}"
    return Target(work, wanted, partial(_ratio, workload, peer, least))


def _quality(measured: Measured) -> Verdict:
    mean, least = (measured["w3"][RESIZE].median(name) for name in ("mean_db", "least_db"))
    return Verdict(f"{mean:.1f} dB before encoding (the worst image: {least:.1f})", mean >= 44)


def _under(workload: str, tool: str, limit: float, measured: Measured) -> Verdict:
    seconds = measured[workload][tool].median("seconds")
    return Verdict(f"{seconds:,.1f} s", seconds < limit)


def _beside_build(workload: str, tool: str, share: float, seconds: float, measured: Measured) -> Verdict:
    build, taken = (measured[workload][name].median("seconds") for name in (OURS, tool))
    allowed = share * build + seconds
    return Verdict(f"{taken:.1f} s; the plain build's {build:.1f} s allows {allowed:.1f} s", taken <= allowed)


def _cpu_on_s3(measured: Measured) -> Verdict:
    local, remote = (1000 * measured[workload][OURS].per_row("cpu_seconds") for workload in ("w1", "w4"))
    return Verdict(f"{remote / local:.2f} times ({remote:.2f} against {local:.2f} ms)", remote <= 1.5 * local)


def _cpu_of_scores(workload: str, most: float, measured: Measured) -> Verdict:
    ours, floor = (1000 * measured[workload][tool].per_row("cpu_seconds") for tool in (SCORED, "floor"))
    return Verdict(f"{ours / floor:.2f} times ({ours:.1f} against {floor:.1f} ms)", ours <= most * floor)


def _coordinator_share(workload: str, measured: Measured) -> Verdict:
    own, everyone = (1000 * measured[workload][OURS].per_row(name) for name in ("main_cpu_seconds", "cpu_seconds"))
    return Verdict(f"{own / everyone:.1%} ({own:.2f} of {everyone:.2f} ms)", own <= 0.03 * everyone)


def _media_read(tool: str, measured: Measured) -> Verdict:
    series = measured["containers"][tool]
    more = series.median("read_mb") - measured["fixed"][UNCHANGED].median("read_mb")
    # A clip has 180 kB, and its row in the ledger and in the cache a few hundred bytes.
    return Verdict(
        f"{more:.1f} MB more than for 20 files, in {series.median('seconds'):.1f} s", more < series.sizes[-1] * 0.002
    )


def _dry_run_memory(measured: Measured) -> Verdict:
    everyone, own = (measured["dry-run"][OURS].median(name) for name in ("total_mb", "main_mb"))
    return Verdict(f"{everyone:,.0f} MB in all, and {own:,.0f} MB in the coordinator", everyone < 1000)


def _worker_memory(measured: Measured) -> Verdict:
    peaks = [
        (record["worker_mb"], workload)
        for workload, tools in measured.items()
        for tool, series in tools.items()
        for record in series.records
        if tool.startswith(OURS) and record["worker_mb"] and not workload.startswith("w5")  # only builds
    ]
    peak, workload = sorted(peaks)[-1]
    return Verdict(f"{peak:,.0f} MB, the most in any build ({workload})", peak < 300)


def _growth(measured: Measured) -> Verdict:
    series = measured["million"][OURS]
    small, large = (series.median("seconds", series.sizes[at]) for at in (0, 1))
    return Verdict(f"{large / small:.1f} times ({small:.1f} s to {large:.1f} s)", large <= 11 * small)


def _coordinator(measured: Measured) -> Verdict:
    series = measured["million"][OURS]
    peak = series.median("main_mb", series.sizes[1])  # the smaller corpus alone proves nothing
    return Verdict(f"{peak:,.0f} MB", peak < 1000)


_W1, _W2, _W3 = "W1, FLAC kept as it is, every clip decoded", "W2, WAV to 16 kHz FLAC", "W3, JPEG to 256"
_W4, _GROWTH = "W4, S3 to S3 at 20 ms latency", "100,000 to 1,000,000 rows"
TARGETS = (
    _faster(_W1, "w1", "lhotse", "Lhotse", 3),
    _faster(_W1, "w1", "script", "the tuned script", 1.5),
    _faster(_W1, "w1", "floor", "the floor", 0.75),
    _faster(_W2, "w2", "lhotse", "Lhotse", 3.5),
    _faster(_W2, "w2", "daft", "Daft", 1.5),
    _faster(_W2, "w2", "floor", "the floor", 0.9),
    _faster(_W3, "w3", "floor", "the floor", 0.93),
    _faster(_W3, "w3", "img2dataset", "img2dataset", 2.5),
    _faster(_W3, "w3", "daft", "Daft", 1.2),
    Target(_W3, "44 dB from a full Lanczos resize", _quality),
    _faster(_W4, "w4", "lhotse", "Lhotse", 2),
    Target(_W4, "at most 1.5 times W1's CPU for a clip", _cpu_on_s3),
    Target("the coordinator's CPU for a clip, W1", "3% of all", partial(_coordinator_share, "w1")),
    Target("the coordinator's CPU for a clip, W4", "3% of all", partial(_coordinator_share, "w4")),
    _faster("W5, audio into padded batches", "w5-audio", "webdataset", "webdataset", 1.25),
    _faster("W5, images into padded batches", "w5-images", "webdataset", "webdataset", 1.25),
    _faster("W5, audio from S3 at 20 ms latency", "w5-s3", "webdataset", "webdataset", 1.25),
    Target(
        "W1 with scores and signatures", "at most 12 times the floor's CPU", partial(_cpu_of_scores, "scored-w1", 12)
    ),
    Target(
        "W3 with scores and signatures", "at most 1.5 times the floor's CPU", partial(_cpu_of_scores, "scored-w3", 1.5)
    ),
    Target("20 unchanged clips", "under 1.5 s", partial(_under, "fixed", UNCHANGED, 1.5)),
    Target("an unchanged tar of 3,000 clips", "no media is read", partial(_media_read, TAR)),
    Target("an unchanged Parquet file of them", "no media is read", partial(_media_read, PARQUET)),
    Target("20 clips, smoke test included", "under 8 s", partial(_under, "fixed", OURS, 8)),
    Target(
        "a refresh after 1% was added", "1% of the build + 8 s", partial(_beside_build, "refresh", REFRESH, 0.01, 8)
    ),
    Target("Prefect, with a server running", "5% + 5 s more", partial(_beside_build, "prefect", PREFECT, 1.05, 5)),
    Target("memory", "under 300 MB a worker", _worker_memory),
    Target(_GROWTH, "at most 11 times the time", _growth),
    Target(_GROWTH, "the coordinator under 1 GB", _coordinator),
    Target("1,000,000 unchanged rows", "under 10 s", partial(_under, "million", UNCHANGED, 10)),
    Target("a dry run of 10,000,000 rows", "under 180 s", partial(_under, "dry-run", OURS, 180)),
    Target("a dry run of 10,000,000 rows", "under 1 GB", _dry_run_memory),
)
