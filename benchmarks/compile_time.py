"""Times the compilers on the manual's programs and on examples, in processor seconds, with linking.

An edit is compiled in Debug, on fusegrad::compiled and with a precompiled header. The README's
drone is also run, which gives the time from an edit to a result.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
DRONE = "drone, and its run"
NETWORK_PAGE = "docs/fit-a-network.md"
EXAMPLES = ["sac", "pendulum", "mpc"]
DEPTHS = [4, 8, 16, 32, 64]
LINKS = [8, 12]
EXAMPLE_FLAGS = ["-march=native", "-DFIT_INPUTS=21", "-DFIT_OUTPUTS=7"]
DEBUG_FLAGS = ["-g", "-DFG_COMPILED", "-Werror=invalid-pch"]

Command = list[str | Path]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(command: Command, folder: Path) -> Cost:
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode != 0:
        sys.exit(f"this failed: {shlex.join(map(str, command))}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def program_of(page: str, header: str) -> str:
    """A page's first program, on that header in place of the single one."""
    program = re.findall(r"```cpp\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[0]
    include = r'(#define FG_\w+.*\n)?#include "fusegrad.hpp"'
    return re.sub(include, f"#include <fusegrad/{header}>", program)


def programs_of(tree: Path, folder: Path, sources: list[Path]) -> dict[str, Path]:
    """An older tree may lack a header."""
    texts = {}
    if (tree / "include/fusegrad/rl.hpp").exists():
        texts[DRONE] = program_of("README.md", "rl.hpp")
    for header in ("core.hpp", "fusegrad.hpp"):
        present = header if (tree / "include/fusegrad" / header).exists() else "fusegrad.hpp"
        texts[f"network, {header}"] = program_of(NETWORK_PAGE, present)
    programs = {name: folder / f"{tree.name}_{i}.cpp" for i, name in enumerate(texts)}
    for name, text in texts.items():
        programs[name].write_text(text)
    programs |= {name: tree / f"examples/{name}.cpp" for name in EXAMPLES}
    return programs | {source.stem: source.resolve() for source in sources}


def timed_part(program: str, command: Command) -> Command:
    if program != DRONE:
        return command
    return ["sh", "-c", f"{shlex.join(map(str, command))} && ./a.out"]


@dataclass
class Compiler:
    name: str
    folder: Path
    tree: Path = ROOT

    def command(self, *arguments: str | Path) -> Command:
        return [*shlex.split(self.name), "-std=c++20", f"-I{self.tree / 'include'}", *arguments]

    def is_clang(self) -> bool:
        return "clang" in subprocess.check_output(self.command("--version"), text=True)

    def build_library(self) -> Cost:
        configure: Command = ["cmake", "-S", ROOT, "-B", ".", "-DCMAKE_BUILD_TYPE=Debug"]
        cost_of(["env", f"CXX={self.name}", *configure], self.folder)
        return cost_of(["cmake", "--build", ".", "--target", "fusegrad_compiled"], self.folder)

    def prepare_edit(self, source: Path) -> Command:
        """Precompile the library's headers that the source reads, as fusegrad_precompile does."""
        read = subprocess.check_output(self.command("-M", source), text=True)
        header = self.folder / "precompiled.hpp"
        public = re.findall(r"include/(fusegrad/\w+\.hpp)", read)
        header.write_text("".join(f"#include <{name}>\n" for name in public))
        flags = [*DEBUG_FLAGS, *(["-fpch-instantiate-templates"] if self.is_clang() else [])]
        cost_of(self.command(*flags, "-xc++-header", header, "-o", f"{header}.gch"), self.folder)
        return self.command(*flags, "-include", header, source, "libfusegrad_compiled.a")


def report(
    as_json: bool, program: str, compiler: str, build: str, cost: Cost, before: Cost | None = None
) -> None:
    names = {"workload": "compile", "program": program, "compiler": compiler, "build": build}
    record = {**names, "s": round(cost.seconds, 2), "mb": round(cost.megabytes)}
    line = f"compile      {program:22} {compiler:11} {build:5}"
    line += f" {cost.seconds:6.2f} s {cost.megabytes:5.0f} MB"
    if before:
        record["s_before"] = round(before.seconds, 2)
        line += f"  {cost.seconds / before.seconds:.2f} of {before.seconds:.2f} s"
    print(json.dumps(record) if as_json else line, flush=True)


def time_in_turn(commands: list[tuple[Command, Path]], rounds: int) -> list[Cost]:
    """Each round runs them all, so that a change in the machine's load meets them alike."""
    costs = [[cost_of(*command) for command in commands] for _ in range(rounds)]
    return [
        Cost(statistics.median(c.seconds for c in own), max(c.megabytes for c in own))
        for own in zip(*costs, strict=True)
    ]


def check_out(revision: str, tree: Path) -> Path:
    tree.mkdir()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", revision])
    subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    return tree


def time_table(args: argparse.Namespace, compilers: list[Compiler], folder: Path) -> None:
    for compiler in compilers:
        report(args.json, "fusegrad::compiled", compiler.name, "once", compiler.build_library())
    earlier = {}
    if args.against:
        before = Compiler("g++", folder, check_out(args.against, folder / "revision"))
        earlier = programs_of(before.tree, folder, args.sources)

    for program, source in programs_of(ROOT, folder, args.sources).items():
        if not re.search(args.only, program):
            continue
        builds = {}
        for compiler in compilers:
            is_too_slow = program == DRONE and compiler.is_clang()  # It would train for minutes.
            for level in ["-O2"] if is_too_slow else ["-O2", "-O0"]:
                builds[compiler.name, level] = compiler.command(level, source), compiler.folder
            builds[compiler.name, "edit"] = compiler.prepare_edit(source), compiler.folder
        baseline = [(before.command("-O2", earlier[program]), folder)] if program in earlier else []
        commands = [(timed_part(program, it), where) for it, where in [*builds.values(), *baseline]]
        costs = time_in_turn(commands, args.rounds)
        for build, cost in zip(builds, costs, strict=False):
            report(args.json, program, *build, cost, costs[-1] if baseline else None)


def time_larger(as_json: bool, compiler: Compiler) -> None:
    def once(program: str, *arguments: str | Path) -> None:
        cost = cost_of(compiler.command("-O2", *arguments), compiler.folder)
        report(as_json, program, compiler.name, "-O2", cost)

    source, network = compiler.folder / "deep.cpp", program_of(NETWORK_PAGE, "core.hpp")
    for depth in DEPTHS:
        source.write_text(re.sub(r"Mlp<.*?>", f"Mlp<fg::Tanh, 2, {'32, ' * depth}1>", network))
        once(f"{depth} hidden layers", source)
    for links in LINKS:
        once(f"{links} links", f"-DLINKS={links}", ROOT / "benchmarks/links.cpp")
    for example in sorted((ROOT / "examples").glob("*.cpp")):
        if "<Eigen/" not in example.read_text():
            once(example.name, *EXAMPLE_FLAGS, example)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="further programs")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--against", metavar="REVISION", help="give shares of its g++ -O2")
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the programs' names")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--larger", action="store_true", help="also deep networks and all examples")
    args = parser.parse_intermixed_args()

    clang = next(filter(shutil.which, ["clang++-19", "clang++"]), None)
    names = [os.environ["CXX"]] if "CXX" in os.environ else filter(None, ["g++", clang])
    with tempfile.TemporaryDirectory() as folder:
        compilers = [Compiler(name, Path(tempfile.mkdtemp(dir=folder))) for name in names]
        time_table(args, compilers, Path(folder))
        if args.larger:
            time_larger(args.json, compilers[0])


if __name__ == "__main__":
    main()
