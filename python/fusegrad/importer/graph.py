"""Reads an ONNX file, and runs its nodes on constants and expressions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx.reference import ReferenceEvaluator

from fusegrad.files import Refusal
from fusegrad.importer import recurrent  # noqa: F401 (It and its imports fill RULES.)
from fusegrad.importer.elementwise import cast
from fusegrad.importer.node import RULES, Node
from fusegrad.importer.patterns import recognised
from fusegrad.importer.values import (
    Code,
    Constant,
    Tensor,
    Value,
    checked_shape,
    element_of,
    stored,
)

ONLY_ON_CONSTANTS = {"Constant", "If", "Mod", "ReduceProd", "ScatterND", "Trilu"}
# Their rules take constants too, and check a size before it is allocated.
OWN_FOLDING = {"Cast", "CastLike", "ConstantOfShape", "Expand", "Identity", "Range", "Tile"}
OWN_FOLDING |= {
    "BatchNormalization",
    "LogSoftmax",
    "Softmax",
}  # The reference lacks their old forms.
KEEP_NAME = {"Concat", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}


@dataclass
class Model:
    inputs: list[tuple[str, Tensor, Code]]  # a name, its value, and the argument that gives it
    outputs: list[tuple[str, Tensor]]


def described(node: onnx.NodeProto) -> str:
    operator = ".".join(filter(None, [node.domain, node.op_type]))
    return f"the operator {operator!r}, in the node {node.name or ','.join(node.output)!r}"


def needed(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that lead to an output, and the names that they read."""
    nodes, read = [], {output.name for output in graph.output}
    for node in reversed(graph.node):
        if read.intersection(filter(None, node.output)):
            nodes.append(node)
            read.update(node.input, *(needed(it.g)[1] for it in node.attribute))
    return nodes[::-1], read


