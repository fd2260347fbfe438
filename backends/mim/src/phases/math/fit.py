"""Derives the polynomials of `expand-math` by Remez exchange, and prints `polynomials.rs`.

Run `python3 fit.py | rustfmt > polynomials.rs` in this folder.
"""

import math
from collections.abc import Callable
from decimal import Decimal, getcontext

getcontext().prec = 90
ONE = Decimal(1)
GRID = 1500

# At a point: the wanted value, and how much an error there counts in the final result.
Target = Callable[[Decimal], tuple[Decimal, Decimal]]


def series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    total, term, n = first, first, 0
    while abs(term) > Decimal("1e-80"):
        n += 1
        term *= ratio(n)
        total += term
    return total


PI = series(Decimal(2), lambda n: Decimal(n) / (2 * n + 1))


def exp(r: Decimal) -> tuple[Decimal, Decimal]:
    return (r.exp() - 1) / r, abs(r) / r.exp()


def expm1(u: Decimal) -> tuple[Decimal, Decimal]:
    value = (((2 * u).exp() - 1) / u - 2) / u
    return value, abs(u) / (2 + u * value)


def log(f: Decimal) -> tuple[Decimal, Decimal]:
    return ((1 + f).ln() - f) / (f * f), f * f / abs((1 + f).ln())


def sin(square: Decimal) -> tuple[Decimal, Decimal]:
    quotient = series(ONE, lambda n: -square / (2 * n * (2 * n + 1)))
    return (quotient - 1) / square, square / quotient


def erf(a: Decimal) -> tuple[Decimal, Decimal]:
    value = series(a, lambda n: -a * a * (2 * n - 1) / (n * (2 * n + 1))) * 2 / PI.sqrt()
    return (1 - value).ln() / (2 * a), 2 * a * (1 - value) / value


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    for column in range(len(rows)):
        rows[column:] = sorted(rows[column:], key=lambda row: -abs(row[column]))
        pivot = [value / rows[column][column] for value in rows[column]]
        rows = [[value - row[column] * other for value, other in zip(row, pivot, strict=True)] for row in rows]
        rows[column] = pivot
    return [row[-1] for row in rows]


def remez(target: Target, low: float, high: float, count: int) -> tuple[list[Decimal], Decimal]:
    """The `count` coefficients with the least weighted error, and that error."""
    xs = [Decimal(low + (high - low) * (1 - math.cos(math.pi * (n + 0.4) / GRID)) / 2) for n in range(GRID)]
    wanted, weights = zip(*map(target, xs), strict=True)
    chosen = [(2 * n + 1) * GRID // (2 * count + 3) for n in range(count + 1)]
    while True:
        rows = [[xs[n] ** k for k in range(count)] + [(-1) ** m / weights[n], wanted[n]] for m, n in enumerate(chosen)]
        *coefficients, level = solve(rows)
        values = [sum(c * x**k for k, c in enumerate(coefficients)) for x in xs]
        errors = [(value - goal) * weight for value, goal, weight in zip(values, wanted, weights, strict=True)]
        worst = max(map(abs, errors))
        if worst < abs(level) * Decimal("1.01"):
            return coefficients, worst
        chosen = [0]
        for n, error in enumerate(errors):
            if (error > 0) != (errors[chosen[-1]] > 0):
                chosen.append(n)
            elif abs(error) > abs(errors[chosen[-1]]):
                chosen[-1] = n
        while len(chosen) > count + 1:
            chosen.pop(0 if abs(errors[chosen[0]]) < abs(errors[chosen[-1]]) else -1)


def table(name: str, meaning: str, target: Target, fits: list[tuple[float, float, int]]) -> None:
    found = [remez(target, *fit) for fit in fits]
    print(f"\n/// {meaning}. It adds a relative error of {found[0][1]:.1e} in `f32` and {found[1][1]:.1e} in `f64`.")
    lists = ", ".join(f"&{[float(c) for c in coefficients]}" for coefficients, _ in found)
    print(f"pub(super) const {name}: Polynomial = [{lists}];")


def split(name: str, meaning: str, value: Decimal, widths: list[int]) -> None:
    parts = []
    for bits in widths:
        fraction, exponent = math.frexp(value)
        parts.append(math.ldexp(math.floor(math.ldexp(fraction, bits)), exponent - bits))
        value -= Decimal(parts[-1])
    print(f"\n/// {meaning}.\npub(super) const {name}: [f64; {len(parts)}] = {parts};")


print("//! Minimax polynomials, and constants as sums of short parts, as `fit.py` prints them.\n")
print("#![allow(clippy::approx_constant)]\n")
print("/// The coefficients for `f32` and for `f64`, the constant term first.")
print("pub(super) type Polynomial = [&'static [f64]; 2];")
table("EXP", "`exp(r) = 1 + r P(r)`", exp, [(-0.3467, 0.3467, 5), (-0.3467, 0.3467, 11)])
table("EXPM1", "`exp(2u) - 1 = u (2 + u P(u))`", expm1, [(-0.1734, 0.1734, 5), (-0.1734, 0.1734, 10)])
table("LOG", "`log(1 + f) = f + f² P(f)`", log, [(-0.293, 0.4143, 8), (-0.293, 0.4143, 19)])
table("SIN", "`sin(r) = r (1 + r² P(r²))`", sin, [(0, 2.468, 4), (0, 2.468, 8)])
table("ERF", "`erf(a) = 1 - exp(2a P(a))`", erf, [(0, 4, 8), (0, 6, 23)])
split("LN_2_SINGLE", "The logarithm of 2. The first part has exact multiples in `f32`", Decimal(2).ln(), [15, 53])
split("LN_2_DOUBLE", "The logarithm of 2. The first part has exact multiples in `f64`", Decimal(2).ln(), [41, 53])
split("PI", "Pi. All parts but the last have 26 bits", PI, [26, 26, 26, 53])
split("TURNS", "The turns in a radian. A part times any `f32` is exact in `f64`", 1 / (2 * PI), [29] * 7)
