"""Files that are odd, hostile or beyond the importer."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest
from fusegrad.cli import main
from harness import Case, imported, wrong_among
from onnx import helper
from onnx.reference import ReferenceEvaluator

RNG = np.random.default_rng(0)
Capture = pytest.CaptureFixture[str]


def model_of(nodes: list, inputs: dict, outputs: list[str], **weights: object) -> onnx.ModelProto:
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info(name, 1, shape) for name, shape in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(it), name) for name, it in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def numbers(*shape: int) -> np.ndarray:
    return RNG.normal(size=shape).astype("f")


def layer(x: str = "x", y: str = "y", weight: str = "w", batch: object = 1) -> onnx.ModelProto:
    nodes = [helper.make_node("MatMul", [x, weight], [y], name=weight)]
    return model_of(nodes, {x: [batch, 3]}, [y], **{weight: numbers(3, 300)})


def case_of(model: onnx.ModelProto, folder: Path, name: str, x: np.ndarray, *options: str) -> Case:
    assert imported(model, folder, name, *options) == 0
    return Case(name, [x], ReferenceEvaluator(model).run(None, {model.graph.input[0].name: x}))


def test_odd_graphs_give_the_reference_results(tmp_path: Path) -> None:
    code = '*/ "); \\\n#include <x>\n$0 {0} int main() {} // é'
    hostile = layer(code, "class", f"{code}.weight")
    helper.set_model_props(hostile, {code: code})
    hostile.doc_string = code

    tied = [helper.make_node("MatMul", [f"x{i}", f"w{i % 40}"], [f"x{i + 1}"]) for i in range(50)]
    weights = {f"w{i}": numbers(2, 2) for i in range(40)}
    orders = list(itertools.permutations(range(4)))
    turns = [helper.make_node("Transpose", ["x"], [f"y{order}"], perm=order) for order in orders]
    looks = [
        helper.make_node("Slice", ["x", "start", "end", "axes", "step"], ["odd"]),
        helper.make_node("Gather", ["x", "axes"], ["time"]),
        helper.make_node("Cast", ["time"], ["row"], to=onnx.TensorProto.INT64),
        helper.make_node("Gather", ["motion", "row"], ["pose"]),
    ]
    cuts = {"start": [1], "end": [600], "axes": [0], "step": [2], "motion": numbers(700, 3)}
    cases = [
        case_of(
            model_of(looks, {"x": [600]}, ["odd", "pose"], **cuts),
            tmp_path,
            "Looks",
            np.arange(-2, 598, dtype="f"),
        ),
        case_of(hostile, tmp_path, "Hostile", numbers(1, 3)),
        case_of(layer("NULL", "errno", "Linux"), tmp_path, "Macros", numbers(1, 3)),
        case_of(layer(batch="n"), tmp_path, "Rows", numbers(4, 3), "--dim", "n=4"),
        case_of(
            model_of(tied, {"x0": [2]}, ["x50"], **weights), tmp_path, "Deep", numbers(2), "--embed"
        ),
        case_of(
            model_of(turns, {"x": [2, 3, 4, 5]}, [f"y{order}" for order in orders]),
            tmp_path,
            "Turns",
            numbers(2, 3, 4, 5),
        ),
    ]
    assert "<x>" not in (tmp_path / "Hostile.hpp").read_text()
    assert (tmp_path / "Deep.hpp").read_text().count("fg::Linear") == 40
    assert wrong_among(cases, tmp_path, 1e-5) == []


def test_types_and_layouts(tmp_path: Path) -> None:
    node, x = helper.make_node, np.float32([[0.5, 1.5, 2.5], [-1, 0, 2], [3, 1, -2]])
    nodes = [
        node("Pow", ["x", "powers"], ["raised"]),
        node("ReduceMean", ["raised"], ["mean"]),
        node("Greater", ["x", "zero"], ["positive"]),
        node("Where", ["positive", "odd", "even"], ["chosen"]),
        node("Sub", ["chosen", "even"], ["ones"]),
        node("LayerNormalization", ["x", "column", "column"], ["by_rows"]),
        node("Reshape", ["x", "shape"], ["image"]),
        node("Conv", ["image", "kernel"], ["keras"], pads=[0, 1, 0, 0], strides=[1, 2]),
    ]
    weights = {"powers": [1, 2, 3], "zero": np.float32(0), "odd": 2**24 + 1, "even": 2**24}
    weights |= {"column": numbers(3, 1), "shape": [1, 3, 1, 3], "kernel": numbers(2, 3, 1, 2)}
    model = model_of(nodes, {"x": [3, 3]}, ["mean", "ones", "by_rows", "keras"], **weights)

    nodes = [
        node("Softmax", ["logits"], ["soft"]),
        node("Pad", ["x"], ["y"], pads=[0, 0, 0, 1], value=1.5),
    ]
    old = model_of(nodes, {"x": [3, 3]}, ["soft", "y"], logits=np.zeros((1, 2, 3), "f"))
    old.opset_import[0].version = 9
    assert imported(old, tmp_path, "Old") == 0
    expected = [np.full(6, 1 / 6), np.hstack([x, np.full((3, 1), 1.5)])]
    cases = [case_of(model, tmp_path, "Types", x), Case("Old", [x], expected)]
    assert wrong_among(cases, tmp_path, 1e-5) == []


def test_assignments_pads_and_scalers(tmp_path: Path) -> None:
    node, x = helper.make_node, numbers(2, 4)
    nodes = [
        node("Slice", ["x", "start", "end", "axes"], ["left"]),
        node("ScatterND", ["x", "places", "left"], ["assigned"]),
        node("Pad", ["x", "pads"], ["mirrored"], mode="reflect"),
        node("Greater", ["left", "zero"], ["positive"]),
        node("Cast", ["positive"], ["chosen"], to=onnx.TensorProto.INT64),
        node("GatherND", ["x", "chosen"], ["elements"]),
        node(
            "Scaler",
            ["x"],
            ["scaled"],
            domain="ai.onnx.ml",
            offset=[1.0, 2.0, 3.0, 4.0],
            scale=[0.5],
        ),
    ]
    places = [[[row, column] for column in (2, -1)] for row in range(2)]
    weights = {"start": [0], "end": [2], "axes": [1], "places": places, "pads": [1, 3, 0, 2]}
    outputs = ["assigned", "mirrored", "elements", "scaled"]
    model = model_of(nodes, {"x": [2, 4]}, outputs, zero=np.float32(0), **weights)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    assert wrong_among([case_of(model, tmp_path, "More", x)], tmp_path, 1e-5) == []


def test_only_some_outputs(tmp_path: Path, capsys: Capture) -> None:
    nodes = [
        helper.make_node("Tanh", ["x"], ["mean"]),
        helper.make_node("RandomNormalLike", ["mean"], ["noise"]),
        helper.make_node("Mul", ["noise", "mask"], ["action"]),
    ]
    model = model_of(
        nodes, {"mask": [1, 3], "x": [None, 3]}, ["version", "action", "mean"], version=[3.0]
    )
    onnx.save(model, file := tmp_path / "agent.onnx")
    assert "The outputs ['version', 'mean'] would import" in refusal(file, capsys)
    assert "no output 'men', but ['version'," in refusal(file, capsys, "--output", "men")
    assert imported(model, tmp_path, "One", "--output", "mean") == 0
    assert "the axis 'x:0' is taken as 1" in capsys.readouterr().out
    assert imported(model, tmp_path, "Two", "--output=mean", "--output=version", "--dim=x:0=2") == 0
    x = numbers(2, 3)
    cases = [Case("One", [x[0]], [np.tanh(x[0])]), Case("Two", [x], [np.tanh(x), np.array(3.0)])]
    assert wrong_among(cases, tmp_path, 1e-5) == []


def test_likeliest_values_for_random_draws(tmp_path: Path, capsys: Capture) -> None:
    nodes = [
        helper.make_node("RandomNormalLike", ["x"], ["noise"]),
        helper.make_node("RandomNormal", [], ["gust"], shape=[2, 1], mean=0.5, scale=3.0),
        helper.make_node("Sum", ["noise", "x", "gust"], ["sum"]),
        helper.make_node("Tanh", ["sum"], ["action"]),
        helper.make_node("Multinomial", ["x"], ["choice"]),
    ]
    model = model_of(nodes, {"x": [2, 3]}, ["action", "choice"])
    onnx.save(model, file := tmp_path / "agent.onnx")
    assert "With --deterministic it would import" in refusal(file, capsys)
    assert imported(model, tmp_path, "Agent", "--deterministic") == 0
    x = np.array([[0.1, 0.9, -0.4], [-0.3, -0.8, 0.2]], "f")
    case = Case("Agent", [x], [np.tanh(x + 0.5), np.array([1, 2])])
    assert wrong_among([case], tmp_path, 1e-5) == []

    # These have no single likeliest value.
    for kind, attributes in [("RandomUniformLike", {}), ("Multinomial", {"sample_size": 2})]:
        node = helper.make_node(kind, ["x"], ["y"], **attributes)
        onnx.save(model_of([node], {"x": [2, 3]}, ["y"]), file)
        assert "--deterministic" not in refusal(file, capsys)
        assert f"the operator {kind!r}" in refusal(file, capsys, "--deterministic")


def refusal(file: Path, capsys: Capture, *options: str) -> str:
    out = file.parent / "out"
    assert main(["import", str(file), "--out", str(out), *options]) == 1
    assert not out.exists()
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("node", "said"),
    [
        (helper.make_node("TopK", ["x", "k"], ["y"], "best"), "'TopK', in the node 'best'"),
        (helper.make_node("Relu", ["x"], ["y"], domain="mine"), "'mine.Relu'"),
        (helper.make_node("Reshape", ["k", "x"], ["y"]), "must be a constant"),
        (helper.make_node("Expand", ["x", "k"], ["y"]), "past the limit"),
        (helper.make_node("Add", ["x", "absent"], ["y"]), "'absent'"),
        (helper.make_node("Transpose", ["x"], ["y"], perm=[0, 5]), "malformed"),
    ],
)
def test_a_bad_node_is_named(
    node: onnx.NodeProto, said: str, tmp_path: Path, capsys: Capture
) -> None:
    onnx.save(model_of([node], {"x": [1, 3]}, ["y"], k=[10**12, 3]), file := tmp_path / "bad.onnx")
    assert said in refusal(file, capsys)


def test_bad_files_and_options(tmp_path: Path, capsys: Capture) -> None:
    file = tmp_path / "policy.onnx"
    assert "No such file" in refusal(file, capsys)
    whole = layer(batch="n").SerializeToString()
    for data, said in (
        (b"", "no whole"),
        (whole[:900], "no whole"),
        (b"version https://git-lfs", "LFS"),
    ):
        file.write_bytes(data)
        assert said in refusal(file, capsys)
    file.write_bytes(whole)
    assert "no free C++ identifier" in refusal(file, capsys, "--name", "../x")
    assert "no symbolic axis 'm', but ['n']" in refusal(file, capsys, "--dim", "m=2")


def test_external_data_comes_only_from_the_folder(tmp_path: Path, capsys: Capture) -> None:
    (folder := tmp_path / "model").mkdir()
    file = folder / "policy.onnx"
    onnx.save(layer(), file, save_as_external_data=True, location="policy.data")
    assert main(["import", str(file), "--out", str(tmp_path)]) == 0

    outside = (folder / "policy.data").rename(tmp_path / "outside.data")
    assert "cannot be read" in refusal(file, capsys)
    (folder / "link.data").symlink_to(outside)
    model = onnx.load(file, load_external_data=False)
    for location in "../outside.data", str(outside), "link.data":
        model.graph.initializer[0].external_data[0].value = location
        file.write_bytes(model.SerializeToString())
        assert "outside the model's folder" in refusal(file, capsys)


@pytest.mark.parametrize("name", ["EOF", "NULL", "FILE", "time", "y0", "FG_VERSION", "module"])
def test_a_name_that_cpp_has_is_refused(name: str, tmp_path: Path, capsys: Capture) -> None:
    onnx.save(layer(), file := tmp_path / "policy.onnx")
    assert "no free C++ identifier" in refusal(file, capsys, "--name", name)


def test_only_its_own_unchanged_files_are_replaced(tmp_path: Path, capsys: Capture) -> None:
    header, weights = tmp_path / "Policy.hpp", tmp_path / "Policy.safetensors"
    assert imported(layer(), tmp_path) == 0
    header.write_bytes(header.read_bytes().replace(b"\n", b"\r\n"))
    assert imported(layer(), tmp_path, "Policy", "--embed") == 0
    header.unlink()  # as CMake does when a rule changes
    assert imported(layer(), tmp_path) == 0

    for file in header, weights:
        file.write_bytes(file.read_bytes()[:-4] + b"mine")
        before = header.read_bytes(), weights.read_bytes()
        assert imported(layer(), tmp_path) == 1
        assert f"replace {file}, which" in capsys.readouterr().err
        assert (header.read_bytes(), weights.read_bytes()) == before
        assert imported(layer(), tmp_path, "Policy", "--force") == 0
        assert not file.read_bytes().endswith(b"mine")
