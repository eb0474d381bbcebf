"""Runs one workload in PyTorch, torch.compile and JAX, on one core, for python_peers.hpp (Linux).

It prints the number of forms and the core, and each form's contender and steps per call. Then it
reads lines of a form's number and a count of calls, and prints that count when they are done.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib.metadata
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

Array = Any  # numpy, torch or jax
Ops = Any  # the module torch or jax.numpy
Layers = list[tuple[Array, Array]]  # (weight[in, out], bias[out])
Form = tuple[str, Callable[[], object], int]  # name, call, steps per call
JaxStep = tuple[str, Callable, Any, Any]  # name, `state = step(state, fixed)`, state, fixed

MLPS = {  # widths, activation after each layer, batch
    "tiny": ([4, 32, 16, 4], ["tanh", "tanh", "none"], 4096),
    "control": ([4, 64, 64, 1], ["relu", "relu", "none"], 256),
    "autoencoder": (
        [54, 40, 40, 40, 20, 40, 40, 40, 54],
        ["selu", "selu", "selu", "tanh"] * 2,
        256,
    ),
    "wide": ([32, 256, 256, 8], ["relu", "relu", "none"], 256),
    "online": ([8, 64, 64, 4], ["relu", "relu", "none"], 1),
    "latency": ([13, 64, 64, 4], ["tanh"] * 3, 1),
}
CHAINS = {"chain-cache": 4096, "chain-memory": 2**24}
SEQUENCES = ["record", "record-neural", "linearize"]
WORKLOADS = [*MLPS, "rollout", *CHAINS, *SEQUENCES]

LR, BETA1, BETA2, EPS = 1e-3, 0.9, 0.999, 1e-8
PLANNER_WIDTHS, PLANNER_ACTIVATIONS = [3, 32, 32, 32, 32, 1], ["tanh"] * 4 + ["none"]
PLANNER_BATCH, PERIODS = 2048, 150
ALPHA, THETA, PHI, BETA, DEATH_UTILITY, NU = 1.0, 1.0, 0.8, 0.9992, -5.0, 1e-3
PI1, PI2, PI3, PIR, PID = 0.1, 0.1, 0.39, 0.387, 0.002


def make_problem(workload: str, batch: int | None = None) -> tuple[Any, Any]:
    """Return (what is differentiated, data) as nested lists of float32 numpy arrays."""
    import numpy as np

    rng = np.random.default_rng(0)

    def uniform(*shape: int, low: float = -1, high: float = 1) -> Array:
        return rng.uniform(low, high, shape).astype(np.float32)

    def layers(widths: list[int]) -> Layers:
        return [(uniform(m, n) / m**0.5, uniform(n) / m**0.5) for m, n in pairwise(widths)]

    if workload in CHAINS:
        return [uniform(CHAINS[workload]) for _ in "abc"], []
    if workload == "rollout":
        nets = [layers(PLANNER_WIDTHS) for _ in "sir"]
        for net in nets:
            net[-1][1][:] = 1
        paths = batch or PLANNER_BATCH
        i, r = uniform(paths, low=0, high=0.1), uniform(paths, low=0, high=0.3)
        totals = [np.zeros_like(i) for _ in range(4)]  # U, es, ei, er
        return nets, [[1 - i - r, i, r, *totals], (BETA ** np.arange(PERIODS)).astype(np.float32)]
    widths, _, own_batch = MLPS[workload]
    batch = batch or own_batch
    x = uniform(batch, widths[0])
    return layers(widths), [x, x if workload == "autoencoder" else uniform(batch, widths[-1])]


def chain(xp: Ops, a: Array, b: Array, c: Array) -> Array:
    return (xp.tanh(a * b + c) * xp.exp(-a * a) + xp.log(1 + b * b)).sum()


def planner_period(
    xp: Ops, mlp: Callable, nets: list[Layers], state: list[Array], discount: Array
) -> list[Array]:
    s, i, r, welfare, *penalties = state
    x = xp.stack([s, i, r], 1)
    raw = [mlp(PLANNER_ACTIVATIONS, net, x)[:, 0] for net in nets]
    cs, ci, cr = (xp.clip(z, min=NU) for z in raw)
    penalties = [e + xp.clip(NU - z, min=1e-6) for e, z in zip(penalties, raw, strict=True)]
    ns, ni, nr = cs / ALPHA, ci / (ALPHA * PHI), cr / ALPHA
    us, ui, ur = (xp.log(c) - THETA / 2 * n * n for c, n in [(cs, ns), (ci, ni), (cr, nr)])
    welfare = welfare + discount * (s * us + i * ui + r * ur + (1 - s - i - r) * DEATH_UTILITY)
    infected = (PI1 * cs * ci + PI2 * ns * ni + PI3) * s * i
    return [s - infected, (1 - PIR - PID) * i + infected, r + PIR * i, welfare, *penalties]


def planner_loss(state: list[Array]) -> Array:
    welfare, es, ei, er = state[3:]
    return (es * es + ei * ei + er * er - welfare).mean()


def adam(xp: Ops, p: Array, g: Array, m: Array, v: Array, t: Array) -> tuple[Array, Array, Array]:
    m, v = BETA1 * m + (1 - BETA1) * g, BETA2 * v + (1 - BETA2) * g * g
    return p - LR / (1 - BETA1**t) * m / (xp.sqrt(v / (1 - BETA2**t)) + EPS), m, v


def is_rounded(weight: Array, precision: str) -> bool:
    """Under "large", as in fusegrad. Under "all", a peer casts less often, and may be faster."""
    shorter, longer = sorted(weight.shape)
    is_large = shorter >= 64 or (shorter >= 32 and longer < 4 * shorter)
    return precision == "all" or (precision == "large" and is_large)


def make_torch_mlp(precision: str = "float") -> Callable[[list[str], Layers, Array], Array]:
    import torch

    functions = {"tanh": torch.tanh, "relu": torch.relu, "selu": torch.selu, "none": lambda x: x}

    def mlp(activations: list[str], layers: Layers, x: Array) -> Array:
        for name, (weight, bias) in zip(activations, layers, strict=True):
            if precision != "float":
                kind = torch.bfloat16 if is_rounded(weight, precision) else torch.float32
                bias, x, weight = bias.to(kind), x.to(kind), weight.to(kind)
            x = functions[name](torch.addmm(bias, x, weight))
        return x if precision == "float" else x.float()

    return mlp


def torch_forms(
    workload: str, compiled: bool, one_graph: bool = False, precision: str = "float"
) -> Iterator[Form]:
    import torch
    import torch._inductor.config
    import torch.nn.functional as F
    from torch.utils._pytree import tree_leaves, tree_map

    torch.set_flush_denormal(True)  # as XLA does
    mlp = make_torch_mlp(precision)
    options = {"cpp_wrapper": True, "cpp.use_decompose_tanh": True}
    jit = partial(
        torch.compile, fullgraph=True, dynamic=False, options=options, disable=not compiled
    )
    params, data = tree_map(torch.tensor, make_problem(workload))
    leaves = tree_leaves(params)

    if workload == "latency" and not one_graph:
        x = data[0]
        feedback = jit(lambda: x[:, :4].copy_(mlp(MLPS[workload][1], params, x)))
        yield "forward", feedback, 1
        return

    def mlp_loss(layers: Layers) -> Array:
        return F.mse_loss(mlp(MLPS[workload][1], layers, data[0]), data[1])

    if one_graph and workload in CHAINS:
        value_and_grad = jit(torch.func.grad_and_value(partial(chain, torch), (0, 1, 2)))
        yield "one graph", partial(value_and_grad, *params), 1
    if one_graph and workload in MLPS and workload != "latency":
        moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in leaves]
        t = torch.zeros(())

        def whole_step() -> Array:
            grads, loss = torch.func.grad_and_value(mlp_loss)(params)
            t.add_(1)
            for p, g, (m, v) in zip(leaves, tree_leaves(grads), moments, strict=True):
                for old, new in zip((p, m, v), adam(torch, p, g, m, v, t), strict=True):
                    old.copy_(new)
            return loss

        yield "one graph", jit(whole_step), 1
    if one_graph:
        return

    for leaf in leaves:
        leaf.requires_grad_()
    if workload in CHAINS:
        value = jit(lambda: chain(torch, *params))
        yield "autograd", lambda: torch.autograd.grad(value(), leaves), 1
    elif workload == "rollout":
        period = jit(lambda state, discount: planner_period(torch, mlp, params, state, discount))

        def rollout() -> object:  # one period is compiled, not all 150 unrolled
            state, discounts = data
            for discount in discounts:
                state = period(state, discount)
            return torch.autograd.grad(planner_loss(state), leaves)

        yield "autograd", rollout, 1
    else:
        optimizer = torch.optim.Adam(leaves, lr=LR, fused=True)
        loss = jit(mlp_loss)

        def step() -> None:
            optimizer.zero_grad()
            loss(params).backward()
            optimizer.step()

        yield "autograd + fused Adam", step, 1


def jax_steps(workload: str, precision: str, batch: int | None = None) -> list[JaxStep]:
    import jax
    import jax.numpy as jnp

    functions = {"tanh": jnp.tanh, "relu": jax.nn.relu, "selu": jax.nn.selu, "none": lambda x: x}
    params, data = jax.tree.map(jnp.asarray, make_problem(workload, batch))
    zeros = jax.tree.map(jnp.zeros_like, params)

    def mlp(activations: list[str], layers: Layers, x: Array) -> Array:
        for name, (weight, bias) in zip(activations, layers, strict=True):
            if is_rounded(weight, precision):
                x, weight = x.astype(jnp.bfloat16), weight.astype(jnp.bfloat16)
            x = functions[name](jnp.matmul(x, weight, preferred_element_type=jnp.float32) + bias)
        return x

    def rollout_step(period: Callable, _: Any, fixed: Any) -> Any:
        def loss(nets: list[Layers], data: Any) -> Array:
            return planner_loss(
                jax.lax.scan(lambda state, discount: (period(nets, state, discount), None), *data)[
                    0
                ]
            )

        return jax.value_and_grad(loss)(*fixed)

    if workload == "rollout":
        period: Any = partial(planner_period, jnp, mlp)
        bodies = {"scan": period, "scan + checkpoint": jax.checkpoint(period, prevent_cse=False)}
        return [
            (name, partial(rollout_step, body), (jnp.zeros(()), zeros), (params, data))
            for name, body in bodies.items()
        ]

    def chain_step(state: Any, inputs: list[Array]) -> Any:
        nudged = [x + 1e-30 * state[0] for x in inputs]  # or XLA could hoist the work from the loop
        return jax.value_and_grad(lambda inputs: chain(jnp, *inputs))(nudged)

    def latency_step(x: Array, layers: Layers) -> Array:
        return x.at[:, :4].set(mlp(MLPS[workload][1], layers, x))

    def mlp_loss(layers: Layers, x: Array, target: Array) -> Array:
        return ((mlp(MLPS[workload][1], layers, x) - target) ** 2).mean()

    def train_step(state: Any, data: list[Array]) -> Any:
        _, layers, m, v, t = state
        loss, grads = jax.value_and_grad(mlp_loss)(layers, *data)
        updated = jax.tree.map(partial(adam, jnp, t=t), layers, grads, m, v)
        return loss, *jax.tree.transpose(jax.tree.structure(layers), None, updated), t + 1

    if workload in CHAINS:
        return [("jit", chain_step, (jnp.zeros(()), zeros), params)]
    if workload == "latency":
        return [("jit", latency_step, data[0], params)]
    return [("jit", train_step, (jnp.zeros(()), params, zeros, zeros, jnp.ones(())), data)]


def jax_loop(step: Callable, steps: int) -> Any:
    """Repeat a step in one dispatch, reusing the state's buffers."""
    import jax

    @partial(jax.jit, donate_argnums=0, keep_unused=True)
    def run(state: Any, fixed: Any) -> Any:
        if steps == 1:
            return step(state, fixed)
        return jax.lax.fori_loop(0, steps, lambda _, state: step(state, fixed), state)

    return run


