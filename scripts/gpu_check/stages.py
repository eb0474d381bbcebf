"""The stages. Each queues its builds at once, and returns what it does when its turn has come."""

import contextlib
import importlib.util
import json
import re
import shutil
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import cache
from pathlib import Path
from typing import Any

from builds import BUILD, ROOT, Folder, cores
from log import Log, write
from processes import Command, Process

Finish = Callable[[], None]

NETWORKS = ["rollout", "autoencoder", "wide", "control", "tiny"]  # the slowest to compile first
CHAINS = ["chain-cache", "chain-memory"]
WORKLOADS = NETWORKS + CHAINS
# These take nvcc longest. The other groups follow by the size of their source.
SLOW_GROUPS = [
    "solvers",
    "odeint",
    "odeint_scipy",
    "physics",
    "matrices",
    "units",
    "cuda",
    "random_graphs",
    "nested",
]
# Tests that are no NAME_test.cpp: the pattern of their programs.
OTHER_GROUPS = {
    "example": r"(?!docs_).*_gpu",
    "docs": "docs_gpu",
    "mpi": "mpi_on_gpus",
    "gpu_code": "",
}
SANITIZED_GROUPS = ["cuda", "bfloat16", "layers", "random_graphs"]
# Whatever compute-sanitizer says but its heading and a clean summary, and the shim's sanitizers.
SANITIZER_ERROR = re.compile(
    r"========= +(?!COMPUTE-SANITIZER|(ERROR|RACECHECK) SUMMARY: 0 )\S"
    r"|\w+Sanitizer: |runtime error: "
)
SECONDS = {"step": 60, "turn": 30, "peer": 100, "test": 120, "sanitizer": 30}


