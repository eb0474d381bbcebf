"""The package as it is installed, and the manual's way from an ONNX file to a loop."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from harness import COMPILER, ROOT
from onnx import helper
from test_import import model_of

PROJECT = """cmake_minimum_required(VERSION 3.21)
project(robot LANGUAGES CXX)
add_subdirectory({root} fusegrad)
add_executable(loop loop.cpp)
target_link_libraries(loop PRIVATE fusegrad::fusegrad)
{lines}
"""


def run(*command: str | Path, **options: object) -> str:
    return subprocess.check_output(command, text=True, **options)


def block(language: str) -> str:
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[
        1
    ]


def test_from_a_wheel_and_from_git_to_a_loop(tmp_path: Path) -> None:
    source = tmp_path / "source"
    shutil.copytree(ROOT / "python", source / "python")
    git = ["git", "-C", source, "-c", "user.name=check", "-c", "user.email=check@example.invalid"]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "The package"]:
        run(*git, *step)
    pip = [sys.executable, "-m", "pip", "-q"]
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source / "python")
    routes = {
        "wheel": next(tmp_path.glob("*.whl")),
        "git": f"git+file://{source}#subdirectory=python",
    }
    for name, route in routes.items():
        run(
            *pip, "install", "--no-deps", "--no-build-isolation", "--target", tmp_path / name, route
        )
        environment = os.environ | {"PYTHONPATH": str(tmp_path / name), "CXX": COMPILER}
        assert "--embed" in run(tmp_path / name / "bin/fusegrad", "import", "-h", env=environment)

    (tmp_path / "loop.cpp").write_text(block("c\\+\\+"))
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(root=ROOT, lines=block("cmake")))
    command = f"-DFUSEGRAD_COMMAND={tmp_path}/git/bin/fusegrad"
    for gain in (1, 2):  # A changed file is imported again.
        nodes = [helper.make_node("Gemm", ["obs", "w", "b"], ["actions"])]
        weights = {"w": np.zeros((48, 12), "f"), "b": np.full(12, gain, "f")}
        onnx.save(
            model_of(nodes, {"obs": [1, 48]}, ["actions"], **weights), tmp_path / "policy.onnx"
        )
        run("cmake", "-B", "build", command, "-DFUSEGRAD_XSIMD=OFF", cwd=tmp_path, env=environment)
        run("cmake", "--build", "build", cwd=tmp_path, env=environment)
        assert run(tmp_path / "build/loop").split()[-1] == str(gain)
