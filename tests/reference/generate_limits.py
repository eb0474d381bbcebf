"""Writes limits.txt: IPOPT's least costs for the problems of support/limited_plants.hpp.

The pendulum, cart-pole, acrobot, parking and slalom have the figures of ALTRO's benchmarks (Howell,
Jackson and Manchester, 2019), and the chain those of acados' (Verschueren et al., 2022).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np

INF = math.inf
STARTS, TICKS = 6, 70


@dataclass
class Problem:
    rates: Callable[[Any, Any], Any]
    dt: float
    horizon: int
    start: Sequence[float]
    goal: Sequence[float]
    weights: tuple[Any, Any, Any]  # of the state's error, the control and the last error
    guess: Sequence[float]  # the control of each step
    controls: tuple[Any, Any]
    states: tuple[Any, Any] = (-INF, INF)
    obstacles: Sequence[tuple[float, float, float]] = ()  # a centre and a radius
    fixed_end: Sequence[int] = ()  # these states end at the goal
    substeps: int = 1
    spread: float = 0.1  # of the other starts

    def step(self) -> Any:
        x, u = ca.SX.sym("x", len(self.start)), ca.SX.sym("u", len(self.guess))
        y, h = x, self.dt / self.substeps
        for _ in range(self.substeps):
            a = self.rates(y, u)
            b = self.rates(y + h / 2 * a, u)
            c = self.rates(y + h / 2 * b, u)
            y = y + h / 6 * (a + 2 * b + 2 * c + self.rates(y + h * c, u))
        return ca.Function("step", [x, u], [y])

    def stage_cost(self, x: Any, u: Any) -> Any:
        q, r, _ = (ca.DM(w) for w in self.weights)
        return ca.sum1(q * (x - ca.DM(self.goal)) ** 2) + ca.sum1(r * (u - self.rest()) ** 2)

    def rest(self) -> Any:
        return ca.DM(self.guess) if self.rates is quadrotor else 0

    def start_number(self, number: int) -> Any:
        """Start 0 is the standard one. The others differ in the first two states."""
        offset = np.zeros(len(self.start))
        offset[:2] = math.sin(1.7 * number), abs(math.sin(2.3 * number))
        return self.start + self.spread * offset

    def first_plan(self, x: Any) -> Any:
        step, plan = self.step(), []
        for _ in range(self.horizon):
            plan += [*x, *self.guess]
            x = step(x, self.guess).full().ravel()
        return np.array([*plan, *x])

    def program(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Multiple shooting, stage by stage, with the start as its parameter; and the bounds."""
        n, m, last, step = len(self.start), len(self.guess), self.horizon, self.step()
        xs = [ca.SX.sym(f"x{t}", n) for t in range(last + 1)]
        start = ca.SX.sym("start", n)
        cost = ca.sum1(ca.DM(self.weights[2]) * (xs[last] - ca.DM(self.goal)) ** 2)
        unknowns: list[tuple[Any, Any, Any]] = []
        rows: list[tuple[Any, Any, Any]] = []
        for t, x in enumerate(xs):
            unknowns.append((x, *(self.states if t else (-INF, INF))))
            if t < last:
                unknowns.append((u := ca.SX.sym(f"u{t}", m), *self.controls))
                cost += self.stage_cost(x, u)
                rows.append((xs[t + 1] - step(x, u), 0, 0))
            if t == 0:
                rows.append((x - start, 0, 0))
            for a, b, radius in self.obstacles if t else []:
                rows.append((radius - ca.hypot(x[0] - a, x[1] - b), -INF, 0))
        rows += [(xs[last][i] - self.goal[i], 0, 0) for i in self.fixed_end]
        program, bounds = {"f": cost, "p": start}, {}
        for key, parts in [("x", unknowns), ("g", rows)]:
            program[key] = ca.vertcat(*(part[0] for part in parts))
            for side, name in enumerate(["lb", "ub"], 1):
                each = [np.broadcast_to(part[side], part[0].numel()) for part in parts]
                bounds[name + key] = np.concatenate(each).astype(float)
        return program, bounds

    def closed_loop(self, solve: Callable[[Any, Any], Any]) -> float:
        """The cost of driving by solve(state, guess), which gives a plan."""
        n, m, step = len(self.start), len(self.guess), self.step()
        x, cost = self.start_number(0), 0.0
        guess = self.first_plan(x)
        for _ in range(TICKS):
            plan = solve(x, guess).full().ravel()
            u, last = plan[n : n + m], plan[-n - m : -n]
            cost += float(self.stage_cost(x, u))
            x = step(x, u).full().ravel()
            guess = np.concatenate([plan[n + m :], last, step(plan[-n:], last).full().ravel()])
        return cost


