"""Runs an ONNX graph's nodes on constants and expressions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx.reference import ReferenceEvaluator

from fusegrad.files import Refusal
from fusegrad.importer import indexing, recurrent  # noqa: F401 (They and their imports fill RULES.)
from fusegrad.importer.elementwise import TESTS
from fusegrad.importer.integers import converts_to, wrapped
from fusegrad.importer.node import RULES, Node
from fusegrad.importer.patterns import recognised
from fusegrad.importer.ties import Ties
from fusegrad.importer.values import (
    Constant,
    Tensor,
    Value,
    checked_shape,
)

ONLY_ON_CONSTANTS = {"Constant", "If", "ReduceProd", "Trilu"}
# Their rules take constants too, and check a size before it is allocated.
OWN_FOLDING = {"Cast", "CastLike", "ConstantOfShape", "Expand", "Identity", "Range", "Tile"}
# The reference lacks their old forms.
OWN_FOLDING |= {"BatchNormalization", "LogSoftmax", "Softmax", "Scaler"}
KEEP_NAME = {"Concat", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}
MOVES = KEEP_NAME | {"Flatten", "Gather"}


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


def is_of_its_domain(node: onnx.NodeProto) -> bool:
    return node.domain in (["ai.onnx.ml"] if node.op_type == "Scaler" else ["", "ai.onnx"])


def type_of_results(node: Node) -> np.dtype:
    if node.operator in ("Cast", "CastLike"):
        return converts_to(node)
    if node.operator == "Scaler":
        return np.dtype("f")
    if node.operator == "ArgMax" or node.operator in TESTS:
        return np.dtype(bool if node.operator in TESTS else np.int64)
    return node.types[1 if node.operator == "Where" else 0]


def folded(node: Node, proto: onnx.NodeProto) -> list[Constant]:
    inputs = {name: node.constant(i) for i, name in enumerate(proto.input) if name}
    outputs = [onnx.ValueInfoProto(name=name) for name in proto.output if name]
    alone = onnx.helper.make_graph([proto], "", [], outputs)
    evaluator = ReferenceEvaluator(alone, opsets={proto.domain: node.opset})

    def run(changed: dict[str, Any]) -> list[np.ndarray]:
        feeds = {name: it.array for name, it in inputs.items()} | changed
        return [np.asarray(array) for array in evaluator.run(None, feeds)]

    name = node.constant(0).name if node.operator in KEEP_NAME else ""
    results = [Constant(array, name) for array in run({})]
    sources = {name: it for name, it in inputs.items() if it.cells is not None}
    data = proto.input if node.operator == "Concat" else proto.input[:1]
    if node.operator in MOVES and sources.keys() >= set(data):
        moved = run({name: it.cells for name, it in sources.items()})
        for result, cells in zip(results, moved, strict=True):
            result.cells = cells
    elif results[0].array.dtype.kind not in "iub":  # A weight that is scaled or masked stays one.
        alike = (it.cells for it in sources.values() if it.shape == results[0].shape != ())
        results[0].cells = next(alike, None)
    for result in results:
        result.is_trained = result.cells is not None and any(
            it.is_trained for it in sources.values()
        )
    return results


class Reader:
    def __init__(self, folder: Path, opset: int) -> None:
        self.folder, self.opset = folder.resolve(), opset
        self.values: dict[str, Value] = {}
        self.types: dict[str, np.dtype] = {}  # of those that are no constants
        self.ties = Ties()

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

    def arrays_of(self, graph: onnx.GraphProto) -> dict[str, np.ndarray]:
        return {tensor.name: self.array_of(tensor) for tensor in graph.initializer}

    def type_of(self, name: str) -> np.dtype:
        value = self.values.get(name)
        return (
            value.array.dtype
            if isinstance(value, Constant)
            else self.types.get(name, np.dtype("f"))
        )

    def run(self, graph: onnx.GraphProto, arrays: dict[str, np.ndarray]) -> list[Value]:
        nodes, read = needed(graph)
        known = RULES.keys() | ONLY_ON_CONSTANTS
        foreign = [it for it in nodes if not is_of_its_domain(it) or it.op_type not in known]
        if foreign:
            firsts = {node.op_type: described(node) for node in reversed(foreign)}
            raise Refusal(f"fusegrad does not support {'; nor '.join(reversed(firsts.values()))}")
        for name, array in arrays.items():
            self.values[name] = self.ties.value_of(name, Constant(array, name))
            self.types[name] = array.dtype
        for node in nodes:
            try:
                with np.errstate(all="ignore"):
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
            list(proto.output),
            self.opset,
            [self.value(name) if name else None for name in proto.input],
            [self.type_of(name) for name in proto.input],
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
            branch = node.get("then_branch" if node.constant(0).array.item() else "else_branch")
            results = self.run(branch, self.arrays_of(branch))
            self.types.update(
                zip(node.outputs, (self.type_of(it.name) for it in branch.output), strict=False)
            )
            return results
        if node.operator == "Constant" and "value" in node.attributes:
            self.types[node.outputs[0]] = node.get("value").dtype
            return [self.ties.value_of(node.outputs[0], Constant(node.get("value")))]
        on_constants = not any(isinstance(value, Tensor) for value in node.inputs)
        if node.operator in ONLY_ON_CONSTANTS or (
            on_constants and node.operator not in OWN_FOLDING
        ):
            return folded(node, proto)
        result, dtype = RULES[node.operator](node), type_of_results(node)
        self.types.update(dict.fromkeys(node.outputs, dtype))
        if isinstance(result, Tensor) and result not in node.inputs:
            origin = result.origin or (node.operator, *node.inputs)
            result = recognised(replace(result, origin=origin), node.name)
        if isinstance(result, Tensor):
            return [wrapped(result, node, dtype)]
        return [result] if isinstance(result, Constant) else result
