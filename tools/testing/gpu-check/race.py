"""Times one network's libraries beside PyTorch. A process holds one race: `enter`, `admit`, then `measure`."""

import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import networks
import timeline
from cases import Case
from comparison import Mismatch, Rule, compare
from library import Session
from placed import PlacedRun
from workers import describe

ROUNDS = 10
TURN_SECONDS = 0.1
"""A slow contender's turn ends early, so that it cannot use up the time of the others."""


@dataclass
class Race:
    case: Case
    model: Any
    rules: list[Rule]
    device: str
    calls: dict[str, Callable[[], object]] = field(default_factory=dict)
    """Each returns when its results are ready."""
    results: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, name: str, call: Callable[[], object], check: Callable[[], float]) -> None:
        """A contender with wrong results is timed all the same, and marked."""
        try:
            self.results[name] = {"error": check()}
        except Mismatch as mismatch:
            self.results[name] = {"failure": str(mismatch)}
        self.calls[name] = call

    def add_library(self, name: str, library: Path) -> None:
        placed = PlacedRun(Session(library), self.case.runs[0], (self.device, self.device))

        def check() -> float:
            # Later runs replay what earlier ones record, and those are the ones that are timed.
            for turn in range(3):
                placed.load(placed.run)
                error = placed.check(self.rules, f"run {turn} on the device's memory")
            return error

        self.add(name, placed.call, check)

    def add_torch(self, name: str, call: Callable[[], Any]) -> None:
        self.add(name, call, lambda: compare([call().cpu().numpy()], self.case.runs[0].outputs, self.rules, name))


RACES: list[Race] = []


def enter(folder: Path, precision: str, device: str, rules: list[Rule]) -> None:
    """Does what other processes cannot disturb, so that all races do it at once."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.benchmark = True
    case, model = networks.restore(folder)
    RACES.append(Race(case, model.to(device), rules, device))
    # This loads cuDNN and cuBLAS. The shapes are none of the network's, whose algorithms are chosen on a quiet GPU.
    tiny = torch.ones(8, 8, 5, 5, device=device, dtype=next(model.parameters()).dtype)
    (torch.nn.functional.conv2d(tiny, tiny, padding=1) @ tiny[0, 0, :3]).sum().item()


def admit(libraries: dict[str, Path]) -> None:
    [race] = RACES
    for name, library in libraries.items():
        race.add_library(name, library)


def eager(model: Any, inputs: list[Any], device: str) -> Callable[[], Any]:
    wait = torch.cuda.current_stream().synchronize if device == "cuda" else lambda: None

    def call() -> Any:
        output = model(*inputs)
        wait()
        return output

    return call


def graphed(model: Any, inputs: list[Any]) -> Callable[[], Any]:
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(3):
            model(*inputs)
    torch.cuda.synchronize()
    # The outer block puts the current stream back even if the capture fails.
    with torch.cuda.stream(side), torch.cuda.graph(graph, stream=side):
        output = model(*inputs)
    wait = torch.cuda.current_stream().synchronize

    # A graph holds only the addresses of its weights and inputs, so the call keeps them alive.
    def call(_: object = (model, inputs)) -> Any:
        graph.replay()
        wait()
        return output

    return call


def layouts(race: Race) -> dict[str, tuple[Any, list[Any]]]:
    inputs = [torch.from_numpy(array).to(race.device) for array in race.case.runs[0].inputs]
    forms = {"contiguous": (race.model, inputs)}
    if inputs[0].dim() == 4:
        model = copy.deepcopy(race.model).to(memory_format=torch.channels_last)
        forms["channels_last"] = model, [inputs[0].contiguous(memory_format=torch.channels_last)]
    return forms


def turn(call: Callable[[], object], count: int) -> list[float]:
    """The first call is left out: it pays for the change of contender."""
    call()
    times: list[float] = []
    while len(times) < count and sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def measure(count: int) -> dict[str, dict[str, Any]]:
    """Gives each contender's median time of about `count` calls, and its error or what is wrong with it."""
    [race] = RACES
    forms = layouts(race)
    with torch.inference_mode():
        for layout, (model, inputs) in forms.items():
            race.add_torch(f"eager {layout}", eager(model, inputs, race.device))
        for layout, (model, inputs) in forms.items() if race.device == "cuda" else ():
            try:
                race.add_torch(f"graph {layout}", graphed(model, inputs))
            except RuntimeError as error:
                race.results[f"graph {layout}"] = {"failure": describe(error)}
        rounds = min(ROUNDS, count)
        times: dict[str, list[float]] = {name: [] for name in race.calls}
        for _ in range(rounds):
            for name, call in race.calls.items():
                times[name] += turn(call, count // rounds)
    for name, seconds in times.items():
        race.results[name] |= {"median_ms": statistics.median(seconds) * 1e3, "least_ms": min(seconds) * 1e3}
    return race.results


def profile() -> dict[str, list[timeline.Launch]]:
    """The kernels of each library and each of PyTorch's graphs. It comes last, since tracing slows later launches."""
    [race] = RACES
    return {name: timeline.trace(call) for name, call in race.calls.items() if not name.startswith("eager")}
