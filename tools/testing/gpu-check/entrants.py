"""The networks and precisions that are timed, and where their exports lie."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import accuracy
from cases import Case, load
from comparison import Rule
from compiler import Compiler
from workers import Job

NETWORKS = ("resnet50", "mobilenet_v2", "minilm", "vit_base", "whisper_encoder")
PRECISIONS = ("f32", "tf32", "f16")


@dataclass(frozen=True)
class Entrant:
    network: str
    precision: str
    base: Compiler

    @property
    def name(self) -> str:
        return f"{self.network} {self.precision}"

    @property
    def folder(self) -> Path:
        recipe = hashlib.sha256(Path(__file__).with_name("networks.py").read_bytes()).hexdigest()[:8]
        return self.base.work / "networks" / f"{self.network}-{'f16' if self.precision == 'f16' else 'f32'}-{recipe}"

    @property
    def compiler(self) -> Compiler:
        is_relaxed = self.precision == "tf32" and self.base.device == "cuda"
        return self.base.with_flags("--numerics relaxed") if is_relaxed else self.base

    def export(self, stage: str) -> Job:
        return Job(
            stage, f"{self.name} export", "networks.prepare", (self.network, self.precision == "f16", self.folder)
        )

    def exported(self) -> tuple[Case, list[Rule]]:
        [case] = load(self.folder)
        return case, accuracy.rules(case, "relaxed" if self.precision == "tf32" else "standard")

    def is_named(self, words: list[str]) -> bool:
        """Words that name networks are alternatives, and so are those that name precisions."""
        precisions, names = [word for word in words if word in PRECISIONS], [w for w in words if w not in PRECISIONS]
        return self.precision in (precisions or PRECISIONS) and self.network.startswith(tuple(names or [""]))


def chosen(compiler: Compiler, only: list[list[str]] | None) -> list[Entrant]:
    everyone = [Entrant(network, precision, compiler) for network in NETWORKS for precision in PRECISIONS]
    return [entrant for entrant in everyone if any(map(entrant.is_named, only or [[]]))]
