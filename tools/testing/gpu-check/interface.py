"""The checks of the stage `interface`: the C interface as a program that holds PyTorch's tensors calls it."""

import os
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import torch

import driver
from cases import Case, named
from comparison import Mismatch, compare
from compiler import Compiler
from library import ON_ANY, ON_CPU, ON_CUDA, UNSUPPORTED, Refused, Session, run
from placed import Placed, PlacedRun

FIXED = "onnx/tiles_float32"
"""Its runs have the same shapes and other values."""
OPEN = "onnx/graph_inverted_residual_open"
TYPES = (FIXED, "onnx/tiles_float16", "tflite/conv_int8", "onnx/softmax_13", "onnx/passed_through", OPEN)


def check_placed(compiler: Compiler, name: str, devices: tuple[str, str], shift: int = 0) -> None:
    case = named(name)
    with Session(compiler.build(case)) as session:
        for number, one in enumerate(case.runs):
            label = f"{name} from {devices[0]} to {devices[1]}, run {number}"
            PlacedRun(session, one, devices, shift).check(case.rules["standard"], label)


def check_on_host(session: Session, case: Case, label: str) -> None:
    for one in case.runs:
        compare(run(session, one.inputs), one.outputs, case.rules["standard"], label)


def device_tensors(compiler: Compiler) -> None:
    for name in TYPES:
        check_placed(compiler, name, (compiler.device, compiler.device))


def mixed_memory(compiler: Compiler) -> None:
    for devices in ((compiler.device, "cpu"), ("cpu", compiler.device), ("cpu", "cpu")):
        check_placed(compiler, FIXED, devices)


def element_aligned(compiler: Compiler) -> None:
    for name in TYPES:
        check_placed(compiler, name, (compiler.device, compiler.device), shift=1)


def changing_buffers(compiler: Compiler) -> None:
    """A replayed launch sequence must follow new values in old buffers, and more new buffers than a session keeps."""
    case, devices = named(FIXED), (compiler.device, compiler.device)
    with Session(compiler.build(case)) as session:
        sets = [PlacedRun(session, case.runs[0], devices, shift=int(number == 3)) for number in range(40)]
        for turn, number in enumerate([0, 0, 0, 0, 1, 0, 1, 1, *range(40), 0, 39, 3, 3, 3, 0]):
            sets[number].load(case.runs[turn % len(case.runs)])
            sets[number].check(case.rules["standard"], f"turn {turn}, in the buffers {number}")
        check_on_host(session, case, "on the host afterwards")


def changing_shapes(compiler: Compiler) -> None:
    for name in (OPEN, "onnx/graph_windows_2d_open", "onnx/open_attention"):
        case = named(name)
        with Session(compiler.build(case)) as session:
            # The smallest comes first, so that the arena grows under sequences that are already recorded.
            runs = sorted(case.runs, key=lambda one: sum(array.size for array in one.inputs))
            sets = [PlacedRun(session, one, (compiler.device, compiler.device)) for one in runs]
            for turn, placed in enumerate([placed for placed in sets for _ in range(3)] + sets * 2):
                placed.load(placed.run)
                placed.check(case.rules["standard"], f"{name}, turn {turn}")


def two_threads(compiler: Compiler) -> None:
    case, start = named(FIXED), Barrier(2)
    library = compiler.build(case)
    torch.zeros(1, device=compiler.device)

    def work(thread: int) -> None:
        start.wait()
        with Session(library) as session:
            placed = PlacedRun(session, case.runs[0], (compiler.device, compiler.device))
            for turn in range(30):
                placed.load(case.runs[(turn + thread) % len(case.runs)])
                placed.check(case.rules["standard"], f"thread {thread}, turn {turn}")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))


def callers_stream(compiler: Compiler) -> None:
    """The inputs arrive late on the stream, so a run that does not queue behind them reads the last run's."""
    case, stream = named(FIXED), torch.cuda.Stream()
    with Session(compiler.build(case), stream=stream.cuda_stream) as session:
        placed = PlacedRun(session, case.runs[0], ("cuda", "cuda"))
        for turn in range(1, 5):
            placed.run = case.runs[turn % len(case.runs)]
            sources = [Placed(array, "cuda") for array in placed.run.inputs]
            for source, array in zip(sources, placed.run.inputs, strict=True):
                source.write(array)
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(50_000_000)
                for target, source in zip(placed.inputs, sources, strict=True):
                    target.bytes.copy_(source.bytes, non_blocking=True)
            placed.check(case.rules["standard"], f"turn {turn}")
    # The stream is the caller's, so it outlives the session.
    stream.synchronize()


def current_context(compiler: Compiler) -> None:
    case = named(FIXED)
    library = compiler.build(case)
    driver.hold_context()

    def check(label: str) -> None:
        before = driver.current_context()
        with Session(library) as session:
            check_on_host(session, case, label)
            during = driver.current_context()
        if (during, driver.current_context()) != (before, before):
            raise Mismatch(f"{label}: the library changed the thread's current context")

    check("with no context")
    torch.ones(1, device="cuda").sum().item()
    check("with PyTorch's context")


def refusal(compiler: Compiler, case: Case, run_on: int, device: int = 0) -> Refused:
    try:
        with Session(compiler.build(case), run_on, device):
            raise Mismatch(f"a session was created with run_on {run_on} and device {device}")
    except Refused as refused:
        if not refused.words:
            raise Mismatch(f"status {refused.status} comes with no message") from refused
        return refused


def bad_device(compiler: Compiler) -> list[str]:
    case, compiler = named(FIXED), compiler.with_flags("--target cuda")
    messages = [str(refusal(compiler, case, ON_CUDA, device)) for device in (99, 2**32 - 1)]
    with Session(compiler.build(case)) as session:
        check_on_host(session, case, "after the refusals")
    return messages


def check_choice(compiler: Compiler, case: Case, run_on: int, expected: int) -> None:
    with Session(compiler.build(case), run_on) as session:
        if session.chosen.value != expected:
            raise Mismatch(f"run_on {run_on} chose {session.chosen.value}, not {expected}")
        check_on_host(session, case, f"run_on {run_on}")


def two_targets(compiler: Compiler) -> str:
    case, both = named(FIXED), compiler.with_flags("--target cuda --target native")
    driver.hold_context()
    for run_on, expected in ((ON_ANY, ON_CUDA), (ON_CPU, ON_CPU), (ON_CUDA, ON_CUDA)):
        check_choice(both, case, run_on, expected)
    return str(refusal(compiler.with_flags("--target cuda"), case, ON_CPU))


def hidden_gpu(compiler: Compiler) -> str:
    """The driver reads the variable when it starts, which it has not done in this process."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    case, both = named(FIXED), compiler.with_flags("--target cuda --target native")
    check_choice(both, case, ON_ANY, ON_CPU)
    refused = refusal(both, case, ON_CUDA)
    if refused.status != UNSUPPORTED:
        raise Mismatch(f"without a GPU, {refused}")
    return str(refused)
