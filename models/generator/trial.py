"""Makes a model and the settings to compile it with, from a seed or from a recipe."""

import re
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper

from reference.case import Array, Case

from . import arithmetic, base_case, control, indexing, integer, layers, movement, quantised, windows  # noqa: F401
from .graph import OPERATORS, Graph, Input, Unfit, Value, need
from .recipe import Line, Recipe

MOST_LINES = 12
BASE_CASE_SHARE = 0.2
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
    case: Case
    """Its `settings` are the shapes to compile with, where every extent that can be is left open."""
    fixed_shapes: list[str]
    resized: list[Array] | None
    """Inputs with other open extents, which the graph may not suit."""
    has_hostile_run: bool
    settings: dict[str, Any]

    @property
    def form(self) -> str:
        return self.case.name.partition("/")[0]


def settings(g: Graph, compiler: Compiler) -> dict[str, Any]:
    g.is_onnx = g.pick("format", ["onnx", "tflite"]) == "onnx"
    # A family compiles each graph several times, and the GPUs are nearly one target.
    shares = [0.3 if "cuda" in name or name in ("x86-64", "aarch64", "wasm") else 1 for name in compiler.targets]
    target = g.pick("target", compiler.targets, shares)
    spec, arguments = [], ["enco:in-place=false"] if g.flag("apart", 0.1) else []
    if "cuda" in target:
        arguments += [f"gpu:{name}=false" for name in ("tensor-cores", "overlap") if g.flag(name)]
        arguments.append(f"gpu:choice={g.pick('choice', range(6))}")
    elif "cortex-m" not in target and (
        vectors := g.pick("vectors", [None, (128, 16), (128, 32), (256, 16), (512, 32)], [3, 1, 1, 1, 2])
    ):
        spec += [f'"modelc.vector_bits" = {vectors[0]}', f'"modelc.vector_registers" = {vectors[1]}']
    # Brings blocking and Groups within reach of small tensors.
    if "cuda" not in target and g.flag("small_cache"):
        spec += [f'"modelc.l{level}_cache_bytes" = {size}' for level, size in enumerate((1024, 4096, 8192), 1)]
    if g.flag("size", 0.1):
        spec.append('"modelc.optimise" = "size"')
    if g.flag("least_memory", 0.15):
        spec.append('"modelc.arena_bytes" = 0')
    if choice := g.pick("tile", range(4), [6, 1, 1, 1]):
        spec.append(f'"modelc.tile_choice" = {choice}')
    optional = sorted(set(PASS.findall(compiler.pipeline)) - NEEDED_PASSES)
    weights = [2 * len(optional)] + [1] * len(optional)
    omitted = {g.pick(key, [None, *optional], weights) for key in ("without", "and_without")}
    # An empty group keeps the commas right.
    pipeline = PASS.sub(lambda found: "fixpoint()" if found[1] in omitted else found[0], compiler.pipeline)
    # Small convolutions are otherwise seldom worth it.
    if points := g.pick("winograd", [None, 4, 6, 8], [3, 1, 1, 1]):
        pipeline = pipeline.replace("winograd", f"winograd{{points={points}}}")
    if g.flag("check_accesses", 0.3):
        pipeline = pipeline.replace("kernel(", "kernel(check-accesses,", 1)
    threads = g.pick("threads", [2, 3, 4], [3, 2, 1])
    g.is_exact = g.flag("exact", 0.3)
    layout = f"dl_spec<{', '.join(spec)}>"
    return {"target": target, "data_layout": layout, "pipeline": pipeline, "threads": threads, "arguments": arguments}


def add(g: Graph, line: Line, outputs: dict[str, str]) -> Line | None:
    """Gives the line with the choices that it made, or None if it does not fit, which may leave stray nodes."""
    g.begin(line)
    starts, inputs = list(g.starts), len(g.inputs)
    g.starts.append(len(g.nodes))
    try:
        need(not g.is_closed and (line.operator != "base_case" or not g.values))
        results = OPERATORS[line.operator].function(g)
    except Unfit:
        g.starts, g.inputs = starts, g.inputs[:inputs]
        return None
    if line.operator in ("input", "constant"):
        use = g.pick("use", ["dead", "output"], [12, 1])
    else:
        use = g.pick("use", ["auto", "output", "dead", "twice"], [10, 1, 1, 0.2])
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
    dimensions(g)
    recipe, length = [g.made], random.randint(4, MOST_LINES)
    first = "base_case" if random.random() < BASE_CASE_SHARE else "input"
    while len(recipe) < length and not g.is_closed:
        name = random.choices(list(OPERATORS), [each.weight for each in OPERATORS.values()])[0] if g.values else first
        if line := add(g, Line(f"v{len(recipe)}", name), {}):
            recipe.append(line)
    trial = replay(recipe, compiler)
    assert trial
    return trial


