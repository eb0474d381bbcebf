"""Compares the library with PyTorch on random programs.

A program is a function of its seed alone, so `--seed 1234 --count 1` repeats program 1234. Units of
a few programs take the builds in turn. The exit status is 1 if any program differs, crashes, has a
faulty plan or does not compile; its sources then stay in the folder.
"""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from program import BACK_ENDS
from trial import Trial, make_trial

HERE = Path(__file__).resolve().parent


def default_builds() -> list[str]:
    """A third are the README's, a third interpret their plans, and the rest fix the registers."""
    info = Path("/proc/cpuinfo")
    flags = info.read_text().split() if info.exists() else []
    middle = "-mavx2 -mfma" if "avx2" in flags else "-DFG_TEST_LANE_BYTES=32"
    widest = "-march=skylake-avx512" if "avx512dq" in flags else f"{middle} -DFG_TEST_LANE_BYTES=64"
    if "avx2" not in flags:
        widest = "-DFG_TEST_LANE_BYTES=64"
    sizes = itertools.cycle([middle, "-DFG_DISPATCH=0", widest])
    fixed = [f"{compiler} -O2 {next(sizes)}" for compiler in ["g++", "clang++-19"] * 3]
    plain = ["g++ -O2", "clang++-19 -O2"] * 3
    quick = ["g++ -O0 -DFG_COMPILED", "clang++-19 -O0 -DFG_COMPILED"] * 2
    quick += ["g++ -O0", f"clang++-19 -O1 -DFG_QUICK=1 {widest}"]
    return [name for three in zip(plain, quick, fixed, strict=True) for name in three]


@dataclass
class Build:
    name: str
    folder: Path
    include: Path

    def compile(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        flags = ["-std=c++20", "-pthread", "-w", "-DFG_VERIFY_PLANS", f"-I{self.include}"]
        if "clang" in self.name:  # A few programs are larger than its default limit allows.
            flags.append("-fconstexpr-steps=4194304")
        command = [*shlex.split(self.name), *flags, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    @property
    def header(self) -> Path:
        return self.folder / "all.hpp"

    @property
    def library(self) -> dict[Path, Path]:
        """The objects of fusegrad::compiled, if it links that, and their sources."""
        sources = (self.include.parent / "src").glob("*.cpp") if "FG_COMPILED" in self.name else []
        return {self.folder / f"{source.stem}.o": source for source in sources}

    def prepare(self) -> None:
        self.folder.mkdir(parents=True)
        for built, source in self.library.items():
            done = self.compile("-O2", "-DFG_SRC", "-c", source, "-o", built)
            if done.returncode != 0:
                raise RuntimeError(f"{self.name} cannot compile the library:\n{done.stderr}")
        parts = [HERE.parent / "support/cuda_shim.hpp", HERE / "harness.hpp"]
        self.header.write_text("".join(f'#include "{part}"\n' for part in parts))
        done = self.compile("-x", "c++-header", self.header, "-o", f"{self.header}.gch")
        if done.returncode != 0:
            raise RuntimeError(f"{self.name} cannot compile the harness:\n{done.stderr}")

    def faults(self, trials: list[Trial]) -> dict[int, list[str]]:
        """Of each program. They are compiled together, and apart if that hides whose a fault is."""
        seeds = [trial.program.seed for trial in trials]
        folder = self.folder / f"{seeds[0]}+{len(seeds)}"
        folder.mkdir()
        calls = "".join(
            f"  if (std::atoll(argv[1]) == {seed}) run_program<P{seed}>(argv[2]);\n"
            for seed in seeds
        )
        texts = [trial.program.cpp_text() for trial in trials]
        eigen = []
        if any("fg::external" in text for text in texts):
            texts.insert(0, f'#include "{HERE / "external.hpp"}"')
            eigen = subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True).split()
        source, binary = folder / "programs.cpp", folder / "programs"
        source.write_text("\n".join([*texts, f"int main(int, char** argv) {{\n{calls}}}\n"]))
        (folder / "programs.py").write_text("\n".join(it.program.py_text() for it in trials))
        built = self.compile("-include", self.header, *eigen, source, *self.library, "-o", binary)
        if built.returncode == 0:
            found = {trial.program.seed: trial.faults(binary) for trial in trials}
        else:
            (folder / "errors.txt").write_text(built.stderr)
            errors = [line[-300:] for line in built.stderr.splitlines() if "error" in line]
            found = {seed: ["it does not compile", *errors[:1]] for seed in seeds}
        if not any(found.values()):
            shutil.rmtree(folder)
        elif len(trials) > 1 and len({str(faults) for faults in found.values()}) == 1:
            return {seed: it for trial in trials for seed, it in self.faults([trial]).items()}
        return found


def run_unit(unit: tuple[Build, range, int, str | None]) -> Counter[str]:
    build, seeds, most_back_ends, preferred = unit
    warnings.simplefilter("ignore")
    start = time.monotonic()
    trials = [make_trial(seed, most_back_ends, preferred) for seed in seeds]
    found = build.faults(trials)
    tally: Counter[str] = Counter()
    for trial in trials:
        program = trial.program
        tally.update(["programs", build.name, *(f"on {name}" for name in program.back_ends)])
        tally.update(f"with {name}" for name in program.features)
        if faults := found[program.seed]:
            tally["failed"] += 1
            print(f"FAILED {program.seed} ({build.name}, {program.type}): {'; '.join(faults[:6])}")
    print(f"{seeds[0]} to {seeds[-1]}, {build.name}: {time.monotonic() - start:.0f} s", flush=True)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz --programs", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=secrets.randbelow(10**9), help="the first; by default fresh")
    add("--count", type=int, default=500)
    add("--build", action="append", help="a compiler and its flags; by default a dozen in turn")
    add(
        "--back-ends",
        type=int,
        default=len(BACK_ENDS),
        help=f"how many of {', '.join(BACK_ENDS)} each program draws; by default all",
    )
    add("--prefer", choices=BACK_ENDS, help="the one that each program draws, where it can")
    add("--per-unit", type=int, default=4, help="programs that are compiled together")
    add("--jobs", type=int, default=os.cpu_count())
    add("--include", type=Path, default=HERE.parents[1] / "include", help="the library to test")
    add("--folder", type=Path, required=True, help="for the sources, in a folder for the seed")
    options = parser.parse_args()
    if (
        min(options.count, options.per_unit, options.jobs) < 1
        or min(options.seed, options.back_ends) < 0
    ):
        parser.error("counts must be positive, and the seed not negative")

    folder = options.folder.resolve() / f"from-{options.seed}"
    shutil.rmtree(folder, ignore_errors=True)
    seeds = range(options.seed, options.seed + options.count)
    groups = [seeds[at : at + options.per_unit] for at in range(0, len(seeds), options.per_unit)]
    names = (options.build or default_builds())[: len(groups)]
    builds = {
        name: Build(name, folder / str(i), options.include.resolve())
        for i, name in enumerate(names)
    }
    turns = zip(itertools.cycle(names), groups)
    units = [(builds[name], group, options.back_ends, options.prefer) for name, group in turns]
    print(f"{len(seeds)} programs from seed {options.seed}, in {folder}", flush=True)
    with multiprocessing.Pool(options.jobs) as pool:
        pool.map(Build.prepare, builds.values())
        tally = sum(pool.imap_unordered(run_unit, units), Counter())
    failed = tally.pop("failed", 0)
    print("; ".join(f"{name}: {count}" for name, count in sorted(tally.items())))
    print(f"{failed} of {len(seeds)} programs failed")
    if failed == 0:
        shutil.rmtree(folder)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
