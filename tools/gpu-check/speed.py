"""The stage `speed`. All rows are exported, compiled and loaded at once; then each has the machine to itself."""

import hashlib
import json
import math
import statistics
import subprocess
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import accuracy
from cases import Case, load
from comparison import Mismatch
from compiler import Compiler
from report import Report
from workers import Job, Limits, Outcome, Worker, describe, together

NETWORKS = ("resnet50", "mobilenet_v2", "minilm")
PRECISIONS = ("f32", "tf32", "f16")
MISUSE = 2
"""modelc's status for arguments that it does not take."""


@dataclass
class Row:
    network: str
    precision: str
    worker: Worker
    report: Report
    compilers: dict[str, Compiler] = field(default_factory=dict)
    """By column, for the libraries that run."""
    case: Case | None = None
    """It is there once the row is ready to be timed."""
    results: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.network} {self.precision}"

    def step(self, worker: Worker, name: str, function: str, *arguments: object) -> Outcome:
        job = Job("speed", f"{self.name} {name}", function, arguments)
        outcome = worker.run(job)
        self.report.record(job, outcome)
        return outcome

    def prepare(self, compiler: Compiler, variants: dict[str, str]) -> None:
        recipe = hashlib.sha256(Path(__file__).with_name("networks.py").read_bytes()).hexdigest()[:8]
        half = self.precision == "f16"
        folder = compiler.work / "networks" / f"{self.network}-{'f16' if half else 'f32'}-{recipe}"
        # An export cannot hang on the GPU, but may wait long for PyTorch to come off a cold disk.
        limits = self.worker.limits
        self.worker.limits = Limits(math.inf, limits.deadline)
        exported = self.step(self.worker, "export", "networks.prepare", self.network, half, folder)
        self.worker.limits = limits
        if exported.failure is not None:
            return
        [case] = load(folder)
        numerics = "relaxed" if self.precision == "tf32" else "standard"
        rules = accuracy.rules(case, numerics)
        if numerics == "relaxed" and compiler.device == "cuda":
            compiler = compiler.with_flags("--numerics relaxed")
        libraries: dict[str, Path] = {}

        def try_out(column: str) -> None:
            """A library runs in a process of its own first, so that one that crashes costs only its column."""
            worker, own = Worker(limits), compiler.with_flags(variants[column])
            outcome = self.step(worker, column, "accuracy.check", own, case, rules)
            worker.stop()
            if outcome.sound and own.library(case).exists():
                self.compilers[column], libraries[column] = own, own.library(case)

        def enter() -> None:
            self.step(self.worker, "PyTorch", "race.enter", folder, self.precision, compiler.device, rules)

        together([enter, *(partial(try_out, column) for column in variants)])
        # A worker that has failed has no process.
        if self.worker.process and self.step(self.worker, "load", "race.admit", libraries).failure is None:
            self.case = case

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
    lines.append(f"{'':18}{'eager':>8}{'graph':>8}" + "".join(f"{column:>24}" for column in variants))
    ratios: dict[str, tuple[list[float], list[float]]] = {column: ([], []) for column in variants}

    def shown(value: float | None, digits: int) -> str:
        return f"{value:.{digits}f}" if value else "-"

    for row in rows:
        peers = row.best("eager"), row.best("graph")
        line = f"{row.name:18}" + "".join(f"{shown(peer, 3):>8}" for peer in peers)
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
    return [*lines, f"{'geometric mean':34}" + "".join(f"{f'({a}, {b})':>24}" for a, b in means)]


def profile(compiler: Compiler, case: Case) -> Any:
    """Where modelc cannot profile a finished library, it is given the model to build a timed one from."""
    for subject in ([str(compiler.library(case))], compiler.arguments(case)):
        command = [str(compiler.program), "bench", *subject, "--profile", "--json", "--rounds=1", "--seconds=0.1"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode != MISUSE:
            break
    if done.returncode:
        raise Mismatch(f"modelc bench ended with status {done.returncode}: {(done.stderr + done.stdout)[:1000]}")
    return json.loads(done.stdout)


def save_profiles(rows: Sequence[Row], limits: Limits, report: Report) -> None:
    worker, profiles = Worker(limits), {}
    for row in rows:
        for column, compiler in sorted(row.compilers.items()):
            job = Job("profile", f"{row.name} {column}", "speed.profile", (compiler, row.case))
            outcome = worker.run(job)
            profiles[job.name], outcome.value = outcome.value, None
            report.record(job, outcome)
            with report.lock:
                report.write("profiles.json", json.dumps(profiles))
    worker.stop()


def is_chosen(network: str, precision: str, words: list[str]) -> bool:
    """Words that name networks are alternatives, and so are those that name precisions."""
    precisions, names = [word for word in words if word in PRECISIONS], [w for w in words if w not in PRECISIONS]
    return precision in (precisions or PRECISIONS) and network.startswith(tuple(names or [""]))


def run(compiler: Compiler, options: Namespace, limits: Limits, report: Report) -> None:
    variants = {"modelc": ""} | {f"variant{number}": flags for number, flags in enumerate(options.variant, 1)}
    pairs = [(network, precision) for network in NETWORKS for precision in PRECISIONS]
    pairs = [pair for pair in pairs if any(is_chosen(*pair, words) for words in options.only or [[]])]
    rows = [Row(*pair, Worker(limits), report) for pair in pairs]

    def prepare(row: Row) -> None:
        try:
            row.prepare(compiler, variants)
        except Exception as error:
            report.fail("speed", row.name, describe(error))

    together([partial(prepare, row) for row in rows])
    for row in rows:
        if row.case:
            row.measure(options.calls)
        row.worker.stop()
        report.table = table(rows, variants)
        report.save()
    if options.profile:
        save_profiles([row for row in rows if row.case], limits, report)
