"""Times each kernel where it really runs: in a replayed graph, behind the kernels before it and with their cache."""

import json
import statistics
import tempfile
from collections.abc import Callable
from typing import Any, TypedDict

import torch

CALLS = 9


class Launch(TypedDict):
    kernel: str
    blocks: int
    registers: int
    microseconds: float
    """From the end of the kernel before to its own, so that kernels which overlap still add up to the whole."""


def profiler() -> Any:
    """The first in a process takes seconds to start."""
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


def trace(call: Callable[[], object]) -> list[Launch]:
    """The medians over several calls, each of which launches the same kernels and waits for them."""
    with profiler() as recording:
        for _ in range(CALLS):
            call()
    with tempfile.NamedTemporaryFile("r", suffix=".json") as file:
        recording.export_chrome_trace(file.name)
        with open(file.name) as written:
            events = [event for event in json.load(written)["traceEvents"] if event.get("cat") == "kernel"]
    events.sort(key=lambda event: event["ts"])
    count, rest = divmod(len(events), CALLS)
    if rest:
        raise RuntimeError(f"{CALLS} like calls cannot have launched {len(events)} kernels")

    def added(number: int) -> float:
        event, before = events[number], events[number - 1]
        return float(event["dur"] + (event["ts"] - before["ts"] - before["dur"] if number % count else 0))

    return [
        Launch(
            kernel=event["name"],
            blocks=event["args"]["grid"][0],
            registers=event["args"]["registers per thread"],
            microseconds=round(statistics.median(map(added, range(step, len(events), count))), 2),
        )
        for step, event in enumerate(events[:count])
    ]
