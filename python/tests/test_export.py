"""fg::export_onnx, against ONNX's checker and ONNX Runtime, and back through the importer."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import Case, compiled, imported, wrong_among

NAMES = "mlp doubles actor layers elementwise elementwise_doubles arrays loops recurrent".split()


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    own: Path = tmp_path_factory.mktemp("exported")
    source = Path(shutil.copy(Path(__file__).with_name("exported.cpp"), own))
    with (own / "said").open("w") as said:
        subprocess.run([compiled(source)], cwd=own, check=True, stdout=said)
    return own


def samples_of(folder: Path, name: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The batch of each input, and of each output."""
    graph = onnx.load(folder / f"{name}.onnx").graph
    kinds = [it.type.tensor_type for it in [*graph.input, *graph.output]]
    assert all(kind.shape.dim[0].dim_param == "batch" for kind in kinds)
    *ends, width = np.cumsum([kind.shape.dim[1].dim_value for kind in kinds])
    table = np.loadtxt(folder / f"{name}.txt")
    assert table.shape[1] == width
    parts = [
        part.astype(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
        for part, kind in zip(np.hsplit(table, ends), kinds, strict=True)
    ]
    return parts[: len(graph.input)], parts[len(graph.input) :]


@pytest.mark.parametrize("name", NAMES)
def test_runtime_agrees(folder: Path, name: str) -> None:
    onnx.checker.check_model(folder / f"{name}.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / f"{name}.onnx")
    inputs, outputs = samples_of(folder, name)
    for count in (1, 2, 5):
        feeds = {it.name: x[:count] for it, x in zip(session.get_inputs(), inputs, strict=True)}
        for got, expected in zip(session.run(None, feeds), outputs, strict=True):
            np.testing.assert_allclose(got, expected[:count], rtol=1e-5, atol=1e-5, strict=True)


def test_it_imports_again(folder: Path) -> None:
    cases = []
    for name in NAMES:
        assert imported(onnx.load(folder / f"{name}.onnx"), folder, f"Back_{name}") == 0
        inputs, outputs = samples_of(folder, name)
        cases.append(Case(f"Back_{name}", [x[0] for x in inputs], [y[0] for y in outputs]))
    assert not wrong_among(cases, folder, 1e-5)
    assert "fg::Linear<5, 16> gr" in (folder / "Back_actor.hpp").read_text()


def test_a_person_recognises_it(folder: Path) -> None:
    def graph_of(name: str) -> onnx.GraphProto:
        return onnx.load(folder / f"{name}.onnx").graph

    mlp, actor, recurrent = map(graph_of, ["mlp", "actor", "recurrent"])
    assert [node.op_type for node in mlp.node] == ["Gemm", "Tanh", "Gemm", "Tanh", "Gemm"]
    assert {it.name: it.dims for it in mlp.initializer if it.name.startswith("0")} == {
        "0.weight": [8, 4],
        "0.bias": [8],
    }
    operators = "Sub Div Clip Gemm Elu LayerNormalization LeakyRelu Gemm Softmax LogSoftmax ArgMax"
    assert sorted(node.op_type for node in actor.node) == sorted(operators.split())
    assert {"norm.running_mean", "größe.weight"} <= {it.name for it in actor.initializer}
    assert all(it.data_type == onnx.TensorProto.FLOAT for it in actor.initializer)
    assert [it.name for it in recurrent.input] == ["obs", "h", 'c "in"\n']
    assert [it.name for it in recurrent.output] == ["动作", "head.weight", "c"]


@pytest.mark.parametrize(
    "message",
    [
        "solve: export_onnx cannot write solve, inverse",
        "operation: export_onnx cannot write the operation Opaque",
        "long: export_onnx cannot write a loop of 1000000 steps",
        "hoisted: export_onnx cannot write a loop of 1000000 steps",
        'twice: export_onnx: the name "x" is given twice',
        "count: export_onnx: the model has 1 input, but got 2 names",
        "bytes: export_onnx: the name of input 0 is empty, or is not UTF-8",
        "infinite: export_onnx: bias holds inf",
    ],
)
def test_refusals(folder: Path, message: str) -> None:
    assert message in (folder / "said").read_text()
    assert not (folder / "refused.onnx").exists()
