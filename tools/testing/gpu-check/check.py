"""Checks modelc's libraries on this machine's GPU. The status is 0 if every check passes."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import accuracy
import sanitizer
import speed
import sweep
import tokens
from compiler import Compiler
from report import Report
from workers import Job, Limits, Worker, describe, end_group, run_all

HERE = Path(__file__).resolve().parent
ON_ANY_DEVICE = "device_tensors element_aligned mixed_memory changing_buffers changing_shapes two_threads".split()
ON_A_GPU = "callers_stream current_context bad_device two_targets hidden_gpu".split()
CHOICES = [0, 1, 2, 3, 5, 8, 13, 21, 34, 55]


def interface_jobs(stage: str, compiler: Compiler) -> Iterator[Job]:
    for name in ON_ANY_DEVICE + (ON_A_GPU if compiler.device == "cuda" else []):
        yield Job(stage, name, f"interface.{name}", (compiler,), fresh=True)


UNTIMED: dict[str, Callable[[str, Compiler], Iterator[Job]]] = {
    "interface": interface_jobs,
    "models": accuracy.jobs,
    "sanitizer": sanitizer.jobs,
    "cases": accuracy.jobs,
}
"""They share the cores, and those with the longest jobs come first."""
TIMED = {"speed": speed.run, "tokens": tokens.run, "sweep": sweep.run}
STAGES = [*UNTIMED, *TIMED]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help=f"of {', '.join(STAGES)}; the default is all")
    add("--out", type=Path, required=True, help="the folder for the results")
    add("--flags", default="", help="for every compile; without a target, it is cuda")
    add("--only", action="append", type=lambda text: text.split(","), metavar="WORD,…", help="keeps some checks")
    add("--variant", action="append", default=[], metavar="FLAGS", help="times a further column with these flags")
    add("--profile", action="store_true", help="saves the time of each contender's kernels")
    add("--choices", type=int, nargs="+", default=CHOICES, metavar="N", help="the tiles that sweep times, by rank")
    add("--calls", type=int, default=100, help="how many calls each contender is timed on")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many checks run at once")
    add("--timeout", type=float, default=60, help="the seconds that one job may take")
    add("--limit", type=float, default=150, help="the seconds for each timed stage, and for the others together")
    add("--work", type=Path, default=HERE / "work", help="keeps exports and libraries for the next run")
    add("--modelc", type=Path, default=HERE / "modelc", help="the compiler")
    # argparse would take a value that starts with a dash for an option.
    words: list[str] = []
    for word in sys.argv[1:]:
        words.append(f"{words.pop()}={word}" if words and words[-1] in ("--flags", "--variant") else word)
    options = parser.parse_intermixed_args(words)
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {', '.join(sorted(unknown))}")
    if min(options.calls, options.jobs) < 1:
        parser.error("--calls and --jobs are at least 1")
    options.stages = options.stages or STAGES
    return options


def machine() -> str:
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return "no GPU found"


def run_stages(compiler: Compiler, options: argparse.Namespace, report: Report) -> None:
    jobs: list[Job] = []
    for stage in filter(options.stages.__contains__, UNTIMED):
        try:
            jobs += UNTIMED[stage](stage, compiler)
        except Exception as error:
            report.fail(stage, "listing", describe(error))
    jobs = [job for job in jobs if any(all(word in job.name for word in words) for words in options.only or [[]])]
    run_all(jobs, options.jobs, Limits(options.timeout, time.monotonic() + options.limit), report.record)
    report.save()
    for stage in filter(options.stages.__contains__, TIMED):
        TIMED[stage](compiler, options, Limits(options.timeout, time.monotonic() + options.limit), report)


def main() -> int:
    options = parse()
    compiler = Compiler(options.modelc.resolve(), options.work.resolve()).with_flags(options.flags)
    report = Report(options.out, f"{machine()}; {' '.join(compiler.flags)}")
    # A crashed child would spend seconds on its core file, and each would start a BLAS thread for every core.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run_stages(compiler, options, report)
    except KeyboardInterrupt:
        report.fail("check", "run", "interrupted")
    except Exception as error:
        report.fail("check", "run", describe(error))
    if not report.rows:
        report.fail("check", "run", "no check matches --only")
    # The lock is never given back, so jobs that are cut short below add nothing.
    report.lock.acquire()
    report.save()
    print(report.summary(), flush=True)
    for group in list(Worker.groups):
        end_group(group)
    return 1 if report.failures() else 0


if __name__ == "__main__":
    sys.exit(main())
