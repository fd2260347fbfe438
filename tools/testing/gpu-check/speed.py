"""The stage `speed`. All rows are exported, compiled and loaded at once; then each has the machine to itself."""

import json
import statistics
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import entrants
from compiler import Compiler
from entrants import Entrant
from report import Report
from workers import Job, Limits, Outcome, Worker, describe, together


@dataclass
class Row:
    entrant: Entrant
    worker: Worker
    report: Report
    is_ready: bool = False
    results: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.entrant.name

    def step(self, worker: Worker, name: str, function: str, *arguments: object) -> Outcome:
        job = Job("speed", f"{self.name} {name}", function, arguments)
        outcome = worker.run(job)
        self.report.record(job, outcome)
        return outcome

    def prepare(self, variants: dict[str, str]) -> None:
        limits, entrant, export = self.worker.limits, self.entrant, self.entrant.export("speed")
        # An export cannot hang on the GPU, but may wait long for PyTorch to come off a cold disk.
        self.worker.limits = limits.overall()
        exported = self.worker.run(export)
        self.report.record(export, exported)
        self.worker.limits = limits
        if exported.failure is not None:
            return
        (case, rules), compiler = entrant.exported(), entrant.compiler
        libraries: dict[str, Path] = {}

        def try_out(column: str) -> None:
            """A library runs in a process of its own first, so that one that crashes costs only its column."""
            worker, own = Worker(limits), compiler.with_flags(variants[column])
            outcome = self.step(worker, column, "accuracy.check", own, case, rules)
            worker.stop()
            if outcome.sound and own.library(case).exists():
                libraries[column] = own.library(case)

        def enter() -> None:
            self.step(self.worker, "PyTorch", "race.enter", entrant.folder, entrant.precision, compiler.device, rules)

        together([enter, *(partial(try_out, column) for column in variants)])
        # A worker that has failed has no process.
        if self.worker.process and self.step(self.worker, "load", "race.admit", libraries).failure is None:
            self.is_ready = True

    def measure(self, calls: int) -> None:
        self.results = self.step(self.worker, "timing", "race.measure", calls).value or {}
        for name, result in self.results.items():
            if "failure" in result:
                self.report.fail("speed", f"{self.name} {name}, as timed", result["failure"])

    def best(self, prefix: str) -> float | None:
        times = (result.get("median_ms") for name, result in self.results.items() if name.startswith(prefix))
        return min(filter(None, times), default=None)


def table(rows: Sequence[Row], variants: dict[str, str]) -> list[str]:
    lines = ["Median ms a call. In brackets, eager's and the graph's time over it: past 1, modelc is faster."]
    lines += [f"{column}: {flags}" for column, flags in variants.items() if flags]
    lines.append(f"{'':22}{'eager':>8}{'graph':>8}" + "".join(f"{column:>24}" for column in variants))
    ratios: dict[str, tuple[list[float], list[float]]] = {column: ([], []) for column in variants}

    def shown(value: float | None, digits: int) -> str:
        return f"{value:.{digits}f}" if value else "-"

    for row in rows:
        peers = row.best("eager"), row.best("graph")
        line = f"{row.name:22}" + "".join(f"{shown(peer, 3):>8}" for peer in peers)
        for column in variants:
            result = row.results.get(column, {})
            own = result.get("median_ms")
            pair = [peer / own if peer and own else None for peer in peers]
            for kept, ratio in zip(ratios[column], pair, strict=True):
                kept += [ratio] if ratio and "failure" not in result else []
            mark = "WRONG " if "failure" in result else ""
            line += f" {f'{mark}{shown(own, 3)} ({shown(pair[0], 2)}, {shown(pair[1], 2)})':>23}"
        lines.append(line)
    means = [[shown(statistics.geometric_mean(kept) if kept else None, 2) for kept in pair] for pair in ratios.values()]
    return [*lines, f"{'geometric mean':38}" + "".join(f"{f'({a}, {b})':>24}" for a, b in means)]


def run(compiler: Compiler, options: Namespace, limits: Limits, report: Report) -> None:
    variants = {"modelc": ""} | {f"variant{number}": flags for number, flags in enumerate(options.variant, 1)}
    rows = [Row(entrant, Worker(limits), report) for entrant in entrants.chosen(compiler, options.only)]

    def prepare(row: Row) -> None:
        try:
            row.prepare(variants)
        except Exception as error:
            report.fail("speed", row.name, describe(error))

    together([partial(prepare, row) for row in rows])
    profiles = {}
    for row in rows:
        if row.is_ready:
            row.measure(options.calls)
        if row.results and options.profile:
            outcome = row.step(row.worker, "profile", "race.profile")
            profiles[row.name] = outcome.value
            report.write("profiles.json", json.dumps(profiles))
        row.worker.stop()
        report.table = table(rows, variants)
        report.save()
