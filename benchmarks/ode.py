"""Times the gradient through 1,024 neural ODEs beside Diffrax, on one core: ode.py PROGRAM."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import pairwise, product
from typing import Any

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX counts its threads

import diffrax  # noqa: E402
import jax  # noqa: E402
import numpy as np  # noqa: E402

ROUNDS = 7
TOLERANCES = [1e-3, 1e-5]
Form = Callable[[], tuple[float, float]]


def pattern(rows: int, columns: int, scale: float) -> Any:
    i = np.arange(rows * columns, dtype=np.float64).reshape(rows, columns)
    return jax.numpy.asarray(scale * np.sin(1 + 0.7 * i * i), dtype=np.float32)


LAYERS = [
    (pattern(outputs, inputs, 2 / math.sqrt(inputs)), pattern(1, outputs, 0)[0])
    for inputs, outputs in pairwise([4, 32, 32, 4])
]
STARTS = pattern(1024, 4, 1)


def field(_: Any, x: Any, layers: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = jax.numpy.tanh(weight @ x + bias)
    return layers[-1][0] @ x + layers[-1][1]


def form(rtol: float, solver: Any, most_steps: int) -> Form:
    """With a checkpoint for each step, nothing is computed more than twice."""

    def loss(layers: Any, start: Any) -> Any:
        end = diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            solver,
            *(0.0, 2.0, None, start, layers),
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol / 100),
            adjoint=diffrax.RecursiveCheckpointAdjoint(checkpoints=most_steps),
            max_steps=most_steps,
        )
        return (end.ys**2).sum()

    batch = jax.vmap(loss, (None, 0))
    both = jax.jit(jax.value_and_grad(lambda layers, starts: batch(layers, starts).mean()))

    def run() -> tuple[float, float]:
        value, gradient = both(LAYERS, STARTS)
        return float(value), math.hypot(*map(np.linalg.norm, jax.tree.leaves(gradient)))

    return run


def microseconds(run: Form) -> float:
    start = time.perf_counter()
    run()
    return 1e6 * (time.perf_counter() - start)


def main() -> None:
    for line, rtol in enumerate(TOLERANCES):
        forms = [form(rtol, *how) for how in product([diffrax.Dopri5(), diffrax.Tsit5()], [32, 64])]
        results = [run() for run in forms]
        ours, theirs = [], []
        for _ in range(ROUNDS):
            us, *own = map(float, subprocess.check_output(sys.argv[1]).splitlines()[line].split())
            ours.append(us)
            theirs.append([microseconds(run) for run in forms])
            if not np.allclose(results, own, rtol=30 * rtol):
                sys.exit(f"the results differ: {own} and {results}")
        best, us = float(np.median(theirs, axis=0).min()), statistics.median(ours)
        print(json.dumps({"workload": "ode", "rtol": rtol, "ms": us / 1e3, "diffrax": best / us}))


if __name__ == "__main__":
    main()
