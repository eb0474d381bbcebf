"""Imports models, and runs them all from one C++ program."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from fusegrad.cli import main

ROOT = Path(__file__).resolve().parents[2]
COMPILER = os.environ.get("CXX", "clang++-19")


def compiled(source: Path, *flags: str | Path) -> Path:
    binary = source.with_suffix("")
    usual = "-std=c++20 -Wall -Wextra -Werror -DFG_NO_XSIMD -DFG_OPTIMIZE_DEBUG=0 -DFG_VERIFY_PLANS"
    paths = [f"-I{ROOT / folder}" for folder in ("include", "python/tests", "tests/support")]
    command = [COMPILER, *usual.split(), *paths, source, *flags, "-o", binary]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:4000]
    return binary


def imported(model: onnx.ModelProto, folder: Path, name: str = "Policy", *options: str) -> int:
    onnx.save(model, file := folder / f"{name}.onnx")
    return main(["import", str(file), "--name", name, "--out", str(folder), *options])


@dataclass
class Case:
    name: str  # of its struct
    inputs: list[np.ndarray]
    expected: list[np.ndarray]
    traced: bool = True
    by_elements: bool = False  # Each is compared by its own size, and integers exactly.


def vec_of(array: np.ndarray) -> str:
    real = "double" if array.dtype == np.float64 else "float"
    return f"fg::Vec<{array.size}, {'fg::Index' if array.dtype.kind in 'iu' else real}>"


def wrong_among(cases: list[Case], folder: Path, tolerance: float) -> list[str]:
    """Runs each on plain values and, if it is `traced`, as a graph."""
    lines = [f'#include "{case.name}.hpp"' for case in cases] + [
        '#include "run.hpp"',
        "int main() {",
    ]
    for case in cases:
        types = ", ".join([case.name, str(case.traced).lower(), *map(vec_of, case.inputs)])
        lines.append(f'  run<{types}>("{case.name}.safetensors");')
    (source := folder / "all.cpp").write_text("\n".join([*lines, "}\n"]))
    given = np.concatenate([array.ravel() for case in cases for array in case.inputs], dtype="d")
    binary = compiled(source, ROOT / "tests/support/allocations.cpp")
    printed = subprocess.check_output([binary], input=given.tobytes(), cwd=folder, text=False)
    results = iter(printed.splitlines())
    wrong = []
    for case in cases:
        for way in ["plain", "traced"][: 1 + case.traced]:
            for expected in case.expected:
                got, wanted = np.array(next(results).split(), "d"), expected.ravel().astype("d")
                scale = max(abs(wanted[np.isfinite(wanted)]), default=0) + 1e-30
                if case.by_elements:
                    scale = (np.nan_to_num(abs(wanted)) + 1e-9) * (expected.dtype.kind == "f")
                agrees = got.shape == wanted.shape and np.allclose(
                    got, wanted, 0, tolerance * scale, equal_nan=True
                )
                wrong += [] if agrees else [f"{case.name}, {way}: {got[:4]} for {wanted[:4]}"]
    return wrong
