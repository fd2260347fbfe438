"""The stages `cases` and `models`: each library's outputs against those of LiteRT or ONNX Runtime."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

import driver
from cases import Case, bundled
from comparison import Rule, compare
from compiler import Compiler
from library import Session, run
from workers import Job

SUBSET = re.compile(
    r"/(tiles_.*|conv_(wide|stem|padded|grouped|depthwise|transpose_k3_s2|int8|uint8)|depthwise(_int8)?|dense_int8"
    r"|gemm|mat_mul|batch_mat_?mul(_int8)?|softmax_13|reduce_18|normalization|arithmetic_float16|products_int8"
    r"|open_attention|graph_(residual|inverted_residual_open|squeeze_excite|u_net)"
    r"|selfie_seg_f16|face_detect_f16|ppocr_cls_fixed|wake_word_int8)$"
)
"""The cases whose kernels may depend on the architecture or on `--numerics relaxed`."""
ARCHITECTURES = ("sm_75", "sm_80", "sm_90")


def rules(case: Case, numerics: str) -> list[Rule]:
    return [rule.relaxed() for rule in case.rules["standard"]] if numerics == "relaxed" else case.rules[numerics]


def jobs(stage: str, compiler: Compiler) -> Iterator[Job]:
    def job(case: Case, numerics: str, architecture: str | None = None) -> Job:
        flags = f"--numerics {numerics}" + (f" --target cuda:{architecture}" if architecture else "")
        name = " ".join(word for word in (case.name, numerics, architecture) if word and word != "standard")
        return Job(stage, name, "accuracy.check", (compiler.with_flags(flags), case, rules(case, numerics)))

    # The slow ones go first, so that no core waits at the end.
    for case in sorted(bundled(stage), key=lambda case: -case.model.stat().st_size):
        yield from (job(case, numerics) for numerics in case.rules)
        if compiler.device == "cuda" and SUBSET.search(case.name):
            integers = "exact" in case.rules
            yield from (job(case, "exact" if integers else "standard", name) for name in ARCHITECTURES)
            if not integers:
                yield job(case, "relaxed")


def check(compiler: Compiler, case: Case, rules: list[Rule]) -> dict[str, float]:
    start = time.monotonic()
    library = compiler.build(case)
    seconds = round(time.monotonic() - start, 2)
    if compiler.device == "cuda":
        driver.hold_context()
    return {"error": run_case(library, case, rules), "compile_seconds": seconds}


def run_case(library: Path, case: Case, rules: list[Rule]) -> float:
    """Gives the largest relative L2 error."""
    with Session(library) as session:
        runs = enumerate(case.runs)
        errors = [compare(run(session, one.inputs), one.outputs, rules, f"run {number}") for number, one in runs]
    return max(errors, default=0.0)
