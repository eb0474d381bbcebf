"""Checks and times the CUDA back end. A unit that fails is reported, and the rest go on.

The stages run in this order, and by default all do:
  step        one training step against the processor's
  timings     the workloads in float and bfloat16, beside cuBLAS, PyTorch, JAX and Thrust
  tests       the groups of tests, each as soon as it is built; they need doctest
  sanitizers  the step and some groups under compute-sanitizer
"""

import argparse
import importlib.metadata
import os
import re
import signal
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import processes
from builds import BUILD, ROOT
from log import Log, write
from stages import OTHER_GROUPS, WORKLOADS, Stages

sys.path.append(str(ROOT / "benchmarks"))

import report

STAGES = ["step", "timings", "tests", "sanitizers"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/gpu-check", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"a stage, a group of tests or a workload:\n{' '.join(WORKLOADS)}",
    )
    add(
        "--out",
        type=Path,
        default=BUILD / "output/gpu",
        metavar="FOLDER",
        help="for the logs and the figures",
    )
    add("--batches", metavar="N,N", help="256,65536, or 16 on the shim")
    add("--no-peers", action="store_true", help="leave out PyTorch and JAX")
    add("--seconds", type=int, default=0, help="stop after this long, with the summary")
    add("--patience", type=float, metavar="FACTOR", help="multiplies each unit's time limit")
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "--build-only",
        action="store_true",
        help="compile, and check that each kernel exists; needs no GPU",
    )
    where("--shim", action="store_true", help="rehearse on the host; needs no GPU and no nvcc")
    options = parser.parse_intermixed_args()

    names = options.names
    groups = [path.stem.removesuffix("_test") for path in ROOT.glob("tests/*_test.cpp")]
    options.groups = [
        name for name in names if name in [*groups, *OTHER_GROUPS] and name not in WORKLOADS
    ]
    workloads = [workload for workload in WORKLOADS if workload in names]
    for name in set(names) - {*STAGES, *options.groups, *workloads}:
        parser.error(f'"{name}" is no stage, group or workload')
    implied = ["timings"] * bool(workloads) + ["tests"] * bool(options.groups)
    options.stages = [stage for stage in STAGES if stage in names] or implied or STAGES
    options.workloads = workloads or WORKLOADS
    options.batches = options.batches or ("16" if options.shim else "256,65536")
    if not re.fullmatch(r"[1-9]\d*(,[1-9]\d*)*", options.batches):
        parser.error(f'--batches needs a list such as 256,4096, but got "{options.batches}"')
    options.patience = options.patience or (30 if options.shim else 1)
    return options


def output_of(*command: str) -> str:
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def describe_machine(options: argparse.Namespace) -> str:
    if options.shim or options.build_only:
        return "No GPU was used."
    gpu = output_of(
        "nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"
    )
    if not gpu:
        sys.exit("gpu-check: no GPU: nvidia-smi finds none; --build-only and --shim need none")
    parts = [gpu.replace(", ", ", driver ")]
    for nvcc in (os.environ.get("CUDACXX", "nvcc"), "/usr/local/cuda/bin/nvcc"):
        if version := re.search(r"V([\d.]+)", output_of(nvcc, "--version")):
            parts.append(f"nvcc {version[1]}")
            break
    for name, package in [("PyTorch", "torch"), ("JAX", "jax")]:
        parts += [f"{name} {it.version}" for it in importlib.metadata.distributions(name=package)][
            :1
        ]
    return f"{', '.join(parts)}."


def run(stages: Stages, logs: list[Log]) -> None:
    queued = [getattr(stages, log.stage)(log) for log in logs]
    for log, finish in zip(logs, queued, strict=True):
        try:
            finish()
        except Exception as error:
            log.say("the stage", traceback.format_exc())
            log.note("FAILED", "the stage", repr(error))
        log.finished.set()


def main() -> None:
    options = parse_options()
    machine = describe_machine(options)
    options.out.mkdir(parents=True, exist_ok=True)
    logs, stages = [Log(options.out, stage) for stage in options.stages], Stages(options)
    if "timings" in options.stages:
        (options.out / "timings.jsonl").write_text("")
        stages.record({"workload": "gpu", "text": machine})

    threading.Thread(target=processes.enforce_limits, daemon=True).start()
    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    signal.alarm(options.seconds)
    try:
        run(stages, logs)
    except KeyboardInterrupt:
        pass
    finally:
        processes.stop_all()
        if sys.exception():
            traceback.print_exc()
        figures = report.gpu(stages.records) if len(stages.records) > 1 else machine
        (summary := options.out / "summary.log").write_text("")
        write(summary, "\n".join(["\n==== summary", figures, "", *(log.summary() for log in logs)]))
        passed = all(log.finished.is_set() and not log.failures() for log in logs)
        os._exit(0 if passed else 1)  # It would otherwise wait for the queue.


if __name__ == "__main__":
    main()