class Stages:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.records: list[dict[str, Any]] = []
        self._may_time = threading.Event()
        self._test_folder: Future[Folder] | None = None
        self._benchmarks: Folder | None = None

    def record(self, record: dict[str, Any]) -> None:
        self.records.append(record)
        write(self.options.out / "timings.jsonl", json.dumps(record), shown=False)

    def step(self, log: Log) -> Finish:
        folder = self._benchmark_folder(log)
        built = folder.build("gpu_step", log)

        def finish() -> None:
            program = program_in(folder, "gpu_step")
            if built.result() and self._should_run(log, "one step", program):
                self._run(log, "one step", [program], "step")

        return finish

    def timings(self, log: Log) -> Finish:
        options, folder = self.options, self._benchmark_folder(log)
        runs: dict[str, list[tuple[str, list[str]]]] = {}  # of each target, with their arguments
        for workload in options.workloads:
            target, arguments = f"bench_gpu_{workload}", ["--batches", options.batches]
            if workload in CHAINS:
                target, arguments = "bench_gpu_chain", [workload]
            runs.setdefault(target, []).append((workload, arguments))
        builds = {
            folder.build(target, log, "" if "chain" in target else "gpu_baseline"): target
            for target in runs
        }
        peers = [cores.submit(self._time, log, *race) for race in self._peers(log)]

        def finish() -> None:
            self._may_time.set()
            for built in as_completed(builds):
                program = program_in(folder, builds[built])
                for workload, arguments in runs[builds[built]]:
                    if built.result() and self._should_run(log, workload, program):
                        self._time(log, workload, [program, "--wait", *arguments])
            for peer in peers:
                peer.result()

        return finish

    def tests(self, log: Log) -> Finish:
        configured = self._configured_tests(log)

        def queue() -> dict[str, list[Future[bool]]]:
            folder = configured.result()
            groups = groups_in(folder, self.options.shim)
            for absent in set(self.options.groups) - set(groups) if folder.targets else []:
                log.note("skipped", absent, "(this build has no such group)")
            return {
                group: [folder.build(target, log, "test_main") for target in targets]
                for group, targets in groups.items()
                if group in (self.options.groups or groups)
            }

        queued = cores.submit(queue)
        at_once = threading.Semaphore(1 if self.options.shim else 4)

        def test(group: str, builds: list[Future[bool]]) -> None:
            if all(built.result() for built in builds):
                ctest: Command = [
                    "ctest",
                    "--test-dir",
                    configured.result().path,
                    "--no-tests=error",
                ]
                chosen = ["--output-on-failure", "--tests-regex", rf"^{group}($|\.)"]
                with at_once:
                    self._run(log, group, [*ctest, *chosen], "test")

        def finish() -> None:
            groups = queued.result()
            side_by_side(len(groups) + 1, lambda group: test(*group), groups.items())

        return finish

    def sanitizers(self, log: Log) -> Finish:
        if self.options.build_only:
            return lambda: None
        if not self.options.shim and not compute_sanitizer():
            return lambda: log.note("skipped", "compute-sanitizer", "(it is not installed)")
        queued = self._on_shim(log) if self.options.shim else self._under_compute_sanitizer(log)

        def sanitize(unit: str, built: Future[bool], command: Command) -> None:
            if not built.result():
                return log.note("skipped", unit, "(it was not built)")
            process = Process(command, self._limit("sanitizer"), terminal=True)
            output = follow(process, log, unit)
            errors = [line for line in output if SANITIZER_ERROR.search(line)]
            if errors or (process.status != 0 and not process.stopped):
                log.fail(unit, process.ending, errors or output)
            elif process.stopped:
                log.note("partial", unit, f"({process.ending})")
            else:
                log.note("passed", unit)

        def finish() -> None:
            side_by_side(1 if self.options.shim else 8, lambda run: sanitize(*run), queued.result())

        return finish

    def _under_compute_sanitizer(self, log: Log) -> Future[list[tuple[str, Future[bool], Command]]]:
        benchmarks, configured = self._benchmark_folder(log), self._configured_tests(log)
        step = benchmarks.build("gpu_step", log)

        def queue() -> list[tuple[str, Future[bool], Command]]:
            folder = configured.result()
            programs: list[tuple[str, Future[bool], Command]]
            programs = [("one step", step, [program_in(benchmarks, "gpu_step")])]
            for group in self.options.groups or SANITIZED_GROUPS:
                if (target := f"{group}_test") in folder.targets:
                    command: Command = [folder.path / "tests" / target, "--minimal", "--no-colors"]
                    programs.append((group, folder.build(target, log, "test_main"), command))
            sanitizer = [compute_sanitizer(), "--error-exitcode", "1", "--report-api-errors", "no"]
            return [
                (f"{tool} of {name}", built, [*sanitizer, "--tool", tool, *command])
                for name, built, command in programs
                for tool in ("memcheck", "racecheck", "synccheck")
            ]

        return cores.submit(queue)

    def _on_shim(self, log: Log) -> Future[list[tuple[str, Future[bool], Command]]]:
        def queue(tool: str) -> tuple[str, Future[bool], Command]:
            flags = f"-DFUSEGRAD_FLAGS=-O0 -g1 -fsanitize={tool}"
            folder = Folder(f"gpu-shim-{tool}", log, "benchmarks/gpu", flags, shim=True)
            return (
                f"{tool} of one step",
                folder.build("gpu_step", log),
                [program_in(folder, "gpu_step")],
            )

        return cores.submit(lambda: [queue("address"), queue("thread")])

    def _benchmark_folder(self, log: Log) -> Folder:
        self._benchmarks = self._benchmarks or self._folder("gpu", log, "benchmarks/gpu")
        return self._benchmarks

    def _configured_tests(self, log: Log) -> Future[Folder]:
        """It has its own folder, as only the tests need doctest."""

        def configure() -> Folder:
            parts = "tests" if self.options.shim else "tests;examples"
            folder = self._folder("gpu-tests", log, parts, "-DFUSEGRAD_FIT_WIDTHS=3_1")
            if self.options.build_only and folder.targets:
                keep_doctest(folder)
            return folder

        self._test_folder = self._test_folder or cores.submit(configure)
        return self._test_folder

    def _folder(self, name: str, log: Log, parts: str, *options: str) -> Folder:
        if self.options.shim:
            return Folder(f"{name}-shim", log, parts, "-DFUSEGRAD_FLAGS=-O0", *options, shim=True)
        return Folder(name, log, parts, *options, shim=False)

    def _limit(self, kind: str) -> float:
        return SECONDS[kind] * self.options.patience

    def _should_run(self, log: Log, unit: str, program: Path) -> bool:
        """Where it is only built, its kernels are looked for."""
        if self.options.build_only:
            self._run(log, unit, [ROOT / "tests/compile/kernels_exist.sh", program], "test")
        return not self.options.build_only

    def _run(self, log: Log, unit: str, command: Command, kind: str) -> None:
        process = Process(command, self._limit(kind))
        output = follow(process, log, unit)
        if process.status != 0:
            log.fail(unit, process.ending, output)
        elif not self.options.build_only and any("***Skipped" in line for line in output):
            log.note("skipped", unit, "(it found no GPU, or too few)")
        else:
            log.note("passed", unit)

    def _peers(self, log: Log) -> list[tuple[str, Command]]:
        options = self.options
        workloads = [workload for workload in options.workloads if workload in NETWORKS]
        if options.build_only or options.no_peers or not workloads:
            return []
        wanted = ["torch", "jax"]
        installed = [peer for peer in wanted if importlib.util.find_spec(peer)]
        for peer in set(wanted) - set(installed):
            log.note("skipped", peer, "(it is not installed)")
        race: Command = [sys.executable, "-u", ROOT / "benchmarks/gpu/race.py", "--wait"]
        race = [*race, "--device", "cpu" if options.shim else "cuda"]
        return [
            (" ".join(case), [*race, *case])
            for workload in workloads
            for peer in installed
            + ["jax-checkpoint"] * ("jax" in installed and workload == "rollout")
            for batch in options.batches.split(",")
            for precision in ("float", "all", "large")
            if (workload, precision) != ("tiny", "large")  # None of its layers is.
            for case in [(peer, workload, batch, precision)]
        ]

    def _time(self, log: Log, unit: str, command: Command) -> None:
        """The program says "ready" and waits. Until it says "done" or ends, it runs alone."""
        process, output = Process(command, self._limit("peer")), []
        with contextlib.ExitStack() as turn:
            for line in process.lines():
                if line == "ready":
                    process.limit, limit = float("inf"), process.limit
                    self._may_time.wait()
                    turn.callback(setattr, process, "limit", limit)
                    turn.enter_context(process.alone(self._limit("turn")))
                    process.resume()
                elif line == "done":
                    turn.close()
                elif line.startswith('{"workload"'):
                    self.record(row := json.loads(line))
                    log.say(unit, "{batch} {precision}, {contender}: {us:.1f} µs".format(**row))
                else:
                    output.append(line)
                    log.say(unit, line)
        if process.status == 0:
            log.note("passed", unit)
        else:
            log.fail(unit, process.ending, output)


