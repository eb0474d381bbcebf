"""Imports each file, and races it against ONNX Runtime: onnx_race.py RUNTIME_PREFIX FILE..."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def race(prefix: str, file: Path, folder: str) -> None:
    command = [sys.executable, "-m", "fusegrad", "import", str(file), "--out", folder]
    subprocess.run(command, cwd=ROOT / "python", check=True, stdout=subprocess.DEVNULL)
    widths = re.findall(r"width_of<.*> == (\d+)", Path(folder, "Policy.hpp").read_text())
    flags = (
        f"-std=c++20 {os.environ.get('CXXFLAGS', '-O2')} -I. -DWIDTHS={','.join(widths)} -o race"
    )
    sources = [ROOT / "benchmarks/onnx_race.cpp", ROOT / "tests/support/allocations.cpp"]
    paths = [f"-I{ROOT}/include", f"-isystem{prefix}/include/onnxruntime/core/session"]
    runtime = [
        f"{prefix}/lib/libonnxruntime.so",
        f"-Wl,-rpath,{prefix}/lib,--allow-shlib-undefined",
    ]
    compiler = os.environ.get("CXX", "g++")
    subprocess.run(
        [compiler, *flags.split(), *paths, *map(str, sources), *runtime], cwd=folder, check=True
    )
    subprocess.run(["./race", file], cwd=folder, check=True)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as work:
            race(sys.argv[1], Path(name).resolve(), work)
