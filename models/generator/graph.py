"""A graph under construction, in either format. Every choice goes through `pick`, so that it can be replayed."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, TypeVar

import numpy as np
from onnx import ModelProto, NodeProto, helper

from reference.case import Array, Case
from reference.interpreters import seeded
from reference.onnx_builder import Onnx
from reference.tflite_builder import Tflite
from reference.tflite_quantised_builder import Grid, Quantised

from .recipe import Line

T = TypeVar("T")
Shape = Sequence[int]

# 1, primes, and one either side of each vector and tile. Simpler options come first in every list of them.
EXTENTS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 97, 129)
# Room for a few tiles each way and for threads to share, while the evaluator stays quick.
MOST_ELEMENTS = 12000
MOST_AXES = 5
# Larger values are scaled back, so that one absolute tolerance suits every graph.
MOST_MAGNITUDE = 8


class Unfit(Exception):
    """The operator does not apply to this graph, so its line is dropped."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


@dataclass(frozen=True)
class Value:
    at: Any
    """What the format's builder calls it."""
    shape: Shape
    dtype: str = "float32"
    exact: bool = True
    """Whether every implementation gives the same bits. Only such a value may meet a step, such as `Floor`."""
    magnitude: float = 1
    grid: Grid | None = None
    """Of a quantised TFLite tensor, which is called coded here."""

    @property
    def is_float(self) -> bool:
        return self.dtype == "float32"

    def rounded(self, magnitude: float | None = None) -> "Value":
        return replace(self, exact=False, magnitude=self.magnitude if magnitude is None else magnitude)


def mixed(*values: Value) -> Value:
    """What holds for elements that come from any of the values."""
    return replace(values[0], exact=all(x.exact for x in values), magnitude=max(x.magnitude for x in values))


@dataclass
class Input:
    name: str
    shape: Shape
    dtype: str
    open_axes: Sequence[int] = ()
    is_coded: bool = False

    def feed(self, shape: Shape, random: np.random.Generator) -> Array:
        if not self.is_coded:
            return seeded(shape, self.dtype, random)
        return random.integers(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max, shape, self.dtype, endpoint=True)


Function = Callable[["Graph"], Value | list[Value]]


@dataclass
class Operator:
    function: Function
    weight: int
    empty: bool
    coded: bool


OPERATORS: dict[str, Operator] = {}


def operator(weight: int = 1, empty: bool = False, coded: bool = False) -> Callable[[Function], Function]:
    """Lets a function add to graphs, as often as its weight says. Only on request does it meet unusual values."""

    def register(function: Function) -> Function:
        OPERATORS[function.__name__] = Operator(function, weight, empty, coded)
        return function

    return register


