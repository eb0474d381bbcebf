"""Times load_table and numpy.loadtxt in turns, on the same CSV files: tables.py PROGRAM."""

import io
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROUNDS = 7
SPELLINGS = {"7 digits": "%.7g", "savetxt's": "%.18e", "integers": "%d"}


def write(path: Path, megabytes: int, spelling: str) -> None:
    block = io.BytesIO()
    numbers = 100 * np.random.default_rng(0).standard_normal((1000, 20))
    np.savetxt(block, numbers, fmt=spelling, delimiter=",")
    path.write_bytes(block.getvalue() * (megabytes * 10**6 // block.tell()))


def compare(program: str, path: Path) -> str:
    ours, theirs = [], []
    for _ in range(ROUNDS):
        seconds, peak, total = map(float, subprocess.check_output([program, path]).split())
        ours.append(seconds)
        start = time.perf_counter()
        table = np.loadtxt(path, delimiter=",", dtype=np.float32)
        theirs.append(time.perf_counter() - start)
        if not math.isclose(total, table.sum(dtype=np.float64), rel_tol=1e-6):
            sys.exit("the two read different numbers")
    own, other = statistics.median(ours), statistics.median(theirs)
    return f"{1e3 * own:12.1f} {1e3 * other:12.1f} {other / own:6.2f} {peak * 1024 / 1e6:8.0f}"


def main() -> None:
    print("numbers     MB  fusegrad ms   loadtxt ms  ratio  peak MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, spelling in SPELLINGS.items():
            for megabytes in (10, 100):
                write(path, megabytes, spelling)
                print(f"{name:10} {megabytes:3} {compare(sys.argv[1], path)}", flush=True)


if __name__ == "__main__":
    main()
