"""Times load_table and numpy.loadtxt in turns, on the same files: tables.py PROGRAM [--json]."""

import io
import json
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


def compare(program: str, path: Path) -> dict[str, float]:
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
    return {"ms": 1e3 * own, "ratio": other / own, "mb": round(peak * 1024 / 1e6)}


def main() -> None:
    as_json = "--json" in sys.argv
    if not as_json:
        print("numbers     MB  fusegrad ms  loadtxt over it  peak MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, spelling in SPELLINGS.items():
            for megabytes in (10, 100):
                write(path, megabytes, spelling)
                got = compare(sys.argv[1], path)
                record = {"workload": "load_table", "numbers": name, "file_mb": megabytes, **got}
                figures = f"{got['ms']:12.1f} {got['ratio']:16.2f} {got['mb']:8}"
                print(json.dumps(record) if as_json else f"{name:10} {megabytes:3} {figures}")


if __name__ == "__main__":
    main()
