"""Writes the files that two peers are made from: generate_peers.py FOLDER.

They are CasADi's C for the quadrotor's Jacobians, and the policy for ONNX Runtime.
"""

import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np
import onnx
import quadrotor
from onnx import helper, numpy_helper


def write_c(folder: Path, name: str, inputs: list[Any], jacobian: Any, real: str) -> None:
    """The function gives a dense Jacobian, row by row."""
    function = ca.Function(name, inputs, [ca.densify(jacobian.T)], {"cse": True})
    generator = ca.CodeGenerator(
        f"{name}.cpp", {"casadi_real": real, "cpp": True, "with_header": True}
    )
    generator.add(function)
    generator.generate(f"{folder}/")


def write_jacobians(folder: Path) -> None:
    scalars = ca.SX.sym("point", 16)
    rates = ca.Function("rates", [scalars], [ca.vertcat(*quadrotor.rates(ca, scalars))])
    after = quadrotor.step(scalars[:12], lambda x: rates(ca.vertcat(x, scalars[12:])))
    for real in ["float", "double"]:
        write_c(folder, f"jacobian_{real}", [scalars], ca.jacobian(after, scalars), real)

    widths = list(pairwise(quadrotor.RESIDUAL_WIDTHS))
    point = ca.MX.sym("point", 16)
    layers = [(ca.MX.sym("weight", n, m), ca.MX.sym("bias", n)) for m, n in widths]

    def learned_rates(x: Any) -> Any:
        h = z = ca.vertcat(x, point[12:])
        for weight, bias in layers[:-1]:
            h = ca.tanh(weight @ h + bias)
        return rates(z) + ca.vertcat(ca.MX(6, 1), layers[-1][0] @ h + layers[-1][1])

    jacobian = ca.jacobian(quadrotor.step(point[:12], learned_rates), point)
    write_c(
        folder, "linearize", [point, *(a for layer in layers for a in layer)], jacobian, "double"
    )


def write_policy(path: Path, widths: list[int]) -> None:
    rng = np.random.default_rng(0)
    nodes, weights, value = [], [], "x"
    for i, (m, n) in enumerate(pairwise(widths)):
        if i > 0:
            nodes.append(helper.make_node("Elu", [value], [value := f"h{i}"]))
        for name, shape in [(f"w{i}", (n, m)), (f"b{i}", (n,))]:
            array = rng.uniform(-1, 1, shape) / m**0.5
            weights.append(numpy_helper.from_array(array.astype(np.float32), name))
        result = "y" if i + 2 == len(widths) else f"a{i}"
        nodes.append(helper.make_node("Gemm", [value, f"w{i}", f"b{i}"], [result], transB=1))
        value = result
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width])
        for name, width in [("x", widths[0]), ("y", widths[-1])]
    )
    graph = helper.make_graph(nodes, "policy", [x], [y], weights)
    onnx.save(
        helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path
    )


if __name__ == "__main__":
    write_jacobians(Path(sys.argv[1]))
    write_policy(Path(sys.argv[1]) / "policy.onnx", [48, 512, 256, 128, 12])
