"""What a worker process does with one seed or one recipe. Each gives a report if it fails, and the judge's remark."""

import argparse
import functools
from dataclasses import replace
from multiprocessing.util import Finalize
from pathlib import Path

from .judge import Judge
from .recipe import parse
from .shrink import save, shrink
from .trial import generate, replay

Verdict = tuple[str | None, str | None]


@functools.cache
def judge_of(program: Path, driver: Path | None) -> Judge:
    judge = Judge(program, driver)
    # A worker runs no `atexit` functions.
    Finalize(None, judge.stop, exitpriority=0)
    return judge


def check_seed(arguments: argparse.Namespace, seed: int) -> Verdict:
    judge = judge_of(arguments.judge, arguments.driver)
    targets = [name for name in judge.compiler.targets if name.startswith(arguments.targets)]
    trial = generate(seed, replace(judge.compiler, targets=targets))
    if not (fault := judge.fault(trial)):
        return None, judge.remark
    return f"seed {seed}: {save(*shrink(trial, fault, judge), arguments.recipes, arguments.models)}", None


def check_recipe(arguments: argparse.Namespace, path: Path) -> Verdict:
    judge, recipe = judge_of(arguments.judge, arguments.driver), parse(path.read_text())
    trial = replay(recipe, judge.compiler)
    # The settings may name a target that this machine lacks, but the graph must be the one that was saved.
    if (
        not trial
        or len(trial.recipe) != len(recipe)
        or any(
            saved.choices.items() - made.choices.items()
            for saved, made in zip(recipe[1:], trial.recipe[1:], strict=True)
        )
    ):
        return f"{path}: the generator no longer makes this graph", None
    return (fault := judge.fault(trial)) and f"{path}: {fault}", judge.remark
