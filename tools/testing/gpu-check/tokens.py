"""The stage `tokens`: language models with carried caches, checked token by token and then timed."""

import json
import statistics
import time
from argparse import Namespace
from typing import Any

import numpy as np

from cases import Case
from comparison import FLOAT, Rule, compare
from compiler import Compiler, locked
from library import Array, Buffer, Call, Session
from report import Report
from workers import Job, Limits, Outcome, run_all

SIZES = {"tiny": (2, 4, 2, 96, 100), "135M": (30, 9, 3, 1536, 49152), "1.5B": (16, 32, 8, 8192, 128256)}
"""Each has the fields of a `Decoder`. The larger have the shapes of SmolLM2-135M and of Llama 3.2 1B, untied."""
CHECKED = (37, 1, 1, 2, 3, 4, 70, *[1] * 20)
"""The tokens of each run. They take every version of a kernel, and make the caches move."""
PROMPTS, TIMED = (32, 1024), 64


def check(compiler: Compiler, name: str, is_profiled: bool) -> dict[str, Any]:
    from decoder import Decoder

    decoder, path = Decoder(*SIZES[name]), compiler.work / "decoders" / f"{name}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    decoder.write(path)
    tokens = np.random.default_rng(0).integers(0, decoder.words, (1, max(PROMPTS)))
    expected = decoder.logits(path, tokens[:, : sum(CHECKED)])
    with Session(compiler.build(Case(name, path, [], ["--carry=all"]))) as session, locked(compiler.work):
        for end, count in zip(np.cumsum(CHECKED), CHECKED, strict=True):
            run, logits = slice(end - count, end), np.empty((1, count, decoder.words), np.float32)
            Call(session, [Buffer.of(tokens[:, run])], [Buffer.of(logits)])()
            error = compare([logits], [expected[:, run]], [Rule(FLOAT)], f"the run up to token {end}")
        rates = {} if name == "tiny" else measure(session, tokens, decoder.words, compiler.device, is_profiled)
    return {"error": error} | rates


def measure(session: Session, tokens: Array, words: int, device: str, is_profiled: bool) -> dict[str, Any]:
    """Tokens a second. They come from the host, and the logits stay on the device."""
    import timeline
    from placed import Placed

    def call(count: int) -> Call:
        logits = Placed(np.empty((1, count, words), np.float32), device)
        return Call(session, [Buffer.of(tokens[:, :count])], [logits.buffer])

    def seconds(call: Call) -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    results: dict[str, Any] = {}
    for length in PROMPTS:
        prompt, token, rounds = call(length), call(1), []
        for _ in range(3):
            session.code.modelc_reset(session.handle)
            rounds.append((length / seconds(prompt), TIMED / sum(seconds(token) for _ in range(TIMED))))
        rates = [round(statistics.median(each)) for each in zip(*rounds, strict=True)]
        results |= {f"prompt of {length}": rates[0], f"after {length}": rates[1]}
    return results | ({"profile": timeline.trace(token)} if is_profiled else {})


def run(compiler: Compiler, options: Namespace, limits: Limits, report: Report) -> None:
    profiles = {}

    def record(job: Job, outcome: Outcome) -> None:
        with report.lock:
            if profile := (outcome.value or {}).pop("profile", None):
                profiles[job.name] = profile
                report.write("token-profiles.json", json.dumps(profiles))
            report.notes.append(f"{job.name}: {outcome.value}")
        report.record(job, outcome)

    names = [name for name in SIZES if any(name in words for words in options.only or [[name]])]
    jobs = [Job("tokens", name, "tokens.check", (compiler, name, options.profile)) for name in names]
    run_all(jobs, options.jobs, limits, record)