def all_nodes(nodes: Sequence[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def spell(option: object) -> str:
    return ",".join(map(str, option)) or "()" if isinstance(option, tuple | list) else str(option)


class Graph:
    def __init__(self, random: Random | None, hides: bool = True) -> None:
        self.random, self.hides = random, hides
        self.is_onnx, self.is_exact = True, False
        # Whether no further line can follow.
        self.is_closed = False
        # Whether a run may depend on those before it.
        self.has_state = False
        # Whether an extent may come from data.
        self.has_late_extents = False
        self.onnx, self.tflite = Onnx(), Quantised()
        # All of an ONNX model but its graph.
        self.shell: ModelProto = helper.make_model(self.onnx.graph, ir_version=10, opset_imports=[])
        self.values: dict[str, Value] = {}
        self.unread: set[str] = set()
        self.inputs: list[Input] = []
        # The case that the graph starts from, whose inputs come before those.
        self.base: Case | None = None
        # The first node of each line that may still be moved into a body.
        self.starts: list[int] = []
        # The options that come before each choice, by its line's label and its key.
        self.simpler: dict[tuple[str, str], list[str]] = {}
        # The scale and the zero point of the latest quantised result.
        self.levels: tuple[Array, Array] | None = None
        self.begin(Line("", ""))

    def begin(self, wanted: Line) -> None:
        self.wanted, self.made = wanted, Line(wanted.label, wanted.operator)
        self.numbers = np.random.default_rng(zlib.crc32(wanted.label.encode()))

    def admits(self, x: Value) -> bool:
        current = OPERATORS[self.made.operator]
        return (current.empty or 0 not in x.shape) and (current.coded or not x.grid)

    def pick(self, key: str, options: Sequence[T], weights: Sequence[float] | None = None) -> T:
        """The option that the line asks for, if there is such a one; else a random one, or in a replay the first."""
        need(options)
        assert key not in self.made.choices, f"{self.made.operator} picks {key} twice"
        texts, wanted = [spell(option) for option in options], self.wanted.choices.get(key)
        if wanted not in texts:
            wanted = self.random.choices(texts, weights)[0] if self.random else texts[0]
        place = texts.index(wanted)
        self.made.choices[key], self.simpler[self.made.label, key] = texts[place], texts[:place]
        return options[place]

    def flag(self, key: str, chance: float = 0.5) -> bool:
        return self.pick(key, ["no", "yes"], [1 - chance, chance]) == "yes"

    def extent(self, key: str, most: int = MOST_ELEMENTS) -> int:
        options = [extent for extent in EXTENTS if extent <= max(most, 1)]
        return self.pick(key, options, [extent**-0.3 for extent in options])

    def axis(self, x: Value) -> int:
        return self.pick("axis", range(len(x.shape)))

    def operand(self, test: Callable[[Value], object] = lambda _: True, key: str = "x") -> Value:
        """Mostly the latest value that fits, which makes chains, and otherwise an older one, which is then shared."""
        names = [name for name in reversed(self.values) if self.admits(self.values[name]) and test(self.values[name])]
        name = self.pick(key, names, [6 if place == 0 else 1 / place for place in range(len(names))])
        self.unread.discard(name)
        return self.values[name]

    def partner(self, key: str, like: Value, fits: Callable[[Value], object], shape: Callable[[], Shape]) -> Value:
        """A further operand of the same type: a value that fits, or a new constant or input."""

        def suits(x: Value) -> object:
            return (x.dtype, x.grid) == (like.dtype, like.grid) and self.admits(x) and fits(x)

        any_fits = any(map(suits, self.values.values()))
        match self.pick(f"{key}_is", ["constant", "input", "value"][: 2 + any_fits], [2, 1, 4][: 2 + any_fits]):
            case "value":
                return self.operand(suits, key)
            case "input":
                extents, opened = shape(), [port.shape[axis] for port in self.inputs for axis in port.open_axes]
                alike = [axis for axis, extent in enumerate(extents) if extent in opened]
                return self.input(extents, like.dtype, alike if alike and self.flag(f"{key}_open") else (), like.grid)
        data = (self.weights(*shape()) * (1 if like.is_float else 9) + 9 * (like.dtype == "uint8")).astype(like.dtype)
        at = self.constant(np.asarray(data), like.grid)
        return Value(at, data.shape, like.dtype, magnitude=1 if like.is_float else 9, grid=like.grid)

    @property
    def builder(self) -> Onnx | Tflite:
        return self.onnx if self.is_onnx else self.tflite

    @property
    def nodes(self) -> Any:
        return self.onnx.graph.node if self.is_onnx else self.tflite.graph.operators

    def constant(self, data: Array, grid: Grid | None = None) -> Any:
        return self.tflite.mark(self.tflite.operand(data), *grid) if grid else self.builder.operand(data)

    def input(self, shape: Shape, dtype: str, open_axes: Sequence[int] = (), grid: Grid | None = None) -> Value:
        at: Any
        if self.is_onnx:
            name = at = self.onnx.input(*(None if n in open_axes else e for n, e in enumerate(shape)), dtype=dtype)
        else:
            at = self.tflite.input(*shape, dtype=dtype)
            tensor = self.tflite.graph.tensors[at]
            name, tensor.shapeSignature = tensor.name, [-1 if n in open_axes else e for n, e in enumerate(shape)]
        self.inputs.append(Input(name, shape, dtype, open_axes, grid is not None))
        return self.stated(Value(at, tuple(shape), dtype, magnitude=1 if dtype == "float32" else 2, grid=grid))

    def hidden(self, numbers: Array) -> Any:
        """The same integers, which the compiler takes to come from data. Hostile inputs do change them."""
        self.has_late_extents = True
        if not self.hides:
            return self.builder.operand(numbers)
        x, zero = self.input([], "int32").at, np.array(0, numbers.dtype)
        if self.is_onnx:
            code = helper.np_dtype_to_tensor_dtype(numbers.dtype)
            return self.onnx("Add", numbers, self.onnx("Min", self.onnx("Cast", x, to=code), zero))
        return self.tflite("ADD", numbers, self.tflite("MINIMUM", x, zero, dtype="int32"), dtype="int32")

    def stated(self, x: Value) -> Value:
        """Converters state every shape, and a few operators read it."""
        if not self.is_onnx:
            self.tflite.graph.tensors[x.at].shape = list(x.shape)
            if x.grid:
                self.tflite.mark(x.at, *x.grid)
        return x

    def weights(self, *shape: int, terms: int = 1) -> Array:
        """Factors for a sum of this many terms, which is then about as large as one of them."""
        need(math.prod(shape) <= 8 * MOST_ELEMENTS)
        return np.asarray(self.numbers.uniform(-1, 1, shape) / terms**0.5, np.float32)

    def image(self, x: Value) -> tuple[int, int, int, int]:
        """The batch, channels, height and width."""
        a, b, c, d = x.shape
        return (a, b, c, d) if self.is_onnx else (a, d, b, c)

    def image_shape(self, batch: int, channels: int, height: int, width: int) -> Shape:
        return (batch, channels, height, width) if self.is_onnx else (batch, height, width, channels)

    def emit(
        self,
        like: Value,
        shape: Shape,
        onnx: Callable[[Onnx], Any] | None = None,
        tflite: Callable[[Tflite], Any] | None = None,
    ) -> Value:
        """Adds the nodes of this graph's format. Their result has this shape, and is otherwise as `like`."""
        like = replace(like, shape=tuple(shape))
        need(len(shape) <= MOST_AXES and self.admits(like) and math.prod(shape) <= MOST_ELEMENTS)
        if self.is_onnx and onnx:
            at = onnx(self.onnx)
        elif not self.is_onnx and tflite:
            at = self.stated(replace(like, at=tflite(self.tflite))).at
        else:
            raise Unfit
        if like.is_float and like.magnitude > MOST_MAGNITUDE:
            # A power of two keeps an exact value exact.
            factor = 2.0 ** -math.ceil(math.log2(like.magnitude))
            at = self.onnx("Mul", at, factor) if self.is_onnx else self.tflite("MUL", at, factor)
            like = replace(like, magnitude=1)
        return self.stated(replace(like, at=at))
