"""Races exported C against the library, and against CasADi's own generated code."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import casadi
import numpy as np
import safetensors.numpy

HERE = Path(__file__).resolve().parent
CXX = f"g++ -std=c++20 -O2 -march=native -I{HERE.parent / 'include'}"
CC = "gcc -O3 -march=native"
CALLS = 200  # in one call from Python


def seconds_of(command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command.split(), check=True)
    return time.perf_counter() - start


def race_the_library() -> None:
    calls = (
        f'#include "{name}.h"\nvoid run_{name}(const float* x, float* y) {{ {name}(x, y); }}\n'
        for name in ("policy", "latency")
    )
    Path("calls.c").write_text("".join(calls))
    seconds_of(f"{CC} -c calls.c")
    seconds_of(f"{CXX} {HERE / 'exports.cpp'} calls.o -o race")
    seconds_of("./race")


def their_jacobian(name: str, forward: bool) -> Any:
    weights = safetensors.numpy.load_file("dynamics.safetensors")
    y = x = casadi.MX.sym("x", 6)
    for layer in range(0, len(weights), 2):
        weight, bias = (weights[f"{layer}.{part}"].astype("d") for part in ("weight", "bias"))
        y = casadi.DM(weight) @ (casadi.tanh(y) if layer else y) + bias
    net = casadi.Function("net", [x], [y], {"ad_weight": 0 if forward else 1})
    casadi.Function(name, [x], [net.jacobian()(x, casadi.MX(4, 1))]).generate(f"{name}.c")
    seconds_of(f"{CC} -shared -fPIC {name}.c -o {name}.so -lm")
    return casadi.external(name, f"./{name}.so")


def race_casadi() -> None:
    compiling = seconds_of(f"{CC} -shared -fPIC dynamics.c -o dynamics.so -lm")
    x = casadi.MX.sym("x", 6)
    ours = casadi.Function(
        "ours", [x], [casadi.jacobian(casadi.external("dynamics", "./dynamics.so")(x), x)]
    )
    forms = [
        it.map(CALLS) for it in (ours, their_jacobian("forth", True), their_jacobian("back", False))
    ]
    points = casadi.DM(np.random.default_rng(0).normal(size=(6, CALLS)))
    np.testing.assert_allclose(forms[0](points), forms[1](points), atol=1e-13)
    turns: list[list[float]] = [[] for _ in forms]
    for _ in range(21):
        for form, own in zip(forms, turns, strict=True):
            start = time.perf_counter()
            form(points)
            own.append((time.perf_counter() - start) / CALLS * 1e6)
    us, *theirs = map(statistics.median, turns)
    record = {"workload": "exports", "name": "jacobian", "us": us, "compile_s": compiling}
    print(json.dumps(record | {"peers": {"CasADi": min(theirs) / us}}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        seconds_of(f"{CXX} -O0 -DFG_OPTIMIZE_DEBUG=0 {HERE / 'write_exports.cpp'} -o write")
        seconds_of("./write")
        race_the_library()
        race_casadi()
