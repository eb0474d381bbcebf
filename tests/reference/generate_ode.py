"""Writes ode.txt: what SciPy gives for three classic systems.

Each line is a name, the last state, and then its slopes by the system's parameter.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp


def van_der_pol(x: Any, mu: complex) -> list[Any]:
    return [x[1], mu * (1 - x[0] ** 2) * x[1] - x[0]]


def robertson(x: Any, rate: complex) -> list[Any]:
    first, second = 1e4 * x[1] * x[2] - rate * x[0], 3e7 * x[1] ** 2
    return [first, -first - second, second]


def lorenz(x: Any, rho: complex) -> list[Any]:
    return [10 * (x[1] - x[0]), x[0] * (rho - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]]


def solve(system: Callable[..., Any], start: list[float], parameter: float, end: float) -> Any:
    """The sensitivities are more states, whose rates come from a complex step."""

    def rates(_: float, both: Any) -> Any:
        x, slopes = np.split(both, 2)
        rate = np.array(system(x + 1e-30j * slopes, parameter + 1e-30j))
        return np.concatenate([rate.real, rate.imag * 1e30])

    both = [*start, *[0] * len(start)]
    return solve_ivp(rates, (0, end), both, "Radau", rtol=1e-11, atol=1e-14).y[:, -1]


def main() -> None:
    lines = {
        "van_der_pol": solve(van_der_pol, [2, 0], 2, 10),
        "stiff_van_der_pol": solve(van_der_pol, [2, 0], 1000, 500),
        "past_the_jump": solve(van_der_pol, [2, 0], 1000, 1000),
        "robertson": solve(robertson, [1, 0, 0], 0.04, 1e4),
        "late_robertson": solve(robertson, [1, 0, 0], 0.04, 4e7),
        "lorenz": solve(lorenz, [1, 1, 1], 28, 3),
    }
    text = "".join(f"{name} {' '.join(f'{x:.11g}' for x in end)}\n" for name, end in lines.items())
    (Path(__file__).parent / "ode.txt").write_text(text)


if __name__ == "__main__":
    main()