def jax_forms(workload: str, precision: str = "float") -> Iterator[Form]:
    import jax

    def iterated(name: str, step: Callable, state: Any, fixed: Any, *, steps: int) -> Form:
        run = jax_loop(step, steps)

        def call() -> None:
            nonlocal state
            state = run(state, fixed)
            jax.tree.leaves(state)[0].block_until_ready()

        state = jax.tree.map(jax.numpy.copy, state)
        return name, call, steps

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    for name, step, state, fixed in jax_steps(workload, precision):
        yield iterated(name, step, state, fixed, steps=1)
        if workload not in ("rollout", "chain-memory"):
            steps = 10_000 if workload == "latency" else 100
            yield iterated("jit of fori_loop", step, state, fixed, steps=steps)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def all_forms(workload: str) -> list[tuple[str, Form]]:
    # The older JAX is there for its scans, which are faster over one sequence.
    is_older = importlib.metadata.version("jax").startswith("0.4.")
    if workload in SEQUENCES:
        import sequence_peers

        return [("jax-0.4" if is_older else "jax", form) for form in sequence_peers.forms(workload)]
    precisions = ["large", "all"] if workload.endswith("-bfloat16") else ["float"]
    workload = workload.removesuffix("-bfloat16")
    if is_older or workload not in WORKLOADS:
        return []
    by_contender = []
    for it in precisions:
        by_contender += [
            ("jax", jax_forms(workload, it)),
            ("torch.compile", torch_forms(workload, compiled=True, one_graph=True, precision=it)),
            ("torch.compile", torch_forms(workload, compiled=True, precision=it)),
            ("pytorch", torch_forms(workload, compiled=False, precision=it)),
        ]
    return [(contender, form) for contender, forms in by_contender for form in forms]


