"""What ONNX's own cases lack, against ONNX Runtime: NaN, infinities, integers and old opsets."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from harness import Case, imported, wrong_among

onnxruntime.set_default_logger_severity(3)  # Some constants are not used.
VALUES = {
    "float": np.float32([np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, -2.5, 100, -80, 1e-9, 1e30]),
    "int64": np.int64([0, 1, -1, 2, -2, 7, -7, 100, 2**24, 2**24 + 1, -(2**24) - 1, 2**31]),
    "int32": np.int32([0, 1, -1, 2, -2, 7, -7, 100, 2**24, 2**24 + 1, 1 - 2**31, 2**31 - 1]),
    "uint8": np.uint8([0, 1, 2, 3, 7, 16, 17, 100, 127, 128, 200, 255]),
    "int8": np.int8([0, 1, -1, 2, -2, 7, -7, 16, 17, 100, 127, -128]),
}
VALUES["double"] = VALUES["float"].astype("d")

# The nodes, and the types of a and b, which hold each pair of values. `rows` has a row for each.
GRAPHS = [
    *((f"y = {it}(a, b)", "float int32 uint8") for it in ["Add", "Sub", "Mul", "Min", "Max"]),
    *((f"y = {it}(a)", "float int8") for it in ["Abs", "Neg", "Sign", "Relu"]),
    *((f"y = {it}(a)", "float") for it in ["Softplus", "Softsign", "Mish", "Gelu", "Round"]),
    *((f"y = Cast<to = {it}>(a)", "int64") for it in [2, 3, 6, 9]),
    *((f"y = {it}(rows)", "float") for it in ["Softmax", "LogSoftmax"]),
    ("y = Pow(a, b)", "float"),
    ("y = PRelu(a, b)", "float"),
    ("z = Equal(b, zero) c = Where(z, one, b) y = Div(a, c)", "int64 int32 uint8"),
    ("y = Clip(a, one)", "float double int32"),
    ("y = Clip(a, , one)", "float"),
    ("y = Clip(a, one, zero)", "float"),
    ("p = Less(a, b) y = CastLike(a, p)", "float int64"),
    ("s = Abs(a) t = Add(s, one) y = Div(a, t)", "float int64"),
    ("y = ReduceLogSumExp(rows, last)", "float double"),
    ("y = ArgMax<axis = 1>(rows)", "float double int32"),
    ("y = ArgMax<axis = 0>(rows)", "float"),
    ("l = Constant<value = float[2] {1e9, 1e9}>() s = Softmax(l) y = Mul(rows, s)", "float"),
]


def parsed(opset: int, graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {graph}')


def cases_in(folder: Path) -> Iterator[Case]:
    graphs = [(nodes, kind) for nodes, kinds in GRAPHS for kind in kinds.split()]
    for number, (nodes, kind) in enumerate(graphs):
        a, b = (it.ravel() for it in np.meshgrid(VALUES[kind], VALUES[kind]))
        inputs = {"rows": np.stack([a, b], 1)} if "rows" in nodes else {"a": a, "b": b}
        given = ", ".join(f"{kind}{list(array.shape)} {name}" for name, array in inputs.items())
        constants = f"<{kind} zero = {{0}}, {kind} one = {{1}}, int64[1] last = {{1}}>"
        model = parsed(20, f"({given}) => (y) {constants} {{ {nodes} }}")
        expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
        name = f"{model.graph.node[-1].op_type}_{kind}_{number}"
        assert imported(model, folder, name) == 0
        yield Case(name, list(inputs.values()), expected, by_elements=True)


def test_special_values_give_what_the_runtime_gives(tmp_path: Path) -> None:
    assert wrong_among(list(cases_in(tmp_path)), tmp_path, 1e-5) == []


@pytest.mark.parametrize(
    ("opset", "kind", "nodes", "said"),
    [
        (9, "float", "y, m, v, n, w = BatchNormalization(x, c, c, c, c)", "training mode"),
        (6, "float", "y = BatchNormalization(x, c, c, c, c)", "training mode"),
        (6, "float", "y = Dropout(x)", "training mode"),
        (6, "float", "y = Less<broadcast = 1, axis = 0>(x, c)", "axis = 0"),
        (13, "uint64", "y = Sub(x, c)", "may not fit"),
        (13, "int64", "y = ReduceL2(x)", "on integers"),
    ],
)
def test_what_would_change_its_meaning_is_refused(
    opset: int, kind: str, nodes: str, said: str, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    graph = f"({kind}[2, 2] x) => (y) <{kind}[2] c = {{1, 2}}> {{ {nodes} }}"
    assert imported(parsed(opset, graph), tmp_path) == 1
    assert said in capsys.readouterr().err
