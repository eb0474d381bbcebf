"""Replaces a model's random draws by their most likely values."""

import copy

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array

from fusegrad.importer.graph import is_of_its_domain


def mode_of(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The nodes that stand for this one. Any other stays, as does a uniform draw."""
    if not is_of_its_domain(node) or not node.output:
        return [node]
    given = {it.name: it for it in node.attribute}
    unset = onnx.AttributeProto()
    if node.op_type == "Multinomial" and given.get("sample_size", unset).i <= 1:
        return [make_node("ArgMax", node.input, node.output, node.name, axis=1, keepdims=1)]
    if node.op_type not in ("RandomNormal", "RandomNormalLike"):
        return [node]

    shape, means = (f"{node.output[0]}:{step}" for step in ("shape", "means"))
    if node.input:
        sized = make_node("Shape", node.input, [shape], node.name)
    else:
        extents = from_array(np.array(given.get("shape", unset).ints, np.int64))
        sized = make_node("Constant", [], [shape], node.name, value=extents)
    mean = from_array(np.array([given.get("mean", unset).f], "f"))
    filled = make_node("ConstantOfShape", [shape], [means], node.name, value=mean)
    if node.input and "dtype" not in given:
        return [sized, filled, make_node("CastLike", [means, *node.input], node.output, node.name)]
    dtype = given.get("dtype", unset).i or mean.data_type
    return [sized, filled, make_node("Cast", [means], node.output, node.name, to=dtype)]


def without_draws(whole: onnx.ModelProto) -> onnx.ModelProto:
    model = copy.deepcopy(whole)
    del model.graph.node[:]
    model.graph.node.extend(new for node in whole.graph.node for new in mode_of(node))
    return model
