"""Fits the polynomials of the CPU's math functions, and prints src/codegen/llvm/coefficients.h.

    python scripts/fit_polynomials.py | clang-format-19 > src/codegen/llvm/coefficients.h

Each is a weighted least-squares fit at Chebyshev points, which is close to the minimax one, and has
the fewest terms that keep its error to a small part of a ULP.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp

Real = Any
POINTS = 120
TOLERANCE = 0.15  # In units of half a ULP of 1.
mp.dps = 120


@dataclass(frozen=True)
class Fit:
    """`curve` maps x to the variable, the value wanted, and the result's relative slope in it."""

    name: str
    meaning: str
    low: Real
    high: Real
    curve: Callable[[Real], tuple[Real, Real, Real]]


def _exp(r: Real) -> tuple[Real, Real, Real]:
    return r, (mp.expm1(r) - r) / r**2, r**2 / mp.exp(r)


def _expm1(r: Real) -> tuple[Real, Real, Real]:
    return r, (mp.expm1(r) - r) / r**2, r**2 / mp.expm1(r)


def _odd(function: Callable[[Real], Real]) -> Callable[[Real], tuple[Real, Real, Real]]:
    return lambda x: (x**2, (function(x) - x) / x**3, x**3 / function(x))


def _log(s: Real) -> tuple[Real, Real, Real]:
    return s**2, 2 * (mp.atanh(s) - s) / s**3, s**3 / (2 * mp.atanh(s))


def _cos(r: Real) -> tuple[Real, Real, Real]:
    return r**2, (mp.cos(r) - 1) / r**2, r**2 / mp.cos(r)


def _erf_near(x: Real) -> tuple[Real, Real, Real]:
    return x**2, mp.erf(x) / x - 1, x / mp.erf(x)


def _erf_far(x: Real) -> tuple[Real, Real, Real]:
    return x - 1, mp.log(mp.erfc(x)), mp.erfc(x) / mp.erf(x)


def _erfc(w: Real) -> tuple[Real, Real, Real]:
    x = 3 * w / (1 - w)
    flat = (1 + 2 * x) * mp.exp(x**2) * mp.erfc(x)
    return w - 0.5, (flat - 1) / w, w / flat


def fits(bits: int) -> list[Fit]:
    """The polynomials P for a type with `bits` of precision, in the order of `Coefficients`."""
    erf_end, erfc_end = (4, 10.25) if bits == 24 else (6, 27.5)
    return [
        Fit("exp", "exp(r) = 1 + r + r² P(r)", -0.347, 0.347, _exp),
        Fit("expm1", "expm1(r) = r + r² P(r)", -0.347, 0.347, _expm1),
        Fit("log", "log((1 + s) / (1 - s)) = 2 s + s³ P(s²)", 0, 0.1716, _log),
        Fit("tanh", "tanh(x) = x + x³ P(x²), up to 0.75", 0, 0.75, _odd(mp.tanh)),
        Fit("sin", "sin(r) = r + r³ P(r²)", 0, 0.792, _odd(mp.sin)),
        Fit("cos", "cos(r) = 1 + r² P(r²)", 0, 0.792, _cos),
        Fit("atan", "atan(x) = x + x³ P(x²), up to 1", 0, 1, _odd(mp.atan)),
        Fit("sinh", "sinh(x) = x + x³ P(x²), up to 1", 0, 1, _odd(mp.sinh)),
        Fit("erf_near", "erf(x) = x + x P(x²), up to 1", 0, 1, _erf_near),
        Fit("erf_far", "erf(x) = 1 - exp(P(x - 1)), from 1", 1, erf_end, _erf_far),
        Fit(
            "erfc",
            "erfc(x) = exp(-x²) (1 + w P(w - ½)) / (1 + 2 x), w = x / (x + 3)",
            0,
            erfc_end / (erfc_end + 3),
            _erfc,
        ),
    ]


def rounded(value: Real, bits: int) -> Real:
    """The nearest number with `bits` significant bits."""
    with mp.workprec(bits):
        return +value


def solve(samples: list[tuple[Real, Real, Real]], terms: int, bits: int) -> list[Real]:
    """Rounds the coefficients from the lowest up, so that the later ones make up for it."""
    moments = [mp.fsum(w**2 * t**k for t, _, w in samples) for k in range(2 * terms)]
    wanted = [mp.fsum(w**2 * t**k * y for t, y, w in samples) for k in range(terms)]
    found: list[Real] = []
    for first in range(terms):
        free = range(first, terms)
        matrix = [[moments[i + j] for j in free] for i in free]
        rest = [wanted[i] - mp.fdot(found, moments[i : i + first]) for i in free]
        found.append(rounded(mp.lu_solve(matrix, rest)[0], bits))
    return found


def polynomial(fit: Fit, bits: int) -> list[Real]:
    """The shortest good polynomial, lowest power first."""
    angles = [mp.pi * (k + 0.5) / POINTS for k in range(POINTS)]
    samples = [fit.curve(fit.low + (fit.high - fit.low) * mp.sin(a / 2) ** 2) for a in angles]

    def error(found: list[Real]) -> Real:
        return max(abs(w * (mp.polyval(found[::-1], t) - y)) for t, y, w in samples) * 2**bits

    # Rounding the first coefficient has a cost that no further term removes.
    terms = next(n for n in range(2, 40) if error(solve(samples, n, mp.prec)) < TOLERANCE)
    return solve(samples, terms, bits)


def pieces(value: Real, widths: list[int]) -> list[Real]:
    """Numbers with so many significant bits, whose sum is nearest to `value`."""
    found: list[Real] = []
    for width in widths:
        found.append(rounded(value - mp.fsum(found), width))
    return found


def print_table(name: str, values: list[Real], bits: int) -> None:
    """Prints one array, with the digits that its type needs."""
    numbers = ", ".join(f"{float(value):.{9 if bits == 24 else 17}g}" for value in values)
    print(f"inline constexpr double k{name}[] = {{{numbers}}};")


def print_tables(name: str, bits: int) -> None:
    """Prints the definition of one `Coefficients`."""
    half = bits // 2
    tables = {fit.name: polynomial(fit, bits) for fit in fits(bits)}
    tables["ln2"] = pieces(mp.ln2, [bits - (9 if bits == 24 else 12), bits])
    tables["half_pi"] = pieces(mp.pi / 2, [bits] * 3)
    tables["half_pi_short"] = pieces(mp.pi / 2, [half] * 3 + [bits])
    for key, values in tables.items():
        print_table(name + key.title().replace("_", ""), values, bits)
    names = ", ".join(f"k{name}{key.title().replace('_', '')}" for key in tables)
    print(f"inline constexpr Coefficients k{name}Coefficients = {{{names}}};\n")


def main() -> None:
    """Prints the header."""
    print("// Written by scripts/fit_polynomials.py. Polynomials start with the lowest power.")
    print("#pragma once\n\n#include <llvm/ADT/ArrayRef.h>\n\nnamespace tulle::codegen {\n")
    print("struct Coefficients {\n  using Table = llvm::ArrayRef<double>;\n")
    for fit in fits(24):
        print(f"  Table {fit.name};  ///< {fit.meaning}")
    print("  Table ln2;  ///< Two pieces. The first, times an exponent, is exact.")
    print("  Table half_pi;  ///< Three pieces.")
    print("  Table half_pi_short;  ///< Four pieces, of which three have half the bits.\n};\n")
    print_tables("Float", 24)
    print_tables("Double", 53)
    print("}  // namespace tulle::codegen")


if __name__ == "__main__":
    main()
