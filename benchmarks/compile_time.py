"""Times the compiler on the README's program, on growing networks and graphs, and on examples."""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEPTHS = [4, 8, 16, 32, 64]
LINKS = [8, 12]
EXAMPLE_FLAGS = ["-march=native"]
FIT_FLAGS = ["-DFIT_INPUTS=21", "-DFIT_OUTPUTS=7"]


def compile_once(
    source: Path, flags: list[str], folder: Path, output: str = "program"
) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of compiling and linking."""
    compiler = shlex.split(os.environ.get("CXX", "g++"))
    includes = [f"-I{ROOT / 'single_include'}", f"-I{ROOT / 'include'}"]
    command = [*compiler, "-std=c++20", "-O2", *includes, *flags, str(source), "-o", output]
    start = time.perf_counter()
    child = subprocess.Popen(command, cwd=folder)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    if status != 0:
        sys.exit(f"{source.name} did not compile")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--readme-only", action="store_true")
    args = parser.parse_args()
    readme = re.findall(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def report(label: str, source: Path, flags: list[str], rounds: int) -> None:
            times, sizes = zip(
                *(compile_once(source, flags, folder) for _ in range(rounds)), strict=True
            )
            seconds, megabytes = round(statistics.median(times), 2), round(max(sizes))
            record = {"workload": "compile", "program": label, "s": seconds, "mb": megabytes}
            line = f"compile      {label:27} {seconds:6.2f} s {megabytes:6} MB"
            print(json.dumps(record) if args.json else line, flush=True)

        source = folder / "app.cpp"
        source.write_text(readme)
        report("README", source, [], rounds=5)
        report("README, -march=native", source, ["-march=native"], rounds=3)
        report("README, Debug", source, ["-O0", "-g"], rounds=3)
        whole = folder / "whole.cpp"
        whole.write_text(readme.replace("#define FG_CORE", ""))
        report("README, whole header", whole, [], rounds=3)
        header = folder / "fusegrad.hpp"  # It lies beside the program, and so is found first.
        header.write_text("#include <fusegrad/core.hpp>\n")
        compile_once(header, ["-march=native", "-c"], folder, "fusegrad.hpp.gch")
        report("README, precompiled", source, ["-march=native", "-include", str(header)], rounds=3)
        for made in folder.glob("fusegrad.hpp*"):
            made.unlink()
        if args.readme_only:
            return
        for depth in DEPTHS:
            network = f"Mlp<fg::Tanh, 2, {'32, ' * depth}1>"
            source.write_text(re.sub(r"Mlp<.*?>", network, readme))
            report(f"{depth} hidden layers", source, [], rounds=1)
        for links in LINKS:
            report(f"{links} links", ROOT / "benchmarks/links.cpp", [f"-DLINKS={links}"], rounds=1)
        for example in sorted((ROOT / "examples").glob("*.cpp")):
            if "<Eigen/" not in example.read_text():
                report(example.name, example, EXAMPLE_FLAGS + FIT_FLAGS, rounds=1)


if __name__ == "__main__":
    main()
