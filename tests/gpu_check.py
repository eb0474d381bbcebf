#!/usr/bin/env python3
"""How scripts/gpu-check meets failures, with shell scripts in place of tools and programs."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parent.parent


def timed(workload: str, us: int) -> str:
    row = {"workload": workload, "batch": 256, "precision": "float", "contender": "replayed"}
    return f"echo ready; read -r; echo '{json.dumps(row | {'us': us})}'; echo done"


# What each target does when it is run. The others do not compile.
PROGRAMS = {
    "gpu_step": "echo agrees",
    "bench_gpu_tiny": timed("tiny", 7),
    "bench_gpu_control": timed("control", 9) + "; echo error: the loss differs; exit 1",
    "bench_gpu_rollout": "echo ready; read -r; sleep 600",
    "layers_test": "true",
    "scan_test": "echo ERROR: 1 is not 2; exit 1",
}
TARGETS = [*PROGRAMS, "bench_gpu_wide", "cuda_test"]
TOOLS = {
    "nvidia-smi": "[[ $* == *compute_cap* ]] && echo 9.0 || echo Pretend, 1.2",
    "nvcc": "echo V13.0.1",
    "make": "true",
    "cmake": f"""
        if [[ $1 == -S ]]; then
          [[ $* != *PARTS=tests* || ! $NO_DOCTEST ]] || {{ echo Error: no doctest; exit 1; }}
          mkdir -p "$4"/{{tests,benchmarks/gpu}}
          printf 'CMakeFiles/%s.dir\\n' {" ".join(TARGETS)} >"$4/compile_commands.json"
        else
          target=$(dirname "${{@: -1}}")
          echo "the cap is $(ulimit -v)"
          [[ -f $PROGRAMS/$target ]] || {{ echo "error: $target is broken"; exit 1; }}
          cp "$PROGRAMS/$target" "$2/tests" && cp "$PROGRAMS/$target" "$2/benchmarks/gpu"
        fi""",
    "ctest": """
        group=$(tr -dc a-z_ <<<"${@: -1}")
        [[ $group == gpu_code ]] || "$2/tests/${group}_test"
    """,
    "compute-sanitizer": """
        echo ========= COMPUTE-SANITIZER
        case $* in
          *memcheck*layers*) echo ========= Invalid __global__ write; sleep 600 ;;
          *racecheck*layers*) sleep 600 ;;
          *) echo ========= ERROR SUMMARY: 0 errors ;;
        esac""",
}


class GpuCheck(unittest.TestCase):
    def setUp(self) -> None:
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name, text in (TOOLS | PROGRAMS).items():
            (self.work / name).write_text(f"#!/bin/bash\n{text}\n")
            (self.work / name).chmod(0o755)
        for peer in ("torch", "jax"):
            (self.work / f"{peer}.py").write_text(f"raise RuntimeError('{peer} has thrown')")

    def check(self, arguments: str, status: int, **variables: str) -> str:
        """Returns the summary."""
        work = str(self.work)
        variables |= {"PATH": f"{work}:{os.environ['PATH']}", "CUDACXX": f"{work}/nvcc"}
        variables |= {"PROGRAMS": work, "PYTHONPATH": work, "FUSEGRAD_BUILD_DIR": f"{work}/build"}
        run = subprocess.run(
            [ROOT / "scripts/gpu-check", "--out", f"{work}/out", *arguments.split()],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=100,
        )
        self.assertEqual(run.returncode, status, run.stdout + run.stderr)
        self.assertTrue(run.stdout.endswith(self.read("summary.log")))
        return self.read("summary.log")

    def read(self, name: str) -> str:
        return (self.work / "out" / name).read_text()

    def test_the_first_stages_need_no_doctest(self) -> None:
        summary = self.check("step timings tiny --no-peers", 0, NO_DOCTEST="1")
        self.assertIn("| `tiny` | 256 | float |  | 7.00 |", summary)
        self.assertIn("Pretend, driver 1.2, nvcc 13.0.1", summary)
        self.assertIn("the cap is 8000000", self.read("step.log"))
        summary = self.check("step tests", 1, NO_DOCTEST="1")
        self.assertRegex(summary, r"step: 1 passed.*\ntests: 1 FAILED.*\n.*no doctest")

    def test_a_failure_costs_only_its_unit(self) -> None:
        arguments = "step timings tests tiny control wide rollout --no-peers --patience 0.1"
        summary = self.check(arguments, 1)
        for part in [
            "| 7.00 |",
            "| 9.00 |",
            "timings: 1 passed (tiny); 3 FAILED",
            "control (status 1) error: the loss differs",
            "building bench_gpu_wide (status 1) error: bench_gpu_wide is broken",
            "rollout (stopped after",
            "tests: 2 passed",
            "building cuda_test (status 1)",
            "scan (status 1) ERROR: 1 is not 2",
        ]:
            self.assertIn(part, summary)

    def test_a_peer_throws(self) -> None:
        summary = self.check("tiny --batches 256", 1)
        self.assertIn("timings: 1 passed (tiny); 4 FAILED", summary)
        self.assertIn("torch has thrown", self.read("timings.log"))

    def test_a_sanitizer_that_printed_errors_has_failed_though_stopped(self) -> None:
        summary = self.check("sanitizers layers --patience 0.1", 1)
        self.assertIn("1 partial (racecheck of layers); 1 FAILED (memcheck of layers)", summary)
        self.assertRegex(summary, r"4 passed.*\n.*stopped after.*Invalid __global__ write")

    def test_a_run_that_is_cut_short_has_failed_and_says_so(self) -> None:
        self.assertIn("timings: NOT FINISHED", self.check("rollout --no-peers --seconds 2", 1))
        (self.work / "layers_test").write_text("#!/bin/bash\nsleep 600\n")
        self.assertIn("tests: NOT FINISHED", self.check("layers --seconds 3 --patience 9", 1))


class Rebuilding(unittest.TestCase):
    def test_a_changed_header_is_compiled(self) -> None:
        """With the real CMake and make."""
        work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        variables = {"FUSEGRAD_BUILD_DIR": str(work), "CMAKE_BUILD_PARALLEL_LEVEL": "1"}
        self.enterContext(mock.patch.dict(os.environ, variables))
        self.enterContext(mock.patch.object(sys, "path", [f"{ROOT}/scripts/gpu_check", *sys.path]))
        from builds import build_command

        (work / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.21)\nproject(one CXX)\nadd_executable(one one.cpp)"
        )
        (work / "one.cpp").write_text('int main() { return\n#include "status.hpp"\n; }')
        configure = ["cmake", "-S", work, "-B", work / "build", "-G", "Unix Makefiles"]
        subprocess.run(configure, check=True, capture_output=True)
        for status in (3, 4):
            (work / "status.hpp").write_text(str(status))
            build = ["bash", "-c", build_command("one", "", has_make=True), work / "build"]
            subprocess.run(build, check=True, capture_output=True)
            self.assertEqual(subprocess.call([work / "build/one"]), status)


if __name__ == "__main__":
    unittest.main()
