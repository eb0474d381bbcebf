"""The workload ppo-quadrotor in JAX. A rollout is one compiled call, and so are its updates."""

import statistics
import time
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

COPIES, STEPS, EPOCHS, BATCH = 2048, 32, 4, 2048
DT, DISCOUNT, LAMBDA, TIME_LIMIT = 0.02, 0.99, 0.95, 250


def reset(key: Any) -> Any:
    """The State of examples/hover.hpp, and then the count of steps."""
    u = random.uniform(key, (15,), minval=-1, maxval=1)
    q = jnp.r_[1.0, 0.3 * u[3:6]]
    return jnp.r_[u[:3], q / jnp.linalg.norm(q), u[6:12], jnp.zeros(4), 1 + 0.2 * u[12:], 0.0]


def rotation(q: Any) -> Any:
    w, x, y, z = q
    first = [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)]
    second = [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)]
    third = [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)]
    return jnp.stack(first + second + third)


def observe(s: Any) -> Any:
    return jnp.r_[s[:3], rotation(s[3:7]), s[7:17]]


def step(s: Any, action: Any, key: Any) -> Any:
    action, q, w, moments = jnp.clip(action, -1, 1), s[3:7], s[10:13], jnp.array([1, 1, 1.8])
    motors = s[13:17] + DT / (0.06 * s[19]) * (action - s[13:17])
    f = 9.81 / 4 * s[17] * (1 + motors)
    v = s[7:10] + DT * (rotation(q)[2::3] * f.sum() - jnp.array([0, 0, 9.81]) - 0.1 * s[7:10])
    p = s[:3] + DT * v
    roll, pitch = f[0] + f[1] - f[2] - f[3], f[1] + f[2] - f[0] - f[3]
    torque = jnp.stack([roll, pitch, 0.2 * (f[0] + f[2] - f[1] - f[3])])
    w += DT * (6 / s[18] * torque - jnp.cross(w, moments * w)) / moments
    q += DT / 2 * jnp.r_[-q[1:] @ w, q[0] * w + jnp.cross(q[1:], w)]
    after = jnp.r_[p, q / jnp.linalg.norm(q), v, w, motors, s[17:20], s[20] + 1]
    cost = jnp.sqrt(p @ p + 1e-4) + 0.05 * v @ v + 0.02 * w @ w + 0.05 * action @ action
    crashed, is_late = (abs(p).max() > 3) | (abs(w).max() > 30), after[20] >= TIME_LIMIT
    return jnp.where(crashed | is_late, reset(key), after), jnp.exp(-cost), crashed, is_late


def network(key: Any, outputs: int, last_gain: float) -> Any:
    shapes, gains = pairwise([22, 64, 64, outputs]), [2**0.5, 2**0.5, last_gain]
    return [
        (jax.nn.initializers.orthogonal(gain)(own, shape), jnp.zeros(shape[1]))
        for own, shape, gain in zip(random.split(key, 3), shapes, gains, strict=True)
    ]


def forward(layers: Any, x: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = jnp.tanh(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def log_prob(mean: Any, log_deviation: Any, action: Any) -> Any:
    return (-0.5 * ((action - mean) * jnp.exp(-log_deviation)) ** 2 - log_deviation).sum(-1)


@jax.jit
def roll_out(model: Any, states: Any, key: Any) -> Any:
    """It is spared the normalisers, and the values of true last observations."""

    def advance(now: Any, own: Any) -> Any:
        for_action, for_reset = random.split(own)
        x = jax.vmap(observe)(now)
        mean = forward(model["actor"], x)
        action = mean + jnp.exp(model["spread"]) * random.normal(for_action, mean.shape)
        after, *outcome = jax.vmap(step)(now, action, random.split(for_reset, COPIES))
        value = forward(model["critic"], x)[:, 0]
        return after, (x, action, log_prob(mean, model["spread"], action), value, *outcome)

    states, steps = lax.scan(advance, states, random.split(key, STEPS))
    x, action, old, value, reward, crashed, is_late = steps
    last = forward(model["critic"], jax.vmap(observe)(states)).T
    later = jnp.where(is_late, value, jnp.r_[value[1:], last])
    surprise = reward + DISCOUNT * later * ~crashed - value

    def add(total: Any, own: Any) -> Any:
        return (total := own[0] + DISCOUNT * LAMBDA * total * ~own[1]), total

    gain = lax.scan(add, jnp.zeros(COPIES), (surprise, crashed | is_late), reverse=True)[1]
    samples = x, action, old, (gain - gain.mean()) / gain.std(), gain + value
    return states, jax.tree.map(lambda a: a.reshape(COPIES * STEPS, *a.shape[2:]), samples)


def loss(model: Any, x: Any, action: Any, old: Any, advantage: Any, target: Any) -> Any:
    ratio = jnp.exp(log_prob(forward(model["actor"], x), model["spread"], action) - old)
    gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 0.8, 1.2) * advantage)
    return (0.5 * (forward(model["critic"], x)[:, 0] - target) ** 2 - gain).mean()


@jax.jit
def update(adam: Any, samples: Any, batches: Any) -> Any:
    def one(now: Any, batch: Any) -> Any:
        model, means, squares, t = now
        slopes = jax.grad(loss)(model, *jax.tree.map(lambda a: a[batch], samples))
        norm = jnp.sqrt(sum((g * g).sum() for g in jax.tree.leaves(slopes)))
        slopes = jax.tree.map(lambda g: g * jnp.minimum(1, 0.5 / (norm + 1e-6)), slopes)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, slopes)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, slopes)
        rate = 3e-3 * jnp.sqrt(1 - 0.999 ** (t + 1)) / (1 - 0.9 ** (t + 1))
        model = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-5), model, means, squares
        )
        return (model, means, squares, t + 1), None

    return lax.scan(one, adam, batches)[0]


def seconds_per_step() -> float:
    """The median over a dozen iterations, after those that compile."""
    keys, rng = iter(random.split(random.key(1), 20)), np.random.default_rng(1)
    actor, critic = network(next(keys), 4, 0.01), network(next(keys), 1, 1)
    model = {"actor": actor, "critic": critic, "spread": jnp.full(4, -0.5, jnp.float32)}
    zeros = jax.tree.map(jnp.zeros_like, model)
    adam = model, zeros, zeros, jnp.float32(0)
    states = jax.vmap(reset)(random.split(next(keys), COPIES))
    times = []
    for key in keys:
        start = time.perf_counter()
        states, samples = roll_out(adam[0], states, key)
        orders = [rng.permutation(COPIES * STEPS) for _ in range(EPOCHS)]  # faster than XLA's
        batches = np.concatenate(orders).astype(np.int32).reshape(-1, BATCH)
        adam = jax.block_until_ready(update(adam, samples, batches))
        times.append(time.perf_counter() - start)
    return statistics.median(times[-12:]) / (COPIES * STEPS)