class Reader:
    def __init__(self, folder: Path, opset: int) -> None:
        self.folder, self.opset = folder.resolve(), opset
        self.values: dict[str, Value] = {}

    def array_of(self, tensor: onnx.TensorProto) -> np.ndarray:
        checked_shape(tensor.dims)
        for entry in tensor.external_data:
            if (
                entry.key == "location"
                and self.folder not in (self.folder / entry.value).resolve().parents
            ):
                raise Refusal(f"the data {entry.value!r} lies outside the model's folder")
        try:
            return onnx.numpy_helper.to_array(tensor, str(self.folder))
        except (onnx.checker.ValidationError, ValueError) as error:
            raise Refusal(f"the tensor {tensor.name!r} cannot be read: {str(error)!r}") from None

    def attribute(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.attribute(item) for item in value]
        if isinstance(value, onnx.TensorProto):
            return self.array_of(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def run(self, graph: onnx.GraphProto) -> list[Value]:
        nodes, read = needed(graph)
        known = RULES.keys() | ONLY_ON_CONSTANTS
        foreign = [
            it for it in nodes if it.domain not in ("", "ai.onnx") or it.op_type not in known
        ]
        if foreign:
            firsts = {node.op_type: described(node) for node in reversed(foreign)}
            raise Refusal(f"fusegrad does not support {'; nor '.join(reversed(firsts.values()))}")
        for tensor in graph.initializer:
            self.values[tensor.name] = Constant(self.array_of(tensor), tensor.name)
        for node in nodes:
            try:
                self.step(node, read)
            except Refusal as refusal:
                raise Refusal(f"{described(node)}: {refusal}") from None
            except Exception as error:  # NumPy and the reference raise many kinds.
                raise Refusal(f"{described(node)}, is malformed: {error!r}") from None
        return [self.value(output.name) for output in graph.output]

    def value(self, name: str) -> Value:
        if name not in self.values:
            raise Refusal(f"nothing before it gives the value {name!r}")
        return self.values[name]

    def step(self, proto: onnx.NodeProto, read: set[str]) -> None:
        node = Node(
            proto.op_type,
            proto.name,
            proto.output[0],
            self.opset,
            [self.value(name) if name else None for name in proto.input],
            {
                it.name: self.attribute(onnx.helper.get_attribute_value(it))
                for it in proto.attribute
            },
            [name in read and name != "" for name in proto.output],
        )
        results = dict(zip(proto.output, self.results(node, proto), strict=False))
        for name, wanted in zip(proto.output, node.wanted, strict=True):
            if (result := results.get(name)) is not None:
                self.values[name] = result
            elif wanted:
                raise Refusal(f"its output {name!r} is not supported")

    def results(self, node: Node, proto: onnx.NodeProto) -> Iterable[Value | None]:
        if node.operator == "If":
            return self.run(
                node.get("then_branch" if node.constant(0).array.item() else "else_branch")
            )
        if node.operator == "Constant" and "value" in node.attributes:
            return [Constant(node.get("value"))]
        on_constants = not any(isinstance(value, Tensor) for value in node.inputs)
        if node.operator in ONLY_ON_CONSTANTS or (
            on_constants and node.operator not in OWN_FOLDING
        ):
            feeds = {name: node.constant(i).array for i, name in enumerate(proto.input) if name}
            outputs = [onnx.ValueInfoProto(name=name) for name in proto.output if name]
            alone = onnx.helper.make_graph([proto], "", [], outputs)
            with np.errstate(all="ignore"):
                arrays = ReferenceEvaluator(alone, opsets={proto.domain: self.opset}).run(
                    None, feeds
                )
            name = node.constant(0).name if node.operator in KEEP_NAME else ""
            return [Constant(np.asarray(array), name) for array in arrays]
        result = RULES[node.operator](node)
        if isinstance(result, Tensor) and result not in node.inputs:
            origin = result.origin or (node.operator, *node.inputs)
            return [recognised(replace(result, origin=origin), node.name)]
        return [result] if isinstance(result, Tensor | Constant) else result


def input_of(given: onnx.ValueInfoProto, extents: dict[str, int]) -> tuple[str, Tensor, Code]:
    kind = given.type.tensor_type
    if not kind.HasField("shape") or not kind.elem_type:
        raise Refusal(f"the input {given.name!r} is no tensor with a stated shape")
    shape = checked_shape(
        max(it.dim_value, 0) or extents.get(it.dim_param, 1) for it in kind.shape.dim
    )
    element = element_of(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
    tensor = Tensor(argument := Code(""), shape, element)
    return given.name, cast(tensor, element, always=element == "fg::Index"), argument


def read_model(path: Path, extents: dict[str, int]) -> Model:
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise Refusal("it is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    try:
        model = onnx.load_model_from_string(data)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        (opset,) = {it.version for it in model.opset_import if it.domain in ("", "ai.onnx")}
    except Exception:
        raise Refusal("it is no whole ONNX file; PyTorch's own take `fusegrad convert`") from None

    weights = {tensor.name for tensor in model.graph.initializer}
    given = [value for value in model.graph.input if value.name not in weights]
    symbols = {it.dim_param for value in given for it in value.type.tensor_type.shape.dim} - {""}
    if unknown := extents.keys() - symbols:
        raise Refusal(f"it has no symbolic axis {min(unknown)!r}, but {sorted(symbols)}")
    if not given or not model.graph.output:
        raise Refusal("it has no input or no output")
    inputs = [input_of(value, extents) for value in given]
    reader = Reader(path.parent, opset)
    reader.values = {name: tensor for name, tensor, _ in inputs}
    outputs = [
        value if isinstance(value, Tensor) else stored(value).then("fg::lift($1, $0)", inputs[0][2])
        for value in reader.run(model.graph)
    ]
    for symbol in sorted(symbols - extents.keys()):
        print(f"the axis {symbol!r} is taken as 1; --dim gives another extent")
    return Model(inputs, list(zip((it.name for it in model.graph.output), outputs, strict=True)))
