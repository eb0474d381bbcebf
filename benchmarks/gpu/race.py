"""Races a GPU step against PyTorch, torch.compile in a CUDA graph, and JAX: race.py BENCH_GPU

Each contender counts its fastest form, and float and bfloat16 are kept apart. Float peers may use
TF32, which is more than fusegrad permits itself. A peer that is not installed is left out.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import peers

WORKLOADS = ["tiny", "control", "autoencoder", "wide", "rollout"]
BATCHES = [256, 2**16]
PRECISIONS = {"float": ["float"], "bfloat16": ["large", "all"]}
TARGET = 3
REPEATS, SECONDS_PER_REPEAT = 5, 0.05
PATHS_PER_CHUNK = 2**14  # Autograd saves 260 KB for each.

Steps = Callable[[int], object]  # makes that many, and waits for the last


def torch_step(workload: str, batch: int, precision: str, device: str, jit: Callable) -> Callable:
    import torch
    from torch.utils._pytree import tree_leaves, tree_map

    problem = peers.make_problem(workload, batch)
    params, data = tree_map(lambda array: torch.tensor(array, device=device), problem)
    leaves = [leaf.requires_grad_() for leaf in tree_leaves(params)]
    mlp = peers.make_torch_mlp(precision)
    optimizer = torch.optim.Adam(leaves, lr=peers.LR, fused=True, capturable=device == "cuda")
    period = jit(lambda state, discount: peers.planner_period(torch, mlp, params, state, discount))
    mse = jit(
        lambda: torch.nn.functional.mse_loss(mlp(peers.MLPS[workload][1], params, data[0]), data[1])
    )

    def rollout() -> None:
        optimizer.zero_grad()
        for first in range(0, batch, PATHS_PER_CHUNK):
            state = [column[first : first + PATHS_PER_CHUNK] for column in data[0]]
            for discount in data[1]:
                state = period(state, discount)
            (peers.planner_loss(state) * (len(state[0]) / batch)).backward()

    def training() -> None:
        optimizer.zero_grad()
        mse().backward()
        optimizer.step()

    return rollout if workload == "rollout" else training


def captured(step: Callable) -> Callable:
    """The whole step, with its update, which torch.compile's own graphs would leave out."""
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda keep=step: graph.replay()


def torch_forms(workload: str, batch: int, precision: str, device: str) -> Iterator[Any]:
    import torch

    def repeated(step: Callable) -> Steps:
        def run(steps: int) -> None:
            for _ in range(steps):
                step()
            getattr(torch, device).synchronize()

        return run

    torch.set_float32_matmul_precision("high")
    yield "pytorch", repeated(torch_step(workload, batch, precision, device, lambda f: f)), 1
    torch.compiler.reset()
    step = torch_step(workload, batch, precision, device, torch.compile(dynamic=False))
    yield "torch.compile", repeated(captured(step) if device == "cuda" else step), 1


def jax_forms(workload: str, batch: int, precision: str, device: str) -> Iterator[Any]:
    import jax

    if (jax.default_backend() == "cpu") != (device == "cpu"):
        return
    for _, call, steps in peers.jax_forms(workload, precision, batch):
        yield "jax", lambda calls, call=call: [call() for _ in range(calls)], steps


def median_us(run: Steps) -> float:
    run(2)  # compiles, loads the kernels and fills the allocator's cache
    count = max(1, round(SECONDS_PER_REPEAT / peers.seconds(lambda: run(1))))
    return (
        statistics.median(peers.seconds(lambda: run(count)) for _ in range(REPEATS)) / count * 1e6
    )


def our_times(program: str, workload: str) -> dict[tuple[int, str], float]:
    lines = subprocess.check_output([program, workload], text=True).splitlines()
    names, *rows = (line.split() for line in lines)
    return {
        (int(row[1]), kind): float(row[names.index(f"{kind}_us")])
        for row in rows
        for kind in PRECISIONS
    }


def race(workload: str, batch: int, kind: str, ours: float, device: str) -> str:
    times: dict[str, float] = {}
    for module, forms in [("torch", torch_forms), ("jax", jax_forms)]:
        for precision in PRECISIONS[kind] if importlib.util.find_spec(module) else []:
            for name, run, steps in forms(workload, batch, precision, device):
                times[name] = min(times.get(name, float("inf")), median_us(run) / steps)
    if not times:
        return "no peer is installed"
    ratio = min(times.values()) / ours
    each = ", ".join(f"{name} {us:.1f}" for name, us in times.items())
    return f"{each}; the best over ours {ratio:.2f}, {'met' if ratio >= TARGET else 'missed'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench_gpu")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--batches", nargs="+", type=int, choices=BATCHES, default=BATCHES)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="of the peers")
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # It shares the GPU with the others.
    for workload in options.workloads:
        ours = our_times(options.bench_gpu, workload)
        for batch in options.batches:
            for kind in PRECISIONS:
                verdict = race(workload, batch, kind, ours[batch, kind], options.device)
                print(f"{workload} {batch} {kind}, µs: fusegrad {ours[batch, kind]:.1f}, {verdict}")


if __name__ == "__main__":
    main()
