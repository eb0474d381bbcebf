"""Writes solvers.txt: what SciPy gives for fits and regulators, and IPOPT for optimal control."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import casadi
import numpy as np
from scipy.linalg import solve_discrete_are
from scipy.optimize import curve_fit, least_squares


def decay(x: Any, a: float, b: float, c: float) -> Any:
    return a * np.exp(-b * x) + c


def fits() -> dict[str, Any]:
    """Each is the parameters and then the cost, or their standard errors."""
    x = np.arange(70) / 10
    y = decay(x, 3, 0.7, 1) + 0.05 * np.sin(1 + 0.7 * np.arange(70) ** 2)
    tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "jac": "cs"}

    def fit(data: Any, **options: Any) -> Any:
        found = least_squares(lambda p: decay(x, *p) - data, [1, 1, 1], **tight, **options)
        return [*found.x, found.cost]

    losses = ["soft_l1", "huber", "cauchy", "arctan"]
    spoiled = y + 3 * (np.arange(70) % 9 == 4)
    return {
        "plain": fit(y),
        "errors": np.sqrt(np.diag(curve_fit(decay, x, y, fit(y)[:3], method="trf", **tight)[1])),
        "bounded": fit(y, bounds=([0, 0.8, 0], [2.9, 5, 5])),
        **{f"fit_{f}": fit(spoiled, loss=f, f_scale=0.1) for f in losses},
    }


def regulators() -> dict[str, Any]:
    """Each is the gain and then the cost to go."""
    a = np.array([[1.1, 0.3, 0], [0, 0.9, 0.2], [0.1, 0, 1.2]])
    b = np.array([[0, 0.1], [1, 0], [0.2, 0.5]])

    def regulator(q: Any, r: Any) -> Any:
        p = solve_discrete_are(a, b, q, r)
        return [*np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a).flat, *p.flat]

    r = np.array([[0.5, 0.1], [0.1, 2]])
    return {
        "dlqr": regulator(np.diag([1.0, 2, 3]), r),
        "dlqr_unseen": regulator(np.zeros((3, 3)), r),
        "dlqr_free": regulator(np.eye(3), np.zeros((2, 2))),
    }


def cart_pole(x: Any, u: Any) -> Any:
    s, c = casadi.sin(x[1]), casadi.cos(x[1])
    push = (u[0] + 0.2 * s * (0.5 * x[3] ** 2 - 9.81 * c)) / (1 + 0.2 * s * s)
    return casadi.vertcat(x[2], x[3], push, (9.81 * s - push * c) / 0.5)


def car(x: Any, u: Any) -> Any:
    turning = x[3] * casadi.tan(u[0]) / 2
    return casadi.vertcat(x[3] * casadi.cos(x[2]), x[3] * casadi.sin(x[2]), turning, u[1])


def quadrotor(x: Any, u: Any) -> Any:
    """The position, roll, pitch and yaw, and then their rates. Each thrust is beside hovering's."""
    s, c = casadi.sin(x[3:6]), casadi.cos(x[3:6])
    up = casadi.vertcat(
        c[2] * s[1] * c[0] + s[2] * s[0], s[2] * s[1] * c[0] - c[2] * s[0], c[1] * c[0]
    )
    lift = (9.81 + casadi.sum1(u)) * up - casadi.vertcat(0, 0, 9.81)
    torque = casadi.vertcat(8 * (u[1] - u[3]), 8 * (u[2] - u[0]), u[0] - u[1] + u[2] - u[3])
    return casadi.vertcat(x[6:], lift, torque)


# The rates, the first state, the limits of the controls, and the horizon.
PLANTS = {
    "cart_pole": (cart_pole, [0, 0.4, 0, 0], [6], 40),
    "car": (car, [-6, 2, 0.5, 1], [0.5, 2], 50),
    "quadrotor": (quadrotor, [2, -1, 1.5, 0, 0, 0.5, *[0] * 6], [1.5] * 4, 30),
}
DT = 0.05


def step(rates: Callable[..., Any], x: Any, u: Any) -> Any:
    return x + DT * rates(x + DT / 2 * rates(x, u), u)


def problem(name: str) -> tuple[Any, Any]:
    """Multiple shooting, from controls of 0. Returns the problem and its controls."""
    rates, start, limits, horizon = PLANTS[name]
    opti = casadi.Opti()
    states, controls = [opti.variable(len(start))], []
    for _ in range(horizon):  # Stage by stage, which a solver for such problems needs.
        controls.append(opti.variable(len(limits)))
        states.append(opti.variable(len(start)))
    for t, u in enumerate(controls):
        opti.subject_to(states[t + 1] == step(rates, states[t], u))
        if t == 0:
            opti.subject_to(states[0] == start)
        opti.subject_to(opti.bounded(-np.array(limits), u, np.array(limits)))
    for x in states:
        opti.set_initial(x, start)
    xs, us = casadi.hcat(states), casadi.hcat(controls)
    running = casadi.sumsqr(xs[:, :-1]) + 0.1 * casadi.sumsqr(us)
    opti.minimize((running + 10 * casadi.sumsqr(xs[:, -1])) / 2)
    return opti, us


def optimum(name: str) -> Any:
    """The cost and then the controls."""
    opti, us = problem(name)
    options = {"tol": 1e-12, "bound_relax_factor": 0, "print_level": 0, "sb": "yes"}
    opti.solver("ipopt", {"expand": True, "print_time": False}, options)
    solution = opti.solve()
    return [solution.value(opti.f), *np.atleast_2d(solution.value(us)).T.flat]


def main() -> None:
    lines = {**fits(), **regulators(), **{name: optimum(name) for name in PLANTS}}
    text = "".join(f"{name} {' '.join(f'{x:.11g}' for x in row)}\n" for name, row in lines.items())
    (Path(__file__).parent / "solvers.txt").write_text(text)


if __name__ == "__main__":
    main()
