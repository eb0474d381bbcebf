"""JAX's forms of the workloads in double: one long record, and the Jacobians along a path."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import quadrotor

Array = Any
Layers = list[tuple[Array, Array]]  # (weight[in, out], bias[out])

DRIVE_STEPS, NEURAL_STEPS = 24841, 65062
rng = np.random.default_rng(0)


def random_layers(widths: list[int]) -> Layers:
    return [
        (rng.uniform(-1, 1, (m, n)) / m**0.5, rng.uniform(-1, 1, n) / m**0.5)
        for m, n in pairwise(widths)
    ]


def mlp(layers: Layers, x: Array) -> Array:
    for weight, bias in layers[:-1]:
        x = jnp.tanh(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def drive_loss(unroll: int, p: Array, forces: Array, measured: Array) -> Array:
    mass = 100 * jnp.exp(p[0])

    def step(state: Any, u: Array) -> Any:
        q, v = state
        s = jnp.tanh(v / 0.001)
        a = (u - 200 * (p[1] + p[4] * s) * v - 20 * p[2] * s - 3 * p[3]) / mass
        return (q + 0.001 * v + 0.5e-6 * a, v + 0.001 * a), q

    _, positions = jax.lax.scan(step, (measured[0], 0.01 * p[5]), forces, unroll=unroll)
    return ((1000 * (positions - measured)) ** 2).mean()


def neural_loss(unroll: int, model: Any, inputs: Array, measured: Array) -> Array:
    a, c, layers = model

    def step(x: Array, u: Array) -> Any:
        z = jnp.append(x, u)
        return z @ a + 0.1 * mlp(layers, z), z @ c

    _, outputs = jax.lax.scan(step, jnp.zeros(4), inputs, unroll=unroll)
    return ((outputs - measured) ** 2).mean()


def learned_step(point: Array, layers: Layers) -> Array:
    def rates_at(x: Array) -> Array:
        z = jnp.concatenate([x, point[12:]])
        return jnp.stack(quadrotor.rates(jnp, z)) + jnp.pad(mlp(layers, z), (6, 0))

    return quadrotor.step(point[:12], rates_at)


def forms(workload: str) -> Iterator[tuple[str, Callable[[], object], int]]:
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    functions: dict[str, Callable]
    arguments: Any
    if workload == "linearize":
        modes = {"jacfwd": jax.jacfwd, "jacrev": jax.jacrev}
        functions = {name: jax.vmap(mode(learned_step), (0, None)) for name, mode in modes.items()}
        points = rng.uniform(-0.5, 0.5, (quadrotor.PATH_LENGTH, 16))
        arguments = points, random_layers(quadrotor.RESIDUAL_WIDTHS)
    else:
        loss = drive_loss if workload == "record" else neural_loss
        functions = {f"unroll {n}": jax.value_and_grad(partial(loss, n)) for n in (1, 4)}
        if workload == "record":
            t = np.arange(DRIVE_STEPS)
            forces = 70 * np.sin(0.001 * t) + 25 * np.sin(0.0047 * t)
            arguments = np.array([-0.3, 0.7, 0.7, 0, 0, 0]), forces, rng.uniform(-1, 1, len(t))
        else:
            a, c = rng.uniform(-1, 1, (5, 4)) / 5**0.5, rng.uniform(-1, 1, 5) / 5**0.5
            model = a, c, random_layers([5, 16, 16, 4])
            arguments = model, *rng.uniform(-1, 1, (2, NEURAL_STEPS))
    arguments = jax.tree.map(jnp.asarray, arguments)

    def call(compiled: Callable) -> object:
        return jax.block_until_ready(compiled(*arguments))

    for name, function in functions.items():
        yield name, partial(call, jax.jit(function)), 1
