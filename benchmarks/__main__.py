"""Time shardwright beside its peers, check that they made the same samples, and print the tables."""

import argparse
import os
import signal
import sys
from pathlib import Path

from benchmarks.environments import ROOT, isolate, provenance
from benchmarks.measure import CommandError, measure
from benchmarks.outputs import MismatchError
from benchmarks.report import report
from benchmarks.results import Results
from benchmarks.trials import Trial, emptied
from benchmarks.workloads import WORKLOADS


def main() -> int:
    options = _options()
    isolate()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers end too
    results, failed = Results(options.work / "results" / f"scale-{options.scale:g}"), []
    for name in () if options.report else options.names:
        try:
            _run(name, options, results)
        except (CommandError, MismatchError) as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            failed.append(name)
        except KeyboardInterrupt:
            print("Stopped. Finished measurements are kept: run again, without --again, to go on.", file=sys.stderr)
            return 130
    if not options.prepare:
        print(report({name: results.of(name) for name in WORKLOADS}, options.scale))
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(WORKLOADS)}; w5 is all three; by default all")
    add("--runs", type=int, default=3, help="of each tool on each corpus (3); the largest run once")
    add("--scale", type=float, default=1, help="of the large corpora (1); each scale has its own results")
    add("--only", metavar="TOOL", help="run only the tools whose name starts so")
    add("--again", action="store_true", help="first forget the chosen tools' results in the chosen workloads")
    add("--prepare", action="store_true", help="make the corpora and install the peers, and time nothing")
    add("--report", action="store_true", help="only print the tables")
    add("--work", type=lambda path: Path(path).resolve(), default=ROOT / "out" / "benchmarks", help="(out/benchmarks)")
    options = parser.parse_args()
    if options.runs < 1 or not options.scale > 0:
        parser.error("--runs and --scale must be above 0")
    chosen = []
    for name in options.names or WORKLOADS:
        found = [known for known in WORKLOADS if name.lower() in (known, known.partition("-")[0])]
        chosen += found or parser.error(f"there is no workload {name}. Choose among {', '.join(WORKLOADS)}")
    options.names = list(dict.fromkeys(chosen))
    return options


def _run(name: str, options: argparse.Namespace, results: Results) -> None:
    workload, scratch = WORKLOADS[name], emptied(options.work / "scratch")
    with workload.trials(workload.corpus(options.work, options.scale)) as every:
        trials = [trial for trial in every if trial.tool.startswith(options.only or "")]
        if not trials:
            print(f"{name} has no tool {options.only}", file=sys.stderr)
        if options.prepare:
            for trial in trials:
                if not trial.follows_build:
                    trial.prepare()
        else:
            for trial in trials if options.again else ():
                results.forget(name, trial.tool)
            for run in range(1, options.runs + 1):
                for trial in trials:
                    if (run == 1 or not trial.once) and not results.has(name, trial.tool, trial.rows, run):
                        _time(name, trial, run, options.work, results)
    emptied(scratch)


def _time(name: str, trial: Trial, run: int, work: Path, results: Results) -> None:
    title, log = f"{trial.tool}, {trial.rows:,} rows, run {run}", work / "logs" / f"{name}.{trial.tool}.out"
    command = trial.prepare()
    os.sync()  # or this command would wait for what the last one wrote
    usage = measure(command, trial.variables, log)
    try:
        trial.check_summary(log.read_text())
        scores = trial.check() if run == 1 else {}
    except MismatchError as error:
        raise MismatchError(f"{title}: {error}") from None
    results.save(name, trial.tool, trial.rows, run, usage._asdict() | scores | provenance())
    print(f"{name}: {title}: {usage.seconds:.1f} s, {usage.cpu_seconds:.1f} s of CPU", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
