"""Runs jobs in child processes, so that a crash or a hang costs one job. As a program, it is such a child."""

import contextlib
import faulthandler
import importlib
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, ClassVar

from comparison import Mismatch
from compiler import CompileFailed


@dataclass
class Job:
    stage: str
    name: str
    function: str
    """As `module.function`: only the child imports it, since PyTorch takes seconds to load."""
    arguments: Sequence[object] = ()
    fresh: bool = False
    """Whether it needs a process that has run nothing else."""


@dataclass
class Outcome:
    value: Any = None
    failure: str | None = None
    sound: bool = True
    """Whether the process can be trusted with another job. A fault on the GPU spoils its context for good."""
    seconds: float = 0.0


@dataclass
class Limits:
    job_seconds: float
    deadline: float
    """On the monotonic clock."""

    def seconds(self) -> float:
        return min(self.job_seconds, self.deadline - time.monotonic())

    def overall(self) -> "Limits":
        """With no limit on a single job."""
        return Limits(math.inf, self.deadline)


class Worker:
    """A child that starts with its first job, and again after one that spoils it."""

    groups: ClassVar[set[int]] = set()
    """The process groups of all living children."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        ours, theirs = socket.socketpair()
        self.log = tempfile.TemporaryFile("a+b")
        with theirs:
            command, streams = [sys.executable, __file__, str(theirs.fileno())], [theirs.fileno()]
            # Its own group lets the compilers that it starts end with it.
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=self.log, stderr=self.log, pass_fds=streams, process_group=0
            )
        self.connection = Connection(ours.detach())
        self.groups.add(process.pid)
        return process

    def stop(self) -> None:
        if self.process:
            end_group(self.process.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            self.connection.close()
            self.log.close()
            self.process = None

    def run(self, job: Job) -> Outcome:
        start, seconds = time.monotonic(), self.limits.seconds()
        if seconds <= 0:
            return Outcome(failure="not run: the time limit has passed", sound=False)
        if job.fresh:
            self.stop()
        try:
            outcome = self.ask(job, seconds)
        except Exception as error:
            outcome = Outcome(failure=describe(error), sound=False)
        if job.fresh or not outcome.sound:
            self.stop()
        outcome.seconds = time.monotonic() - start
        return outcome

    def ask(self, job: Job, seconds: float) -> Outcome:
        process = self.process = self.process or self.start()
        self.log.truncate(0)
        try:
            self.connection.send((job.function, job.arguments))
            if self.connection.poll(seconds):
                return Outcome(*self.connection.recv())
            # The child answers with its stack, which tells a slow compile from a run that hangs.
            process.send_signal(signal.SIGUSR1)
            time.sleep(0.2)
            fate = f"no answer in {seconds:.0f} s"
        except (EOFError, OSError):
            fate = f"the process ended with status {process.wait(5)}"
        self.log.seek(0)
        printed = self.log.read().decode(errors="replace").replace(f"{Path(__file__).parent}/", "")
        stack = max(printed.rfind("Fatal Python error"), printed.rfind("Stack (most recent"), 0)
        return Outcome(failure=f"{fate}: {printed[max(stack - 300, 0) :][:1500].strip()}", sound=False)


def end_group(group: int) -> None:
    Worker.groups.discard(group)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def together(tasks: Sequence[Callable[[], None]]) -> None:
    """Runs each on a thread of its own. They do not hold up a program that is told to end."""
    threads = [Thread(target=task, daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def run_all(jobs: Sequence[Job], count: int, limits: Limits, record: Callable[[Job, Outcome], None]) -> None:
    queue: SimpleQueue[Job] = SimpleQueue()
    for job in jobs:
        queue.put(job)

    def drain() -> None:
        worker = Worker(limits)
        with contextlib.suppress(Empty):
            while True:
                job = queue.get_nowait()
                record(job, worker.run(job))
        worker.stop()

    together([drain] * count)


def describe(error: Exception) -> str:
    """Gives the message, and the last place in this program that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if Path(frame.filename).parent == Path(__file__).parent]
    place = f" at {Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else ""
    return f"{type(error).__name__}{place}: {str(error)[:2000]}"


def serve(connection: Connection) -> None:
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    while True:
        try:
            name, arguments = connection.recv()
        except EOFError:
            return
        module, function = name.split(".")
        try:
            connection.send((getattr(importlib.import_module(module), function)(*arguments),))
        except (Mismatch, CompileFailed) as error:
            connection.send((None, str(error), True))
        except Exception as error:
            connection.send((None, describe(error), False))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