def side_by_side(most: int, work: Callable[[Any], None], items: Iterable[Any]) -> None:
    """Not in a `with`, whose end would hold up an interruption until all the work is done."""
    list(ThreadPoolExecutor(most).map(work, items))


def follow(process: Process, log: Log, unit: str) -> list[str]:
    """Returns the output, less what ctest says of itself, and logs the start of it."""
    output = []
    for line in process.lines():
        if line and not re.match(r"Internal ctest|Test project| +Start +\d|Total Test|100% ", line):
            output.append(line)
            if len(output) <= 300:
                log.say(unit, line)
    return output


def program_in(folder: Folder, target: str) -> Path:
    return folder.path / "benchmarks/gpu" / target


def groups_in(folder: Folder, shim: bool) -> dict[str, list[str]]:
    """Each group's targets, the longest to build first."""

    def rank(group: str) -> tuple[int, int]:
        source = ROOT / f"tests/{group}_test.cpp"
        return [*SLOW_GROUPS, group].index(group), -source.stat().st_size

    names = [target.removesuffix("_test") for target in folder.targets if target.endswith("_test")]
    groups = {group: [f"{group}_test"] for group in sorted(names, key=rank)}
    for group, pattern in OTHER_GROUPS.items():
        targets = sorted(target for target in folder.targets if re.fullmatch(pattern, target))
        if targets or (folder.targets and not pattern and not shim):
            groups[group] = targets
    return groups


@cache
def compute_sanitizer() -> str:
    name = "compute-sanitizer"
    return shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin") or ""


def keep_doctest(folder: Folder) -> None:
    """So that it can be copied to a machine without a network."""
    kept = BUILD / "dependencies/doctest/doctest"
    found = re.search(
        r"FUSEGRAD_DOCTEST_DIR:PATH=(.*)", (folder.path / "CMakeCache.txt").read_text()
    )
    if found and not kept.exists():
        shutil.copytree(Path(found[1]) / "doctest", kept)