def car(x: Any, u: Any) -> Any:
    return ca.vertcat(x[3] * ca.cos(x[2]), x[3] * ca.sin(x[2]), x[3] * ca.tan(u[1]) / 2.7, u[0])


def pendulum(x: Any, u: Any) -> Any:
    return ca.vertcat(x[1], 4 * u[0] - 19.62 * ca.sin(x[0]) - 0.4 * x[1])


def cart_pole(x: Any, u: Any) -> Any:
    s, c = ca.sin(x[1]), ca.cos(x[1])
    push = (u[0] + 0.2 * s * (0.5 * x[3] ** 2 + 9.81 * c)) / (1 + 0.2 * s * s)
    return ca.vertcat(x[2], x[3], push, -2 * (9.81 * s + push * c))


def acrobot(x: Any, u: Any) -> Any:
    s, c, outer = ca.sin(x[1]), ca.cos(x[1]), 9.81 * ca.cos(x[0] + x[1])
    first = (2 * x[2] + x[3]) * x[3] * s - x[2] - 19.62 * ca.cos(x[0]) - outer
    second = u[0] - s * x[2] ** 2 - x[3] - outer
    mass = ca.blockcat(5 + 2 * c, 2 + c, 2 + c, 2)
    return ca.vertcat(x[2:], ca.solve(mass, ca.vertcat(first, second)))


def unicycle(x: Any, u: Any) -> Any:
    return ca.vertcat(u[0] * ca.cos(x[2]), u[0] * ca.sin(x[2]), u[1])


def quadrotor(x: Any, u: Any) -> Any:
    """The position, a quaternion, the velocity and the body's rates; and the rotors' thrusts."""
    w, v, spin = x[3], x[4:7], x[10:]
    up = ca.vertcat(
        2 * (v[0] * v[2] + w * v[1]), 2 * (v[1] * v[2] - w * v[0]), 1 - 2 * ca.sumsqr(v[:2])
    )
    inertia = ca.DM([0.0023, 0.0023, 0.004])
    yaw = 0.0245 * (u[0] - u[1] + u[2] - u[3])
    torque = ca.vertcat(0.175 * (u[1] - u[3]), 0.175 * (u[2] - u[0]), yaw)
    return ca.vertcat(
        x[7:10],
        -ca.dot(v, spin) / 2,
        (w * spin + ca.cross(v, spin)) / 2,
        2 * ca.sum1(u) * up - ca.DM([0, 0, 9.81]),
        (torque - ca.cross(spin, inertia * spin)) / inertia,
    )


def chain(x: Any, u: Any) -> Any:
    """Three masses on springs, between a fixed end and one whose velocity is the control."""
    spans = [x[3 * i : 3 * i + 3] - (x[3 * i - 3 : 3 * i] if i else 0) for i in range(4)]
    pulls = [(1 / 0.033 - 1 / ca.norm_2(span)) * span for span in spans]
    forces = [pulls[i + 1] - pulls[i] - ca.DM([0, 0, 9.81]) for i in range(3)]
    return ca.vertcat(x[12:], u, *forces)


def shaken_chain() -> Problem:
    end, inner = ca.DM([0.792, 0, 0]), ca.SX.sym("inner", 9)
    forces = chain(ca.vertcat(inner, end, ca.DM.zeros(9)), ca.DM.zeros(3))[12:]
    balance = ca.rootfinder("balance", "newton", {"x": inner, "g": forces}, {"abstol": 1e-14})
    hanging = balance(x0=[0.2, 0, -0.5, 0.4, 0, -0.7, 0.6, 0, -0.5])["x"]
    rest = ca.vertcat(hanging, end, ca.DM.zeros(9)).full().ravel()
    q = [1] * 9 + [4] * 3 + [1] * 9
    wall = [-INF, -0.05, -INF] * 4 + [-INF] * 9
    problem = Problem(
        chain, 0.2, 40, list(rest), list(rest), (q, 0.01, q), [0, 0, 0], (-1, 1), (wall, INF),
        substeps=2, spread=0.02,
    )  # fmt: skip
    for _ in range(5):
        problem.start = problem.step()(problem.start, [-1, 1, 1]).full().ravel()
    return problem


