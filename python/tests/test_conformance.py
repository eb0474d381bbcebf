"""ONNX's own cases. Inputs that must be constants, such as shapes and kernels, are made so."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from fusegrad.importer.graph import RULES
from harness import Case, imported, wrong_among
from onnx.backend.test.case.node import collect_testcases

TYPES = {"float32", "float64", "int32", "int64", "bool"}
WEIGHTED = {"BatchNormalization", "Conv", "Dropout", "GRU", "LSTM", "Pad", "RNN", "Range"}
ON_INTEGERS = {
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Min",
    "Max",
    "Equal",
    "Less",
    "Greater",
    "Where",
    "Pow",
    "Mod",
}

# What the manual lists as refused.
REFUSED = re.compile(
    r"dimensions, and only one|peepholes|training|is empty|reduction = |select_last_index"
    r"|its output .* is not supported|a power of integers|a cast to|no input"
)


def prepared(case: object) -> tuple[onnx.ModelProto, list[np.ndarray], list[np.ndarray]] | None:
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = (
        [onnx.numpy_helper.to_array(it) if isinstance(it, onnx.TensorProto) else it for it in part]
        for part in case.data_sets[0]
    )
    if len(model.graph.node) != 1 or model.graph.node[0].op_type not in RULES:
        return None
    if not all(
        isinstance(it, np.ndarray | np.generic) and it.dtype.name in TYPES and it.size < 2000
        for it in inputs + outputs
    ) or not all(it.size for it in [inputs[0], *outputs]):
        return None
    operator, data = model.graph.node[0].op_type, []
    for position, (given, array) in enumerate(zip(model.graph.input, inputs, strict=True)):
        is_shape = array.dtype.kind == "i" and operator not in ON_INTEGERS
        is_data = operator.startswith("Gather") and array.size < 8 and len(case.name) % 2
        if position > 0 and (is_shape or operator in WEIGHTED or array.size == 0) and not is_data:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, given.name))
        else:
            data.append(np.asarray(array))
    return None if operator in ("Range", "ConstantOfShape") else (model, data, outputs)


def test_conformance(
    tmp_path: Path, capsys: pytest.CaptureFixture[str], pytestconfig: pytest.Config
) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        known = [(case.name, parts) for case in collect_testcases() if (parts := prepared(case))]
    cases, surprises = [], []
    for name, (model, inputs, outputs) in known:
        name = name.replace("-", "minus")
        if imported(model, tmp_path, name) == 0:
            cases.append(Case(name, inputs, [np.asarray(it) for it in outputs]))
        elif not REFUSED.search(said := capsys.readouterr().err):
            surprises.append(said)
    assert not surprises, "".join(surprises)
    assert len(cases) > 350
    with capsys.disabled():
        print(f"{len(cases)} of {len(known)} cases are imported")
    wrong = wrong_among(cases[:: pytestconfig.getoption("every")], tmp_path, 1e-5)
    assert not wrong, "\n".join(wrong)
