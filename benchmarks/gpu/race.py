"""Times the forms of one peer on one workload, and prints a line of JSON for each.

Float peers may use TF32, which is more than fusegrad permits itself. A form that fails is reported,
and the others go on. scripts/gpu-check runs many of these side by side.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import peers

WORKLOADS = ["tiny", "control", "autoencoder", "wide", "rollout"]
REPEATS, SECONDS_PER_REPEAT = 5, 0.015
PATHS_PER_CHUNK = 2**15  # Autograd saves 260 KB for each.
STEPS_PER_GRAPH = 20
# XLA leaves loops and short programs out of its CUDA graphs, unless it is told otherwise.
XLA_GRAPHS = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONDITIONAL,WHILE,"
    "DYNAMIC_SLICE_FUSION",
    "xla_gpu_command_buffer_unroll_loops": True,
    "xla_gpu_graph_min_graph_size": 1,
}

Calls = Callable[[int], object]  # makes that many, and waits for the last
Form = tuple[str, Callable[[], tuple[Calls, int]]]  # compiling gives calls, and the steps in each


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
    if workload == "rollout":
        # Each period then has inputs of one kind, and is compiled once.
        discounts = [discount.clone() for discount in data[1]]
        chunks = [
            [column.clone().requires_grad_() for column in columns]
            for columns in zip(*(column.split(PATHS_PER_CHUNK) for column in data[0]), strict=True)
        ]

    def rollout() -> None:
        optimizer.zero_grad()
        for state in chunks:
            for discount in discounts:
                state = period(state, discount)
            (peers.planner_loss(state) * (len(state[0]) / batch)).backward(inputs=leaves)

    def training() -> None:
        optimizer.zero_grad()
        mse().backward()
        optimizer.step()

    return rollout if workload == "rollout" else training


def captured(step: Callable) -> Callable:
    """The whole step, with its update, which torch.compile's own graphs would leave out."""
    import torch

    # Autograd remembers the stream of the warm-up, so the capture has the same.
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return lambda keep=step: graph.replay()


def torch_forms(workload: str, batch: int, precision: str, device: str) -> list[Form]:
    import torch

    def form(jit: Callable, in_graph: bool) -> tuple[Calls, int]:
        torch.cuda.empty_cache()
        step = torch_step(workload, batch, precision, device, jit)
        if in_graph and device == "cuda":
            step = captured(step)
        else:
            step()

        def run(calls: int) -> None:
            for _ in range(calls):
                step()
            getattr(torch, device).synchronize()

        return run, 1

    torch.set_float32_matmul_precision("high")
    # A rehearsal only traces, as PyTorch may lack the headers that code for the processor needs.
    jit = torch.compile(dynamic=False, backend="inductor" if device == "cuda" else "aot_eager")
    return [
        ("pytorch", partial(form, lambda f: f, in_graph=False)),
        ("pytorch-graph", partial(form, lambda f: f, in_graph=True)),
        ("torch.compile", partial(form, jit, in_graph=True)),
    ]


def jax_forms(
    workload: str, batch: int, precision: str, device: str, checkpoint: bool
) -> list[Form]:
    import jax

    jax.config.update("jax_platforms", device)
    _, step, start, fixed = peers.jax_steps(workload, precision, batch)[1 if checkpoint else 0]

    def form(steps: int, options: dict[str, Any]) -> tuple[Calls, int]:
        state = jax.tree.map(jax.numpy.copy, start)
        compiled = peers.jax_loop(step, steps).lower(state, fixed).compile(options)

        def run(calls: int) -> None:
            nonlocal state
            for _ in range(calls):
                state = compiled(state, fixed)
            jax.block_until_ready(state)

        return run, steps

    # A rollout does not depend on the one before, so a loop would compute it once.
    steps = 1 if workload == "rollout" else STEPS_PER_GRAPH
    return [("jax", partial(form, 1, {})), ("jax-graph", partial(form, steps, XLA_GRAPHS))]


def median_us(run: Calls) -> float:
    run(1)  # loads the kernels and fills the allocator's cache
    once = peers.seconds(lambda: run(1))
    if once > REPEATS * SECONDS_PER_REPEAT:
        return once * 1e6
    count = max(1, round(SECONDS_PER_REPEAT / once))
    repeats = [peers.seconds(lambda: run(count)) for _ in range(REPEATS)]
    return statistics.median(repeats) / count * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["torch", "jax", "jax-checkpoint"])
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("batch", type=int)
    parser.add_argument("precision", choices=["float", "large", "all"], help="layers in bfloat16")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--wait", action="store_true", help="for a line, before each timing")
    options = parser.parse_args()
    # It shares the GPU and the cores with the others.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    failures = []

    def attempt(name: str, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:
            failures.append(name)
            print(f"error in {name}: {error!r}", traceback.format_exc(limit=-4), sep="\n")

    def time_in_one_turn(forms: list[Form]) -> None:
        compiled = {name: form for name, build in forms if (form := attempt(name, build))}
        if options.wait:
            input("ready\n")
        for name, (run, steps) in compiled.items():
            if us := attempt(name, partial(median_us, run)):
                row = {"workload": options.workload, "batch": options.batch, "contender": name}
                precision = "float" if options.precision == "float" else "bfloat16"
                print(json.dumps(row | {"precision": precision, "us": us / steps}))

    case = options.workload, options.batch, options.precision, options.device
    if options.peer == "torch":
        for form in torch_forms(*case):
            time_in_one_turn([form])
            if options.wait:
                print("done")
    else:  # JAX keeps the memory of a rollout's tape, so the process ends within its turn.
        time_in_one_turn(jax_forms(*case, checkpoint=options.peer == "jax-checkpoint"))
    sys.stdout.flush()
    os._exit(1 if failures else 0)  # Unloading would keep the others waiting.


if __name__ == "__main__":
    main()
