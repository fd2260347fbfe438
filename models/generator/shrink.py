"""Makes a failing trial small, and saves it."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .judge import Judge
from .recipe import Recipe, show
from .trial import Trial, replay

# About a minute. What is left by then is small already.
MOST_ATTEMPTS = 400


def candidates(trial: Trial) -> Iterator[Recipe]:
    """Each lacks a line, or has a simpler option for one choice."""
    recipe = trial.recipe
    for place in reversed(range(1, len(recipe))):
        yield recipe[:place] + recipe[place + 1 :]
    for place, line in enumerate(recipe):
        for key in line.choices:
            simpler = trial.simpler[line.label, key]
            for option in dict.fromkeys([*simpler[:2], *simpler[len(simpler) // 2 :][:1], *simpler[-1:]]):
                yield [*recipe[:place], replace(line, choices=line.choices | {key: option}), *recipe[place + 1 :]]


def shrink(trial: Trial, fault: str, judge: Judge) -> tuple[Trial, str]:
    """The result fails in the same way."""
    seen, position, failures_in_a_row = {show(trial.recipe)}, 0, 0
    options = list(candidates(trial))
    while failures_in_a_row < len(options) and len(seen) < MOST_ATTEMPTS:
        smaller = replay(options[position % len(options)], judge.compiler)
        if smaller and show(smaller.recipe) not in seen:
            seen.add(show(smaller.recipe))
            if (found := judge.fault(smaller)) and found.partition(":")[0] == fault.partition(":")[0]:
                trial, fault, options, failures_in_a_row = smaller, found, list(candidates(smaller)), 0
                continue
        position, failures_in_a_row = position % len(options) + 1, failures_in_a_row + 1
    return trial, fault


def save(trial: Trial, fault: str, recipes: Path, models: Path) -> str:
    """Gives a report of the failure, with the paths of its recipe and its model."""
    text = show(trial.recipe)
    name = f"{trial.recipe[-1].operator}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    recipe, model = recipes / f"{name}.txt", models / f"{name}.{trial.form}"
    for path, content in ((recipe, text.encode()), (model, trial.case.model)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    settings = "".join(f"{key}: {value}\n" for key, value in (trial.settings | {"shapes": trial.case.settings}).items())
    return f"{fault}\n{text}{settings}recipe: {recipe}\nmodel: {model}"
