"""Makes a model and the settings to compile it with, from a seed or from a recipe."""

import re
from dataclasses import dataclass
from random import Random
from typing import Any

from . import arithmetic, indexing, movement, quantised, windows  # noqa: F401 (they register their operators)
from .graph import OPERATORS, Graph, Shape, Unfit, Value
from .recipe import Line, Recipe

MOST_LINES = 12
NEEDED_PASSES = {"emit", "expand-math"}
PASS = re.compile(r"(?<![\w{-])([a-z][\w-]*)(?:\{[^}]*\})?(?=[,)]|$)(?![^{]*\})")
"""A pass with its options, but not a group."""


@dataclass
class Compiler:
    """What the compiler offers on this machine."""

    targets: list[str]
    pipeline: str


@dataclass
class Trial:
    recipe: Recipe
    simpler: dict[tuple[str, str], list[str]]
    form: str
    model: bytes
    inputs: list[tuple[str, Shape, int | None]]
    settings: dict[str, Any]


def settings(g: Graph, compiler: Compiler) -> dict[str, Any]:
    g.is_onnx = g.pick("format", ["onnx", "tflite"]) == "onnx"
    target = g.pick("target", compiler.targets)
    spec = []
    if vectors := g.pick("vectors", [None, (128, 16), (128, 32), (256, 16), (512, 32)], [3, 1, 1, 1, 2]):
        spec += [f'"modelc.vector_bits" = {vectors[0]}', f'"modelc.vector_registers" = {vectors[1]}']
    # Brings blocking and Groups within reach of small tensors.
    if g.flag("small_cache"):
        spec.append('"modelc.l2_cache_bytes" = 8192')
    optional = sorted(set(PASS.findall(compiler.pipeline)) - NEEDED_PASSES)
    weights = [2 * len(optional)] + [1] * len(optional)
    omitted = {g.pick(key, [None, *optional], weights) for key in ("without", "and_without")}
    # An empty group keeps the commas right.
    pipeline = PASS.sub(lambda found: "fixpoint()" if found[1] in omitted else found[0], compiler.pipeline)
    # Small convolutions are otherwise seldom worth it.
    if points := g.pick("winograd", [None, 4, 6, 8], [3, 1, 1, 1]):
        pipeline = pipeline.replace("winograd", f"winograd{{points={points}}}")
    if g.flag("check_accesses"):
        pipeline = pipeline.replace("kernel(", "kernel(check-accesses,", 1)
    threads = g.pick("threads", [2, 3, 4], [3, 2, 1])
    layout, exact = f"dl_spec<{', '.join(spec)}>", g.flag("exact", 0.25)
    return {"target": target, "data_layout": layout, "pipeline": pipeline, "threads": threads, "exact": exact}


def add(g: Graph, line: Line, outputs: dict[str, str]) -> Line | None:
    """Gives the line with the choices that it made, or None if it does not fit, which may leave stray nodes."""
    g.begin(line)
    try:
        results = OPERATORS[line.operator][0](g)
    except Unfit:
        return None
    use = g.pick("use", ["auto", "output", "dead"], [10, 1, 1]) if line.operator != "input" else "dead"
    for place, result in enumerate([results] if isinstance(results, Value) else results):
        name = f"{line.label}.{place}" if place else line.label
        g.values[name], outputs[name] = result, use
        g.unread.add(name)
    return g.made


def generate(seed: int, compiler: Compiler) -> Trial:
    random = Random(seed)
    g = Graph(random)
    g.begin(Line("with", "settings"))
    settings(g, compiler)
    recipe, length = [g.made], random.randint(4, MOST_LINES)
    while len(recipe) < length:
        name = random.choices(list(OPERATORS), [weight for _, weight in OPERATORS.values()])[0] if g.values else "input"
        if line := add(g, Line(f"v{len(recipe)}", name), {}):
            recipe.append(line)
    trial = replay(recipe, compiler)
    assert trial and trial.recipe == recipe
    return trial


def replay(recipe: Recipe, compiler: Compiler) -> Trial | None:
    """A choice that is no longer offered becomes the simplest, and a line that no longer fits is dropped."""
    g, uses = Graph(None), dict[str, str]()
    g.begin(recipe[0])
    chosen, made = settings(g, compiler), [g.made]
    for place, line in enumerate(recipe[1:], 1):
        if not (kept := add(g, line, uses)):
            return replay(recipe[:place] + recipe[place + 1 :], compiler)
        made.append(kept)
    if not uses:
        return None
    names = [name for name, use in uses.items() if use == "output" or use == "auto" and name in g.unread]
    outputs = [g.values[name].at for name in dict.fromkeys([*names, list(uses)[-1]])]
    model = g.builder.case("generated", *outputs).model
    return Trial(made, g.simpler, "onnx" if g.is_onnx else "tflite", model, g.inputs, chosen)