PI = math.pi
LEVEL = [1] + [0] * 9
PROBLEMS = {
    "car_obstacles": Problem(
        car, 0.1, 40, [0, 0, 0, 7], [0, 0, 0, 10], ([0, 1, 1, 1], [0.1, 10], [0, 10, 10, 10]),
        [0, 0], ([-4, -0.5], [2, 0.5]), ([-INF, -1.8, -INF, -INF], [INF, 1.8, INF, 9]),
        [(12, 0.5, 2), (24, -0.7, 2), (45, 0.4, 2)], spread=0.4,
    ),
    "pendulum": Problem(
        pendulum, 0.06, 50, [0, 0], [PI, 0], (3e-5, 3e-5, 0.5), [0.1], (-3, 3), fixed_end=range(2)
    ),
    "cart_pole": Problem(
        cart_pole, 0.05, 100, [0] * 4, [0, PI, 0, 0], (2.5e-4, 2.5e-3, 50), [0.01], (-3, 3),
        fixed_end=range(4),
    ),
    "acrobot": Problem(
        acrobot, 0.05, 100, [-PI / 2, 0, 0, 0], [PI / 2, 0, 0, 0], (0.025, 2.5e-4, 50), [0],
        (-15, 15), fixed_end=range(4),
    ),
    "parking": Problem(
        unicycle, 0.03, 100, [0] * 3, [0, 1.5, 0], (1.5e-4, 1.5e-4, 50), [0.1, 0.1], (-2, 2),
        ([-0.25, -0.001, -INF], [0.25, 1.501, INF]), fixed_end=range(3),
    ),
    "slalom": Problem(
        unicycle, 0.05, 100, [0] * 3, [3, 3, 0], (0.025, 0.0125, 5), [0.01, 0.01], ([0, -3], 3),
        obstacles=[(0.75 * i, 0.75 * i, 0.425) for i in (1, 2, 3)], fixed_end=range(3),
    ),
    "quadrotor": Problem(
        quadrotor, 0.05, 100, [0, 0, 1, 1, 0, 0, 0, 0, 4, 0, 0, 0, 0], [0, 20, 1, *LEVEL],
        ([1e-3] * 3 + [0.05] * 4 + [1e-3] * 6, 0.01, 5), [9.81 / 8] * 4, (0, 3),
        ([-INF, -INF, 0.5] + [-INF] * 10, INF), [(0.6, 5, 1.5), (-1.2, 10, 1.5), (0.9, 15, 1.5)],
        fixed_end=[0, 1, 2, 7, 8, 9],
    ),
    "chain": shaken_chain(),
}  # fmt: skip


def ipopt(problem: Problem) -> tuple[Any, dict[str, Any]]:
    program, bounds = problem.program()
    options = {"tol": 1e-9, "print_level": 0, "sb": "yes"}
    return ca.nlpsol("solve", "ipopt", program, {"ipopt": options, "print_time": False}), bounds


def least_costs(problem: Problem) -> list[float]:
    solve, bounds = ipopt(problem)
    costs = []
    for number in range(STARTS):
        x = problem.start_number(number)
        cost = float(solve(x0=problem.first_plan(x), p=x, **bounds)["f"])
        costs.append(cost if solve.stats()["success"] else INF)
    return costs


def main() -> None:
    lines = {f"limited_{name}": least_costs(problem) for name, problem in PROBLEMS.items()}
    solve, bounds = ipopt(driven := PROBLEMS["car_obstacles"])
    lines["limited_closed_loop"] = [
        driven.closed_loop(lambda x, guess: solve(x0=guess, p=x, **bounds)["x"])
    ]
    text = "".join(f"{name} {' '.join(f'{x:.10g}' for x in row)}\n" for name, row in lines.items())
    (Path(__file__).parent / "limits.txt").write_text(text)


if __name__ == "__main__":
    main()
