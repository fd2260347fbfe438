"""Compares outputs with the expected ones, for the graph generator and the GPU check. It needs only NumPy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FLOAT = 1e-4
"""The relative L2 error of a model that computes in `f32`."""
HALF = 1e-2
"""That of one that computes in `f16`, or multiplies in `tf32`, which has as many digits."""


class Mismatch(Exception):
    """The library ran, but did not do as it should."""


@dataclass(frozen=True)
class Rule:
    relative: float = FLOAT
    absolute: float = 0.0
    """A norm passes if `rms(error) <= absolute + relative * rms(reference)`."""
    steps: int | None = 0
    """How far an integer may be off. Without it, the real values that integers stand for are judged by their norm."""
    rarely: bool = False
    """Whether at most one integer in 25 may be off."""
    of_largest: float | None = None
    """If given, each float may be off by this share of the largest expected magnitude, or of 1. No norm is judged."""
    scale: float = 1.0
    zero_point: int = 0

    def relaxed(self) -> "Rule":
        return replace(self, relative=max(self.relative, HALF))


def by_steps(got: Array, expected: Array, steps: int, rarely: bool) -> None:
    wrong = np.flatnonzero(got != expected)
    distances = [abs(int(a) - int(b)) for a, b in zip(got[wrong], expected[wrong], strict=True)]
    if far := [place for place, distance in zip(wrong, distances, strict=True) if distance > steps]:
        first = f"element {far[0]} is {got[far[0]]}, expected {expected[far[0]]}"
        raise Mismatch(f"{first}; {len(far)} of {got.size} are off, by at most {max(distances)}")
    if rarely and len(wrong) > 1 + got.size // 25:
        raise Mismatch(f"{len(wrong)} of {got.size} elements are a step off")


def by_distance(got: Array, expected: Array, rule: Rule) -> float:
    finite = np.isfinite(got) & np.isfinite(expected)
    misplaced = np.flatnonzero(~finite & (got != expected) & ~(np.isnan(got) & np.isnan(expected)))
    if misplaced.size:
        first = f"element {misplaced[0]} is {got[misplaced[0]]:.6g}, expected {expected[misplaced[0]]:.6g}"
        raise Mismatch(f"{first}; {misplaced.size} of {got.size} NaNs or infinities are misplaced")
    got, expected = np.where(finite, got, 0), np.where(finite, expected, 0)
    error, size = math.sqrt(np.square(got - expected).sum()), math.sqrt(np.square(expected).sum())
    relative = error / size if size else math.inf if error else 0.0
    if rule.of_largest is None:
        is_close = error <= rule.absolute * math.sqrt(got.size) + rule.relative * size
        fault = f"the relative error is {relative:.2e}, past {rule.relative:.2e}"
    else:
        most = rule.of_largest * np.abs(expected).max(initial=1)
        is_close, fault = np.abs(got - expected).max(initial=0) <= most, f"an error is past {most:.2e}"
    if is_close:
        return relative if size else 0.0
    place = np.abs(got - expected).argmax()
    worst = f"element {place} is {got[place]:.6g}, expected {expected[place]:.6g}"
    raise Mismatch(f"{fault}; {worst}")


def judge(got: Array, expected: Array, rule: Rule) -> float:
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        raise Mismatch(f"got {got.dtype} {list(got.shape)}, expected {expected.dtype}")
    got, expected = got.ravel(), expected.ravel()
    if got.dtype == np.float16:
        rule = replace(rule, relative=max(rule.relative, float(np.finfo(np.float16).eps)))
    if got.dtype.kind == "f":
        return by_distance(got.astype(np.float64), expected.astype(np.float64), rule)
    if rule.steps is None:
        got, expected = ((array.astype(np.float64) - rule.zero_point) * rule.scale for array in (got, expected))
        return by_distance(got, expected, rule)
    if got.dtype == np.bool_:
        got, expected = got.view(np.uint8), expected.view(np.uint8)
    by_steps(got, expected, rule.steps, rule.rarely)
    return 0.0


def compare(got: Sequence[Array], expected: Sequence[Array], rules: Sequence[Rule], label: str) -> float:
    """Gives the largest relative L2 error, or raises a mismatch that describes the first wrong output."""
    if len(got) != len(expected):
        raise Mismatch(f"{label}: there are {len(got)} outputs, not {len(expected)}")
    worst, faults = 0.0, {}
    for port, rule in enumerate(rules):
        try:
            worst = max(worst, judge(got[port], expected[port], rule))
        except Mismatch as fault:
            faults[port] = f"{label}, output {port} {list(expected[port].shape)}: {fault}"
    if faults:
        first, *others = faults
        raise Mismatch(faults[first] + (f"; also wrong: {others}" if others else ""))
    return worst
