"""The targets, and how each is read off the measurements."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from benchmarks.results import Series
from benchmarks.trials import OURS
from benchmarks.workloads import PREFECT, REFRESH, RESIZE, UNCHANGED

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
_GROWTH = "100,000 to 1,000,000 rows"
TARGETS = (
    _faster(_W1, "w1", "lhotse", "Lhotse", 3),
    _faster(_W1, "w1", "script", "the tuned script", 1.5),
    _faster(_W1, "w1", "floor", "the floor", 0.8),
    _faster(_W2, "w2", "lhotse", "Lhotse", 3.5),
    _faster(_W2, "w2", "daft", "Daft", 1.5),
    _faster(_W3, "w3", "img2dataset", "img2dataset", 2.5),
    _faster(_W3, "w3", "daft", "Daft", 1.2),
    Target(_W3, "44 dB from a full Lanczos resize", _quality),
    _faster("W4, S3 to S3 at 20 ms latency", "w4", "lhotse", "Lhotse", 3),
    _faster("W5, audio into padded batches", "w5-audio", "webdataset", "webdataset", 1.25),
    _faster("W5, images into padded batches", "w5-images", "webdataset", "webdataset", 1.25),
    Target("20 clips, smoke test included", "under 8 s", partial(_under, "fixed", OURS, 8)),
    Target(
        "a refresh after 1% was added", "1% of the build + 8 s", partial(_beside_build, "refresh", REFRESH, 0.01, 8)
    ),
    Target("Prefect, with a server running", "5% + 5 s more", partial(_beside_build, "prefect", PREFECT, 1.05, 5)),
    Target("memory", "under 300 MB a worker", _worker_memory),
    Target(_GROWTH, "at most 11 times the time", _growth),
    Target(_GROWTH, "the coordinator under 1 GB", _coordinator),
    Target("1,000,000 unchanged rows", "under 30 s", partial(_under, "million", UNCHANGED, 30)),
)
