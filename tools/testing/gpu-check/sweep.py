"""The stage `sweep`: times each product of the networks in several of its tiles, to calibrate the cost model."""

import re
import statistics
from argparse import Namespace
from collections import defaultdict
from typing import Any

import entrants
from compiler import Compiler, locked
from entrants import Entrant
from report import Report
from workers import Job, Limits, Outcome, run_all

KERNEL = re.compile(r"k\d+_(\w+_of_\w+)")
"""With `-X gpu:describe`, a name gives each product's tile and all that the cost model knows of it."""
COLUMNS = "network,kernel,launches,registers,microseconds"


def measure(entrant: Entrant, choice: int) -> Any:
    """Checks a library, and gives its timeline. Others compile meanwhile, and one at a time has the GPU."""
    import timeline
    from library import Session
    from placed import PlacedRun

    case, rules = entrant.exported()
    library = entrant.compiler.with_flags(f"-X gpu:describe -X gpu:choice={choice}").build(case)
    with Session(library) as session:
        library.unlink()
        placed = PlacedRun(session, case.runs[0], ("cuda", "cuda"))
        with timeline.profiler():
            placed.check(rules, "the first run")
        with locked(entrant.base.work):
            for _ in range(3):
                placed.call()
            return timeline.trace(placed.call)


def run(compiler: Compiler, options: Namespace, limits: Limits, report: Report) -> None:
    field = entrants.chosen(compiler, options.only)
    run_all([entrant.export("sweep") for entrant in field], options.jobs, limits.overall(), report.record)
    times: dict[tuple[str, str], list[Any]] = {}

    def record(job: Job, outcome: Outcome) -> None:
        launches, outcome.value = outcome.value or [], None
        alike = defaultdict(list)
        for launch in launches:
            if match := KERNEL.fullmatch(launch["kernel"]):
                alike[job.name.split()[0], match[1]].append(launch)
        with report.lock:
            times.update(alike)
            lines = [COLUMNS]
            for key, same in sorted(times.items()):
                mean = statistics.fmean(launch["microseconds"] for launch in same)
                lines.append(f"{','.join(key)},{len(same)},{same[0]['registers']},{mean:.2f}")
            report.write("sweep.csv", "\n".join([f"# {report.heading}", *lines, ""]))
        report.record(job, outcome)

    # Choice by choice, so that a sweep which the limit cuts off is still even.
    jobs = [
        Job("sweep", f"{entrant.name} choice {choice}", "sweep.measure", (entrant, choice))
        for choice in options.choices
        for entrant in field
    ]
    run_all(jobs, options.jobs, limits, record)
