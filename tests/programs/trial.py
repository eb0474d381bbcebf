"""A program with its data and its right answers, and the check of what its binary gives."""

from __future__ import annotations

import itertools
import math
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import reference
from array_program import ArrayProgram
from program import ROUNDED, Program
from reference import Numbers, Results

MOST_LINES = 75  # It keeps a program well within the compilers' default limits.

ROUNDED_TOLERANCE = 0.03
# C writes floats, and ONNX Runtime has some functions only for those.
EXPORT_TOLERANCES = {"exported": 1e-6, "onnx": 1e-5}

# In place, which a caller may do.
C_DRIVER = """#include <stdio.h>
#include "{header}"
int main(void) {{
  static float values[program_inputs + program_outputs] = {{{inputs}}};
  program(values, values);
  for (int i = 0; i < program_outputs; ++i) printf("%.9g ", (double)values[i]);
}}
"""


def error(got: Numbers, expected: Numbers) -> float:
    """The worst difference, relative to the element, to a hundredth of the largest, and to 1."""
    if got.shape != expected.shape or not np.isfinite(got).all():
        return math.inf
    return float((abs(got - expected) / (1 + abs(expected) + abs(expected).max() / 100)).max())


def rounding_error(got: Numbers, expected: Numbers) -> float:
    """The difference's norm, relative to the whole."""
    if got.shape != expected.shape or not np.isfinite(got).all():
        return math.inf
    return float(np.linalg.norm(got - expected) / (1e-3 + np.linalg.norm(expected)))


def parse_results(output: bytes) -> Results:
    results, at = {}, 0
    while at < len(output):
        end = output.index(b"\n", at)
        tag, count = output[at:end].decode().split()
        results[tag] = np.frombuffer(output, np.float64, int(count), end + 1)
        at = end + 1 + 8 * int(count)
    return results


def output_of(command: list[str | Path], given: bytes = b"") -> bytes:
    return subprocess.run(command, input=given, capture_output=True, timeout=120, check=True).stdout


@dataclass
class Trial:
    program: Program | ArrayProgram
    data: Results
    expected: Results

    @property
    def tolerance(self) -> float:
        return 3e-4 if self.program.type == "float" else 1e-9

    def is_steady(self) -> bool:
        """Whether its results are moderate, and rounding cannot take it across a kink."""
        if not all(abs(array).max() < 1e4 for array in self.expected.values()):
            return False
        jitter = self.tolerance / 300
        for sign in (1, -1):
            moved = reference.expected(self.program, self.data, sign * jitter)
            if any(error(moved[key], it) > self.tolerance for key, it in self.expected.items()):
                return False
        return True

    def bears_rounding(self) -> bool:
        moved = reference.expected(self.program, self.data, 2**-9)
        return all(
            rounding_error(moved[key], it) < ROUNDED_TOLERANCE / 2
            for key, it in self.expected.items()
        )

    def run_export(self, header: Path) -> Numbers:
        inputs = np.concatenate([self.data[name][0].ravel() for name in "xyks"])
        source, binary = header.with_suffix(".c"), header.with_suffix(".out")
        source.write_text(C_DRIVER.format(header=header.name, inputs=", ".join(map(str, inputs))))
        output_of(["cc", "-std=c99", source, "-o", binary, "-lm"])
        return np.array(output_of([binary]).split(), float)

    def run_onnx(self, file: Path) -> Numbers:
        """On the sample that is expected, after another."""
        onnx.checker.check_model(file, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(file, options)
        (given,) = session.get_inputs()
        rows = [np.concatenate([self.data[name][i].ravel() for name in "xyks"]) for i in (1, 0)]
        inputs = np.array(rows, "d" if "double" in given.type else "f")
        return np.concatenate([it[1] for it in session.run(None, {given.name: inputs})], dtype="d")

    def faults(self, binary: Path) -> list[str]:
        header = binary.with_name(f"p{self.program.seed}.h")
        given = np.concatenate([array.ravel() for array in self.data.values()]).tobytes()
        try:
            results = parse_results(output_of([binary, str(self.program.seed), header], given))
            if "exported" in self.program.back_ends:
                results["exported:mean:1"] = self.run_export(header)
            if (file := Path(f"{header}.onnx")).exists():
                results["onnx:mean:1"] = self.run_onnx(file)
            else:  # It was not drawn, or was refused for a solver.
                self.program.back_ends.discard("onnx")
        except subprocess.CalledProcessError as failure:
            said = " ".join(failure.stderr.decode().split())
            return [f"it ended with {failure.returncode}: {said[-400:]}"]
        except subprocess.TimeoutExpired:
            return ["it does not end"]
        except Exception as failure:  # ONNX Runtime raises many kinds.
            return [f"its ONNX file fails: {str(failure)[-400:]}"]
        silent = {"batch", "threads", *self.program.back_ends} - {t.split(":")[0] for t in results}
        faults = [f"{name} gave nothing" for name in sorted(silent)]
        for tag, got in results.items():
            back_end, key = tag.split(":", 1)
            worst = error(got, self.expected[key])
            if back_end in ROUNDED:
                if (off := rounding_error(got, self.expected[key])) > ROUNDED_TOLERANCE:
                    faults.append(f"{tag} is off by {off:.2g} of its norm")
            elif worst > max(self.tolerance, EXPORT_TOLERANCES.get(back_end, 0)):
                faults.append(f"{tag} is off by {worst:.2g}")
            elif back_end == "threads" and got.tobytes() != results[f"batch:{key}"].tobytes():
                faults.append(f"{tag} has other bits than one thread gives")
        return faults


def make_trial(seed: int, most_back_ends: int, preferred: str | None) -> Trial:
    """The first usable program of this seed. Every eighth is over whole arrays."""
    for attempt in itertools.count():
        program = ArrayProgram(seed, attempt) if seed % 8 == 0 else Program(seed, attempt)
        if len(program.cpp) > MOST_LINES:
            continue
        data = reference.draw_data(program)
        trial = Trial(program, data, reference.expected(program, data))
        if trial.is_steady():
            break
    if "by_model" in program.back_ends and trial.expected["grad:1"].size > 1000:
        program.back_ends.discard("by_model")  # Unoptimised, it would run for minutes.
    rounded = program.back_ends & set(ROUNDED)
    able = sorted(program.back_ends - rounded)
    if rounded and not trial.bears_rounding():  # Few programs can, so those always do.
        rounded = set()
    offered = [it for it in able if it == preferred] or able
    drawn = random.Random(seed).sample(offered, min(most_back_ends, len(offered)))
    program.back_ends = {*drawn, *(it for it in rounded if it == "bfloat16" or "gpu" in able)}
    return trial
