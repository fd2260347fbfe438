"""Fills a folder with what the parsers' fuzzers start from: the small generated models, and some texts."""

import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from onnx.backend.test.case.node import collect_testcases

from . import conformance, families, faulty, graphs

MOST_BYTES = 16 << 10
"""Most changes to a larger file would fall on its weights."""

SLOW = re.compile("/slow_|_calls")
"""These expand up to a limit, and so would most of their changed copies."""

TEXTS = {
    "pipeline/nested": b"module(func(fixpoint{limit=3}(lower-copy, fuse{depth=4,all}))),emit",
    "spec/cpu": b'dl_spec<"dlti.endianness" = "little", "modelc.device" = "cpu", "modelc.processor" = "znver3", '
    b'"modelc.triple" = "x86_64-unknown-linux-gnu", "modelc.features" = "+avx2,+fma", "modelc.vector_bits" = 256, '
    b'"modelc.vector_registers" = 16, f32 = [32, 512]>\ndl_spec<f32 = [8]>',
    "spec/gpu": b'dl_spec<"modelc.device" = "cuda", "modelc.triple" = "nvptx64-nvidia-cuda", '
    b'"modelc.processor" = "sm_80", "dlti.global_memory_space" = 1>',
}


def seeds() -> Iterator[tuple[str, bytes]]:
    yield from TEXTS.items()
    yield from ((case.name, case.model) for case in families.cases(faulty, graphs, *families.OPERATORS))
    for test in filter(conformance.in_scope, collect_testcases()):
        assert test.model is not None and test.data_sets is not None
        conformance.fix_structure(test.model, [conformance.array(value) for value in test.data_sets[0][0]])
        yield f"onnx/{test.name}", test.model.SerializeToString()


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    for name, content in seeds():
        if len(content) <= MOST_BYTES and not SLOW.search(name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
