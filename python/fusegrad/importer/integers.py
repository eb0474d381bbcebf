"""Integers have 64 bits in C++. Those that have fewer in the file wrap around as they do there."""

from __future__ import annotations

import numpy as np
import onnx

from fusegrad.files import Refusal
from fusegrad.importer.node import Node
from fusegrad.importer.values import Tensor

MAY_OVERFLOW = {"Abs", "Add", "Div", "Mul", "Neg", "Pow", "PRelu", "ReduceSum", "Sub", "Sum"}


def converts_to(node: Node) -> np.dtype:
    if node.operator == "CastLike":
        return node.types[1]
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(node.get("to")))


def may_overflow(node: Node, dtype: np.dtype) -> bool:
    if node.operator not in ("Cast", "CastLike"):
        return node.operator in MAY_OVERFLOW
    source = node.types[0]
    if source.kind in "iub":
        return not np.can_cast(source, dtype)
    return dtype.itemsize < 4  # ONNX leaves it open, but runtimes convert by way of int32.


def wrapped(result: Tensor, node: Node, dtype: np.dtype) -> Tensor:
    if dtype.kind not in "iu" or dtype == np.int64 or not may_overflow(node, dtype):
        return result
    if dtype == np.uint64 or (dtype == np.uint32 and node.operator in ("Mul", "Pow", "PRelu")):
        raise Refusal(f"its {dtype} result may not fit 64 bits with a sign; cast to int64 first")
    limits = np.iinfo(dtype)
    count, half = limits.max - limits.min + 1, -limits.min
    if half == 0:
        return result.then(f"fg::remainder($0, {count})")
    return result.then(f"(fg::remainder($0 + {half}, {count}) - {half})")
