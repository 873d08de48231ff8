"""The measurements and the verdicts, as Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.results import Series
from benchmarks.targets import TARGETS, Measured
from benchmarks.trials import OURS
from benchmarks.workloads import RESIZE

_SPECIALISTS = {"w1": "lhotse", "w2": "lhotse", "w3": "img2dataset", "w4": "lhotse"}
_LEAST_SECONDS = 60


def report(measured: Measured, scale: float) -> str:
    runs = [(workload, tool, series) for workload, tools in measured.items() for tool, series in tools.items()]
    runs = [run for run in runs if run[1] != RESIZE]  # a check, whose time means nothing
    timing = ("work", "tool", "rows", "runs", "small, s", "large, s (range)", "samples/s", "ours / this", "peak MB")
    memory = ("work", "tool", "coordinator, MB", "largest worker, MB", "smoke test, MB")
    builds = [run for run in runs if run[1].startswith(OURS) and not run[0].startswith("w5")]
    parts = [
        _table(timing, ((*run[:2], *_timing(run[2], measured[run[0]].get(OURS))) for run in runs)),
        _table(memory, ((*run[:2], *_memory(run[2])) for run in builds)),
        _table(("work", "target", "measured", "verdict"), _verdicts(measured)),
        "\n".join(f"- {note}" for note in _notes(measured, scale)),
    ]
    return "\n\n".join(parts)


def _timing(series: Series, ours: Series | None) -> list[str]:
    seconds, rate = series.values("seconds"), series.rate
    spread = f" ({min(seconds):.1f}-{max(seconds):.1f})" if len(seconds) > 1 else ""
    return [
        " and ".join(f"{rows:,}" for rows in series.sizes),
        str(len(seconds)),
        f"{series.median('seconds', series.sizes[0]):.1f}" if len(series.sizes) > 1 else "",
        f"{series.median('seconds'):.1f}{spread}",
        f"{rate:,.0f}" if rate else "",
        f"{ours.rate / rate:.2f}" if rate and ours and ours.rate and ours is not series else "",
        f"{series.median('total_mb'):,.0f}",
    ]


def _memory(series: Series) -> list[str]:
    peaks = (max(series.values(name)) for name in ("main_mb", "worker_mb", "torch_mb"))
    return [f"{peak:,.0f}" if peak else "" for peak in peaks]


def _verdicts(measured: Measured) -> Iterator[Sequence[str]]:
    for target in TARGETS:
        try:
            verdict = target.judge(measured)
        except LookupError:
            yield target.work, target.wanted, "", "not measured"
        else:
            yield target.work, target.wanted, verdict.measured, "met" if verdict.met else "**missed**"


def _notes(measured: Measured, scale: float) -> Iterator[str]:
    if scale != 1:
        yield f"The corpora are {scale:g} times their usual size, which the targets assume."
    for workload, peer in _SPECIALISTS.items():
        if (series := measured[workload].get(peer)) and series.median("seconds") < _LEAST_SECONDS:
            yield f"{workload}: {peer} took under {_LEAST_SECONDS} s. A larger --scale gives a surer slope."
    stored = [
        f"{tool} {series.median('mean_db'):.1f} dB"
        for tool, series in measured["w3"].items()
        if len(series.sizes) > 1 and series.values("mean_db")
    ]
    if stored:
        yield f"w3, the stored JPEGs against a full Lanczos resize: {', '.join(stored)}."
    series_of = [(tool, series) for tools in measured.values() for tool, series in tools.items()]
    machines = {record["machine"] for _, series in series_of for record in series.records}
    commits = {record["commit"] for tool, series in series_of for record in series.records if tool.startswith(OURS)}
    yield f"Machine: {'; '.join(sorted(machines)) or 'none'}. shardwright: {', '.join(sorted(commits)) or 'none'}."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
