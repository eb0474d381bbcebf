"""Races the controllers on one core: control.py PROGRAM [WORKLOAD...]."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX counts its threads
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "reference"))

import casadi  # noqa: E402
import crocoddyl  # noqa: E402
import jax  # noqa: E402
import numpy as np  # noqa: E402
import scaly  # noqa: E402
from generate_solvers import problem  # noqa: E402

# A peer's name, and a call that returns the workload's digest. Of a peer's forms the best counts.
Forms = Iterator[tuple[str, Callable[[], float]]]
ROUNDS = 5


def compiled(*flags: str) -> dict[str, Any]:
    options = {"flags": ["-march=native", *flags], "compiler": "gcc", "linker_flags": ["-lm"]}
    return {"jit": True, "compiler": "shell", "jit_options": options}


def nonlinear_programs(name: str) -> Forms:
    solvers: dict[str, dict[str, Any]] = {
        "ipopt": {"ipopt": {"print_level": 0, "sb": "yes"}},
        "fatrop": {"fatrop": {"print_level": 0}, "structure_detection": "auto"},
    }
    for solver, own in solvers.items():
        opti, _ = problem(name)
        opti.solver(solver, {"expand": True, "print_time": False, **own, **compiled("-O3")})
        solve = opti.to_function(name, [], [opti.f])
        yield "CasADi", lambda solve=solve: float(solve.call([])[0])  # type: ignore[misc]


def unicycle(_: str) -> Forms:
    model = crocoddyl.ActionModelUnicycle()
    model.u_lb, model.u_ub = np.array([-1.0, -2]), np.array([1.0, 2])
    start = np.array([-1.0, -1, 1])
    shooting = crocoddyl.ShootingProblem(start, [model] * 50, model)
    us = [np.zeros(2)] * 50
    xs = shooting.rollout(us)

    def solve(solver: Any) -> float:
        solver.solve(xs, us, 100, True)
        return solver.cost

    for method in [crocoddyl.SolverBoxDDP, crocoddyl.SolverBoxFDDP]:
        yield "Crocoddyl", partial(solve, method(shooting))


def neural_step(z: Any, join: Any, constant: Any, tanh: Any) -> Any:
    def rates(x: Any) -> Any:
        value = join([x, z[2:]])
        for inputs, outputs in pairwise([3, *[128] * 5, 2]):
            i = np.arange(inputs * outputs, dtype=np.float64).reshape(outputs, inputs)
            weight = constant(np.sin(1 + 0.7 * i * i) / math.sqrt(inputs))
            value = weight @ value if outputs == 2 else tanh(weight @ value)
        return join([x[1:], z[2:]]) + value

    x = z[:2]
    slopes = [rates(x)]
    for share in [0.05, 0.05, 0.1]:
        slopes.append(rates(x + share * slopes[-1]))
    return x + 0.1 / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])


def cost_of_turns(step: Callable[[Any], Any], jacobians: Callable[[Any], Any]) -> float:
    """The solves that we time, by a plain iLQR on a peer's functions: the last one's cost."""
    plan, gains = np.zeros((11, 3)), np.zeros((10, 2))

    def roll_out(x: Any, corrections: Any) -> None:
        for t in range(10):
            plan[t] = *x, np.clip(plan[t, 2] + corrections[t] + gains[t] @ (x - plan[t, :2]), -1, 1)
            x = np.ravel(step(plan[t]))
        plan[10, :2] = x

    weights = np.array([1, 1, 0.1])
    for start in [0.5, 1] * 40:
        roll_out(np.array([start, 0.5]), corrections := np.zeros(10))
        slope, curvature = 10 * plan[10, :2], 10 * np.eye(2)
        for t, f in reversed(list(enumerate(jacobians(plan[:10])))):
            g, h = weights * plan[t] + f.T @ slope, np.diag(weights) + f.T @ curvature @ f
            free = plan[t, 2] - g[2] / h[2, 2]
            corrections[t] = np.clip(free, -1, 1) - plan[t, 2]
            gains[t] = -h[2, :2] / h[2, 2] * (abs(free) < 1)
            closed = np.vstack([np.eye(2), gains[t]])
            slope, curvature = closed.T @ (g + h[:, 2] * corrections[t]), closed.T @ h @ closed
        roll_out(np.array([start, 0.5]), corrections)
    return float(np.sum(weights * plan[:10] ** 2) / 2 + 5 * np.sum(plan[10] ** 2))


def neural_mpc(_: str) -> Forms:
    """An iteration is two rollouts and the Jacobians. The peers are spared the rest of it."""
    points = np.tile([1, 0.5, 0.2], (10, 1))

    def casadi_jacobians(slopes: Any, zs: Any) -> Any:
        return np.hsplit(slopes(zs.T).full(), 10)

    z = casadi.MX.sym("z", 3)
    after = neural_step(z, casadi.vcat, casadi.DM, casadi.tanh)
    for flags in [["-O3"], ["-O3", "-ffast-math"]]:
        one = casadi.Function("steps", [z], [after], compiled(*flags))
        slopes = casadi.Function("slopes", [z], [casadi.jacobian(after, z)], compiled(*flags))
        steps, slopes = one.map(10), slopes.map(10)
        cost = cost_of_turns(one, partial(casadi_jacobians, slopes))

        def generated(steps: Any = steps, slopes: Any = slopes, cost: float = cost) -> float:
            steps(points.T), steps(points.T), slopes(points.T)
            return cost

        yield "CasADi", generated

    @scaly.function(scaly.arg("z", 3))
    def step(z: Any) -> Any:
        return neural_step(z, scaly.concat, scaly.const, lambda x: x.tanh())

    @scaly.function(scaly.arg("z", 3), scaly.arg("u", 10))
    def rollout(z: Any, u: Any) -> Any:
        for t in range(10):
            z = scaly.concat([step(z), u[t : t + 1]])
        return z

    jacobian = scaly.jacobian(step)

    @scaly.function(scaly.arg("zs", (10, 3)))
    def jacobians(zs: Any) -> Any:
        return scaly.vmap(jacobian, 10)(zs)

    cost = cost_of_turns(step, lambda zs: np.reshape(jacobians(zs), (10, 2, 3)))

    def iteration() -> float:
        rollout(points[0], np.zeros(10)), rollout(points[0], np.zeros(10)), jacobians(points)
        return cost

    yield "Scaly", iteration


def mppi(_: str) -> Forms:
    jnp = jax.numpy
    limits = jnp.array([1.0, 2.0])[:, None]

    def advance(now: Any, u: Any) -> Any:
        x, y, heading, cost = now
        near = jax.nn.relu(0.25 - (x - 1) ** 2 - (y - 0.4) ** 2)
        cost += (x - 2) ** 2 + (y - 1) ** 2 + 100 * near + 0.1 * (u[0] ** 2 + u[1] ** 2)
        ahead = 0.05 * u[0]
        return (
            x + ahead * jnp.cos(heading),
            y + ahead * jnp.sin(heading),
            heading + 0.05 * u[1],
            cost,
        ), None

    def improve(key: Any, plan: Any, unroll: int) -> Any:
        drawn = plan[..., None] + 0.5 * jax.random.normal(key, (56, 2, 1000))
        tried = jnp.clip(drawn, -limits, limits)
        (x, y, _, cost), _ = jax.lax.scan(advance, (jnp.zeros(1000),) * 4, tried, unroll=unroll)
        plan = drawn @ jax.nn.softmax(-(cost + 10 * ((x - 2) ** 2 + (y - 1) ** 2)) / 50)
        plan = jnp.clip(plan, -limits[:, 0], limits[:, 0])
        return jax.lax.scan(advance, (0.0,) * 4, plan)[0][0]

    jitted = jax.jit(improve, static_argnums=2)
    plan = jnp.zeros((56, 2))
    for generator in ["threefry2x32", "rbg"]:
        key = jax.random.key(0, impl=generator)
        for unroll in [1, 4]:
            yield "JAX", lambda key=key, unroll=unroll: float(jitted(key, plan, unroll))  # type: ignore[misc]


# Each with how closely the digests must agree. Crocoddyl stops a little short of the optimum, and
# the noise of `mppi` differs.
WORKLOADS = {
    "cart_pole": (nonlinear_programs, 1e-6),
    "car": (nonlinear_programs, 1e-6),
    "quadrotor": (nonlinear_programs, 1e-6),
    "unicycle": (unicycle, 2e-3),
    "mpc": (neural_mpc, 1e-6),
    "mppi": (mppi, 0.25),
}


def microseconds(run: Callable[[], float]) -> float:
    start, calls = time.perf_counter(), 0
    while time.perf_counter() < start + 0.1:
        run()
        calls += 1
    return 1e6 * (time.perf_counter() - start) / calls


def race(program: Path, name: str) -> dict[str, Any]:
    make_forms, tolerance = WORKLOADS[name]
    forms = list(make_forms(name))
    digests = [run() for _, run in forms]
    ours, theirs = [], []
    for _ in range(ROUNDS):
        us, digest = map(float, subprocess.check_output([program, name]).split())
        if not np.allclose(digests, digest, rtol=tolerance, atol=0):
            sys.exit(f"{name}: the results differ: {digest} and {digests}")
        ours.append(us)
        theirs.append([microseconds(run) for _, run in forms])
    us = statistics.median(ours)
    ratios: dict[str, float] = {}
    for (peer, _), own in zip(forms, np.median(theirs, axis=0), strict=True):
        ratios[peer] = min(ratios.get(peer, math.inf), own / us)
    return {"workload": "controllers", "name": name, "us": us, "peers": ratios}


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # CasADi compiles there.
        for name in sys.argv[2:] or WORKLOADS:
            print(json.dumps(race(program, name)), flush=True)


if __name__ == "__main__":
    main()
