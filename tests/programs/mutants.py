"""Shows that the seeded programs can fail: each fault below is put into a copy of the headers.

    mutants.py FOLDER [ARGUMENTS OF run.py...]

The exit status is 1 if a fault goes unnoticed.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent

# The header, its right text, and the faulty one.
FAULTS = {
    "two writes to one sum": (
        "compiler/plan/code.hpp",
        "|| result_address(term) != sum) continue;",
        "|| term != id) continue;",
    ),
    "a slice of a concatenation starts at the wrong element of its part": (
        "compiler/graph/builder.hpp",
        "return slice(part, within, width);",
        "return slice(part, 0, width);",
    ),
    "a rejected operand is not masked": (
        "compiler/autodiff/propagate.hpp",
        "if (hazards_.masks(node, i)) taken[i]",
        "if (false) taken[i]",
    ),
    "a tangent misses a product's left operand": (
        "compiler/autodiff/forward.hpp",
        "if (left == none) return total;",
        "if (left == none || total != none) return total;",
    ),
    "a kernel reads what it has yet to write": (
        "compiler/plan/fuse.hpp",
        "in_register ? ready_.at[operand] : ready_.at[operand] + 1;",
        "ready_.at[operand];",
    ),
    "memory is reused while a loop still reads it": (
        "compiler/plan/memory.hpp",
        "      group = lives_.at[scope].loop_end;\n",
        "",
    ),
}


def first_failure(include: Path, *arguments: str) -> str | None:
    command = [sys.executable, HERE / "run.py", "--include", include, "--folder", include.parent]
    command += [*arguments, "--per-unit", "1", "--build", "clang++-19 -O2 -march=native"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        for line in run.stdout or ():
            if line.startswith("FAILED") and "does not compile" not in line:
                os.killpg(run.pid, signal.SIGKILL)
                return line.strip()
    return None


def main() -> int:
    include, missed = Path(sys.argv[1]) / "mutant/include", 0
    for name, (header, right, faulty) in FAULTS.items():
        shutil.rmtree(include, ignore_errors=True)
        shutil.copytree(HERE.parents[1] / "include", include)
        path = include / "fusegrad" / header
        if path.read_text().count(right) != 1:
            sys.exit(f"{header} has changed: mend the fault '{name}' in {__file__}")
        path.write_text(path.read_text().replace(right, faulty))
        found = first_failure(include, *sys.argv[2:])
        missed += not found
        print(f"{name}:\n  {found or 'NOT CAUGHT'}", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
