"""Fits the polynomials of kernels/simd/math.h, and compares the fits with those there. It needs `numpy`.

Each fit is a weighted minimax one, by Lawson's method: least squares on a fine grid, again and again, with
each point's weight multiplied by its last error. Some leading coefficients are fixed, so that the function is
exact at 0. The weight turns an error of the polynomial into the error that matters in the function's result.
The higher coefficients are loosely determined, so two fits that are as good differ in their later digits.
"""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

POINTS = 4000
ROUNDS = 3000
HALF_LN2 = math.log(2) / 2


class Fit(NamedTuple):
    name: str
    low: float
    high: float
    fixed: list[float]
    terms: int
    target: Callable[[Array], Array]
    weight: Callable[[Array], Array]


def erfc(x: Array) -> Array:
    return np.array([math.erfc(value) for value in x])


def normal_tail(a: Array) -> Array:
    return erfc(a / math.sqrt(2)) / 2


def atanh_rest(z: Array) -> Array:
    """The c for which 2 atanh(s) is 2 s + s z c, where z is the square of s."""
    return np.asarray(sum(2 * z**i / (2 * i + 3) for i in range(30)))


def sinc(z: Array) -> Array:
    """sin(r) / r, where z is the square of r."""
    return np.sinc(np.sqrt(z) / math.pi)


FITS = [
    Fit("vf_twice_exp", -HALF_LN2, HALF_LN2, [2, 2], 6, lambda r: 2 * np.exp(r), lambda r: 0.5 / np.exp(r)),
    Fit("vf_exp2_parts", -0.5, 0.5, [2], 6, lambda r: 2 * np.exp2(r), lambda r: 0.5 / np.exp2(r)),
    Fit(
        "vf_half_expm1",
        -HALF_LN2,
        HALF_LN2,
        [0.5],
        5,
        lambda r: (np.expm1(r) - r) / r**2,
        lambda r: r**2 / np.abs(np.expm1(r)),
    ),
    Fit("vf_erf", 0, 4, [], 8, lambda a: np.log(erfc(a)) / a, lambda a: a * erfc(a) / (1 - erfc(a))),
    Fit(
        "vf_gelu",
        0,
        14,
        [-1],
        7,
        lambda a: np.log2(normal_tail(a)),
        lambda a: math.log(2) * normal_tail(a) * np.maximum(a, 1),
    ),
    Fit("vf_log1p_near", 0, 1 / 9, [], 4, atanh_rest, lambda z: z / 2),
    Fit("vf_sine_after_turns", 0, 2.47, [], 4, lambda z: (sinc(z) - 1) / z, lambda z: z / sinc(z)),
]


def grid(fit: Fit) -> Array:
    return np.linspace(fit.low, fit.high, 2 * POINTS + 1, dtype=np.float64)[1::2]


def solve(fit: Fit) -> list[float]:
    """Returns the coefficients as floats, from the constant one up."""
    x = grid(fit)
    weight = fit.weight(x)
    powers = np.vander(x, fit.terms, increasing=True) * weight[:, None]
    free = powers[:, len(fit.fixed) :]
    rest = fit.target(x) * weight - powers[:, : len(fit.fixed)] @ np.array(fit.fixed)
    shares = np.ones(POINTS)
    for _ in range(ROUNDS):
        roots = np.sqrt(shares / shares.sum())
        found = np.linalg.lstsq(free * roots[:, None], rest * roots, rcond=None)[0]
        shares = roots**2 * np.abs(free @ found - rest)
    return [float(np.float32(c)) for c in [*fit.fixed, *found]]


def greatest_error(fit: Fit, coefficients: list[float]) -> float:
    x = grid(fit)
    return float(np.max(np.abs(np.polyval(coefficients[::-1], x) - fit.target(x)) * fit.weight(x)))


def in_header(name: str) -> list[float]:
    header = (Path(__file__).parents[1] / "kernels/simd/math.h").read_text()
    table = re.findall(rf"INLINE vf {name}\(.*?\[\] = {{(.*?)}}", header, re.DOTALL)[0]
    return [float(np.float32(number.strip().rstrip("f"))) for number in table.split(",")]


def main() -> None:
    for fit in FITS:
        fitted = solve(fit)
        error, error_in_use = greatest_error(fit, fitted), greatest_error(fit, in_header(fit.name))
        print(f"{fit.name}: error {error:.2g}, against {error_in_use:.2g} in the header")
        print("   ", ", ".join(f"{c:.9g}" for c in fitted))


if __name__ == "__main__":
    main()