def dimensions(g: Graph) -> tuple[str, int]:
    """How open extents are declared, and by how much a further run changes them."""
    return g.pick("open", ["unnamed", "named", "bounded"]), g.pick("change", [1, 7, -1, -1000], [2, 2, 2, 1])


def replay(recipe: Recipe, compiler: Compiler, hides: bool = True) -> Trial | None:
    """A choice that is no longer offered becomes the simplest, and a line that no longer fits is dropped."""
    g, uses = Graph(None, hides), dict[str, str]()
    g.begin(recipe[0])
    chosen, (declared, change), made = settings(g, compiler), dimensions(g), [g.made]
    for place, line in enumerate(recipe[1:], 1):
        if not (kept := add(g, line, uses)):
            return replay(recipe[:place] + recipe[place + 1 :], compiler, hides)
        made.append(kept)
    if not g.values or not (g.inputs or g.base):
        return None
    names = [
        name for name in g.values if uses[name] in ("output", "twice") or uses[name] == "auto" and name in g.unread
    ]
    names = [*dict.fromkeys([*names, list(g.values)[-1]]), *(name for name in g.values if uses[name] == "twice")]
    case = finish(g, [g.values[name].at for name in names], declared)
    extents = {port.shape[axis] for port in g.inputs for axis in port.open_axes}
    chosen["dims"] = [f"d{extent}=0..{extent + 7}" for extent in sorted(extents) if declared == "bounded"]
    # A case's own tolerance for `standard` is not this one.
    chosen["exact"] = g.is_exact or bool(g.base and g.base.kernels)
    fixed = [*(g.base.settings if g.base else ()), *(shape_flag(port, None) for port in g.inputs if port.open_axes)]
    # Hostile values could make a loop of a base case endless.
    is_safe = not g.base or not (b"Loop" in g.base.model or len(g.tflite.model.subgraphs) > 1)
    # The interpreter starts afresh for other extents, and a session does not.
    other = resized(g, change) if extents and not g.has_state else None
    return Trial(made, g.simpler, case, fixed, other, is_safe, chosen)


def finish(g: Graph, outputs: list[Any], declared: str) -> Case:
    base, random = g.base or Case("", b"", [(), ()], feeds=[[], []]), np.random.default_rng(0)
    feeds = [[*feed, *(port.feed(port.shape, random) for port in g.inputs)] for feed in base.feeds]
    runs = [[*shapes, *(port.shape for port in g.inputs)] if shapes else () for shapes in base.runs]
    shapes = [*base.settings, *(shape_flag(port, declared) for port in g.inputs if port.open_axes)]
    if not g.is_onnx:
        kernels = base.kernels or ("BUILTIN_REF" if any(x.grid for x in g.values.values()) else None)
        return Case("tflite/generated", g.tflite.case("", *outputs).model, runs, shapes, {}, feeds, kernels)
    graph, model = g.onnx.graph, g.shell
    nodes = [node for node in graph.node if node.op_type]
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.output.extend(ValueInfoProto(name=name) for name in outputs)
    if not g.base:
        model.graph.CopyFrom(graph)
        model.opset_import.append(helper.make_opsetid("", g.onnx.opset))
    if all(opset.domain != "own" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("own", 1))
    return Case("onnx/generated", model.SerializeToString(), runs, shapes, {}, feeds)


def shape_flag(port: Input, declared: str | None) -> str:
    """Open extents that are equal have one name."""
    spelt = {None: "{}", "unnamed": "?"}.get(declared, "d{}")
    extents = ((spelt if axis in port.open_axes else "{}").format(n) for axis, n in enumerate(port.shape))
    return f"{port.name}={','.join(extents)}"


def resized(g: Graph, change: int) -> list[Array]:
    # LiteRT checks too little to be given extents that are too small.
    change, random = change if g.is_onnx else min(abs(change), 3), np.random.default_rng(1)
    shapes = ([max(n + change * (axis in port.open_axes), 0) for axis, n in enumerate(port.shape)] for port in g.inputs)
    own = (port.feed(shape, random) for port, shape in zip(g.inputs, shapes, strict=True))
    return [*(g.base.feeds[0] if g.base else ()), *own]
