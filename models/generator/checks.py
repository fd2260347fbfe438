"""What a worker process does with one seed or one recipe. Each gives a report if it fails."""

import argparse
import functools
from pathlib import Path

from .judge import Judge
from .recipe import parse
from .shrink import save, shrink
from .trial import generate, replay


@functools.cache
def judge_of(program: Path) -> Judge:
    """It ends with its standard input, so with this process."""
    return Judge(program)


def check_seed(arguments: argparse.Namespace, seed: int) -> str | None:
    judge = judge_of(arguments.judge)
    trial = generate(seed, judge.compiler)
    if not (fault := judge.fault(trial)):
        return None
    return f"seed {seed}: {save(*shrink(trial, fault, judge), arguments.recipes, arguments.models)}"


def check_recipe(arguments: argparse.Namespace, path: Path) -> str | None:
    judge, recipe = judge_of(arguments.judge), parse(path.read_text())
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
        return f"{path}: the generator no longer makes this graph"
    return (fault := judge.fault(trial)) and f"{path}: {fault}"
