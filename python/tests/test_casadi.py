"""fg::export_casadi, against CasADi's own copy of the network."""

import subprocess
from pathlib import Path

import casadi
import numpy as np
import pytest
import safetensors.numpy
from harness import compiled

EXPORT = """#include <fusegrad/fusegrad.hpp>
int main() {
  fg::Rng rng{1};
  const auto net = fg::init<fg::Mlp<fg::Tanh, 3, 37, 20, 2>>(rng);
  fg::save("net.safetensors", net);
  fg::export_casadi("net.c", "net", net);
}
"""


@pytest.fixture(scope="module")
def networks(tmp_path_factory: pytest.TempPathFactory) -> list[casadi.Function]:
    folder: Path = tmp_path_factory.mktemp("casadi")
    (source := folder / "export.cpp").write_text(EXPORT)
    subprocess.run([compiled(source)], cwd=folder, check=True)
    strict = "-O2 -pedantic -Wall -Wextra -Werror -shared -fPIC net.c -o net.so"
    for compiler in "c++ -x c++ -std=c++11", "cc -std=c99":
        subprocess.run([*compiler.split(), *strict.split(), "-lm"], cwd=folder, check=True)

    weights = safetensors.numpy.load_file(folder / "net.safetensors")
    y = x = casadi.SX.sym("x", 3)
    for layer in (0, 2, 4):
        weight, bias = (weights[f"{layer}.{name}"].astype("d") for name in ("weight", "bias"))
        y = weight @ (casadi.tanh(y) if layer else y) + bias
    return [casadi.external("net", str(folder / "net.so")), casadi.Function("own", [x], [y])]


def test_derivatives(networks: list[casadi.Function]) -> None:
    x, w = casadi.MX.sym("x", 3), casadi.MX.sym("w", 2)
    results = []
    for net in networks:
        slopes = casadi.gradient(casadi.dot(w, net(x)), x)
        wanted = [net(x), casadi.jacobian(net(x), x), slopes]
        wanted += [casadi.jacobian(slopes, x), casadi.jacobian(slopes, w)]
        wanted += [casadi.jacobian(net.jacobian()(x, casadi.MX(2, 1)), x)]
        results.append(casadi.Function("all", [x, w], wanted)([0.3, -1, 2], [0.7, -2]))
    for got, expected in zip(*results, strict=True):
        assert abs(expected.full()).max() > 1e-3
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-13)


def test_ipopt_finds_the_same_optimum(networks: list[casadi.Function]) -> None:
    solutions = []
    for net in networks:
        problem = casadi.Opti()
        states, controls = problem.variable(2, 21), problem.variable(1, 20)
        problem.minimize(casadi.sumsqr(states) + 0.1 * casadi.sumsqr(controls))
        problem.subject_to([states[:, 0] == [1, 0], problem.bounded(-1, controls, 1)])
        for t in range(20):
            x, u = states[:, t], controls[t]
            rates = casadi.vertcat(x[1], u) + 2 * net(casadi.vertcat(x, u))
            problem.subject_to(states[:, t + 1] == x + 0.2 * rates)
        problem.solver(
            "ipopt", {"print_time": False}, {"print_level": 0, "tol": 1e-10, "sb": "yes"}
        )
        solution = problem.solve()
        solutions.append((solution.value(controls), solution.stats()["iter_count"]))
    np.testing.assert_allclose(solutions[0][0], solutions[1][0], atol=1e-9)
    assert solutions[0][1] == solutions[1][1]  # A wrong Hessian would take other steps.


def implicit_step(net: casadi.Function, method: str) -> casadi.Function:
    x, before, u = casadi.MX.sym("x", 2), casadi.MX.sym("before", 2), casadi.MX.sym("u")
    rates = casadi.vertcat(x[1], u) + net(casadi.vertcat(x, u))
    if method == "newton":
        residual = casadi.Function("residual", [x, before, u], [x - before - 0.1 * rates])
        after = casadi.rootfinder("root", method, residual)(before, before, u)
    else:
        integrator = casadi.integrator("integrator", method, {"x": x, "p": u, "ode": rates}, 0, 0.1)
        after = integrator(x0=before, p=u)["xf"]
    return casadi.Function("step", [before, u], [after])


@pytest.mark.parametrize("method", ["newton", "collocation", "cvodes", "idas"])
def test_second_derivatives_of_implicit_steps(networks: list[casadi.Function], method: str) -> None:
    z, hessians = casadi.MX.sym("z", 3), []
    for net in networks:
        after = implicit_step(net, method)(z[:2], z[2])
        hessian = casadi.hessian(after[0] - 2 * after[1], z)[0]
        hessians.append(casadi.Function("hessian", [z], [hessian])([0.3, -1, 2]).full())
    assert abs(hessians[1]).max() > 1e-3
    np.testing.assert_allclose(*hessians, rtol=0, atol=1e-7)
