"""What bfloat16 costs three examples, over five seeds: precision.py TABLE OUTPUTS

Each is built twice, the second time with fg::Bfloat16 in the calls that train. TABLE and OUTPUTS
are for `fit`. A processor without the instructions rounds by formulas, and then no time is given.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SEEDS = range(5)
TRAINING_CALL = re.compile(r"(fg::(?:train_step|value_and_grad)\()(where, )?")
ROUNDS = """#include <fusegrad/fusegrad.hpp>
int main() { return fg::instruction_set(fg::Bfloat16{}) == fg::instruction_set(); }
"""


@dataclass
class Example:
    name: str
    result: str
    progress: str  # a line's count of steps, and its figure
    sign: int  # 1 if less is better
    arguments: tuple[str, ...] = ()


@dataclass
class Run:
    result: float
    curve: list[tuple[int, float, float]]  # steps, cost and seconds

    def goal(self) -> float:
        """All but a twentieth of the way from its first cost to its least."""
        least = min(cost for _, cost, _ in self.curve)
        return least + (self.curve[0][1] - least) / 20

    def first_within(self, bound: float) -> tuple[int, float] | None:
        return next(((steps, seconds) for steps, own, seconds in self.curve if own <= bound), None)


def build(text: str, flags: list[str], program: Path) -> Path:
    program.with_suffix(".cpp").write_text(text)
    includes = [f"-I{ROOT / folder}" for folder in ("include", "examples")]
    options = ["-std=c++20", "-O2", "-march=native", "-DFG_TILES_ONLY", *includes, *flags]
    compiler = os.environ.get("CXX", "g++")
    subprocess.run([compiler, *options, program.with_suffix(".cpp"), "-o", program], check=True)
    return program


def run(example: Example, program: Path, seed: int) -> Run:
    start, curve, line = time.perf_counter(), [], ""
    command = [str(program), *example.arguments, "--seed", str(seed)]
    with subprocess.Popen(command, cwd=program.parent, stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout or []:
            if found := re.match(example.progress, line):
                cost = example.sign * float(found[2])
                curve.append((int(found[1]), cost, time.perf_counter() - start))
    if child.returncode != 0:
        sys.exit(f"{example.name} failed")
    return Run(float(re.findall(rf"\b{example.result}=(\S+)", line)[0]), curve)


def compare(example: Example, flags: list[str], is_timed: bool, folder: Path) -> None:
    text = (ROOT / "examples" / f"{example.name}.cpp").read_text()
    rounded = TRAINING_CALL.sub(lambda it: f"{it[1]}fg::Bfloat16{{{(it[2] or '')[:-2]}}}, ", text)
    programs = {
        name: build(source, flags, folder / name)
        for name, source in (("float", text), ("bfloat16", rounded))
    }
    runs = [{name: run(example, it, seed) for name, it in programs.items()} for seed in SEEDS]
    for name in programs:
        reached = [both[name].first_within(both["float"].goal()) for both in runs]
        arrivals = [it for it in reached if it]
        record: dict[str, object] = {
            "workload": "precision",
            "example": example.name,
            "products": name,
            example.result: [both[name].result for both in runs],
            "steps_to_float": [it and it[0] for it in reached],
        }
        if is_timed and arrivals:
            record["seconds_to_float"] = round(statistics.median(it[1] for it in arrivals), 2)
        print(json.dumps(record), flush=True)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    table, outputs = str(Path(sys.argv[1]).resolve()), sys.argv[2]
    fit = (table, "--outputs", outputs)
    examples = [
        Example("fit", "test_mse", r"epoch +(\d+):.* held out (\S+)", 1, fit),
        Example("pendulum", "return", r"update +(\d+) .* return +(\S+)", -1),
        Example("planner", "loss", r"update +(\d+) .* loss (\S+)", 1, ("--threads", "1")),
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        is_timed = subprocess.run([build(ROUNDS, [], folder / "ask")], check=False).returncode == 0
        finder = build((ROOT / "examples/fit_widths.cpp").read_text(), [], folder / "widths")
        inputs = subprocess.check_output([finder, *fit], text=True).split("_")[0]
        flags = [f"-DFIT_INPUTS={inputs}", f"-DFIT_OUTPUTS={outputs}"]
        for example in examples:
            compare(example, flags + ["-DFG_TEST_LANE_BYTES=32"] * (not is_timed), is_timed, folder)


if __name__ == "__main__":
    main()
