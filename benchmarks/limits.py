"""Races predictive control with limits on the state against Fatrop, on one core: limits.py PROGRAM.

Fatrop's times leave out its evaluations of the functions, so no compiled form of those is faster.
"""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "reference"))

import casadi  # noqa: E402
import numpy as np  # noqa: E402
from generate_limits import PROBLEMS, STARTS, Problem  # noqa: E402

ROUNDS = 3


class Fatrop:
    def __init__(self, problem: Problem) -> None:
        program, self.bounds = problem.program()
        options = {
            "structure_detection": "auto",
            "equality": [bool(equal) for equal in self.bounds["lbg"] == self.bounds["ubg"]],
            "fatrop": {"print_level": 0, "tol": 1e-6},
            "print_time": False,
            "record_time": True,
        }
        self.solver = casadi.nlpsol("solver", "fatrop", program, options)
        self.problem = problem
        self.times: list[float] = []

    def solve(self, x: Any, guess: Any) -> Any:
        solution = self.solver(x0=guess, p=x, **self.bounds)
        stats = self.solver.stats()
        if not stats["success"]:
            sys.exit(f"Fatrop failed from {x}")
        functions = sum(seconds for key, seconds in stats.items() if key.startswith("t_wall_nlp"))
        self.times.append(1e6 * (stats["t_wall_total"] - functions))
        return solution

    def cold(self) -> float:
        starts = [self.problem.start_number(number) for number in range(STARTS)]
        return sum(float(self.solve(x, self.problem.first_plan(x))["f"]) for x in starts)

    def drive(self) -> float:
        return self.problem.closed_loop(lambda x, guess: self.solve(x, guess)["x"])


def race(name: str, fatrop: Fatrop, run: Callable[[], float]) -> tuple[Any, Any, float]:
    """Each solve's median time for us and for Fatrop, and the ratio of the total costs."""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        lines = subprocess.check_output([sys.argv[1], name], text=True).splitlines()
        times, costs = np.loadtxt(lines).T
        fatrop.times = []
        cost = sum(costs) / run()
        ours.append(times)
        theirs.append(fatrop.times)
    return np.median(ours, axis=0), np.median(theirs, axis=0), cost


def report(name: str, pick: Callable[[Any], float], raced: Any, cold: bool) -> None:
    ours, theirs, cost = raced
    figures = {"us": pick(ours), "fatrop": pick(theirs) / pick(ours), "cost": cost, "cold": cold}
    print(json.dumps({"workload": "limits", "name": name, **figures}), flush=True)


def main() -> None:
    for name, problem in PROBLEMS.items():
        fatrop = Fatrop(problem)
        report(f"`{name}`", statistics.geometric_mean, race(name, fatrop, fatrop.cold), cold=True)
    fatrop = Fatrop(PROBLEMS["car_obstacles"])
    driven = race("loop", fatrop, fatrop.drive)
    report("The car's median tick", statistics.median, driven, cold=False)
    report("The car's worst tick", max, driven, cold=False)


if __name__ == "__main__":
    main()