def use_one_core() -> int:
    """Must precede the peers' imports. XLA ignores the variables, so the process is pinned too."""
    core = min(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [core])
    for name in ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"]:
        os.environ[name] = "1"
    return core


def keep_freed_memory() -> None:
    """Stop glibc returning large tensors to the kernel, or page faults would dominate the times."""
    m_trim_threshold, m_mmap_max, m_arena_max = -1, -4, -8
    for option, value in [(m_trim_threshold, -1), (m_mmap_max, 0), (m_arena_max, 1)]:
        ctypes.CDLL(None).mallopt(option, value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help=" ".join(WORKLOADS))
    workload = parser.parse_args().workload
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What the peers print must not pass for an answer.
    core = use_one_core()
    keep_freed_memory()
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")
    forms = all_forms(workload)
    print(len(forms), core, file=answers)
    for contender, (name, call, steps) in forms:
        warm_up = sum(seconds(call) for _ in range(2))
        print(f"{workload} {contender} [{name}]: warm-up {warm_up:.1f} s", file=sys.stderr)
        print(contender, steps, file=answers)
    for request in sys.stdin:
        number, calls = map(int, request.split())
        _, (_, call, _) = forms[number]
        for _ in range(calls):
            call()
        print(calls, file=answers)


if __name__ == "__main__":
    main()
