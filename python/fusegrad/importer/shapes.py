"""Operators that only move elements, or tell a shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fusegrad.files import Refusal
from fusegrad.importer.moves import concatenated, moved
from fusegrad.importer.node import Node, axes_of, rule
from fusegrad.importer.values import (
    Code,
    Constant,
    Tensor,
    Value,
    checked_shape,
    stored,
    template,
)


@rule("Identity")
def identity(node: Node) -> Value:
    return node.value(0)


@rule("Dropout")
def dropout(node: Node) -> Value:
    if node.is_training or (node.optional(2) and node.constant(2).array.any()):
        raise Refusal("it is in training mode; export the model after calling eval()")
    return node.value(0)


@rule("Shape")
def shape(node: Node) -> Constant:
    return Constant(np.array(node.value(0).shape[node.get("start") : node.get("end")], np.int64))


@rule("Size")
def size(node: Node) -> Constant:
    return Constant(np.array(node.value(0).size, np.int64))


@rule("ConstantOfShape")
def constant_of_shape(node: Node) -> Constant:
    value = node.get("value", np.zeros(1, np.float32))
    return Constant(np.full(checked_shape(node.constant(0).array), value.item(), value.dtype))


@rule("Range")
def counted(node: Node) -> Constant:
    start, end, step = (node.constant(i).array for i in range(3))
    checked_shape([max(0, math.ceil((end.item() - start.item()) / step.item()))])
    return Constant(np.arange(start.item(), end.item(), step.item(), start.dtype))


@rule("Reshape")
def reshape(node: Node) -> Value:
    x, extents = node.value(0), node.integers("shape", 1) or []
    if not node.get("allowzero"):
        extents = [extent or x.shape[axis] for axis, extent in enumerate(extents)]
    return moved(x, lambda array: array.reshape(extents))


@rule("Flatten")
def flatten(node: Node) -> Value:
    x = node.value(0)
    return moved(x, lambda array: array.reshape(math.prod(x.shape[: node.get("axis", 1)]), -1))


@rule("Squeeze")
def squeeze(node: Node) -> Value:
    axes = node.integers("axes", 1)
    return moved(node.value(0), lambda array: array.squeeze(tuple(axes) if axes else None))


@rule("Unsqueeze")
def unsqueeze(node: Node) -> Value:
    return moved(node.value(0), lambda array: np.expand_dims(array, node.integers("axes", 1) or []))


@rule("Transpose")
def transpose(node: Node) -> Value:
    return moved(node.value(0), lambda array: array.transpose(node.get("perm")))


@rule("Expand")
def expand(node: Node) -> Value:
    whole = checked_shape(np.broadcast_shapes(node.value(0).shape, tuple(node.constant(1).array)))
    return moved(node.value(0), lambda array: np.broadcast_to(array, whole))


@rule("Tile")
def tile(node: Node) -> Value:
    x, repeats = node.value(0), node.integers("repeats", 1) or []
    whole = checked_shape(a * b for a, b in zip(repeats, x.shape, strict=True))
    apart = [extent for pair in zip(repeats, x.shape, strict=True) for extent in pair]
    ones = [extent for own in x.shape for extent in (1, own)]
    repeated = moved(x, lambda array: np.broadcast_to(array.reshape(ones), apart))
    return moved(repeated, lambda array: array.reshape(whole))


@rule("Slice")
def sliced(node: Node) -> Value:
    x, starts, ends = (
        node.value(0),
        node.integers("starts", 1) or [],
        node.integers("ends", 2) or [],
    )
    axes = axes_of(node.integers("axes", 3) or range(len(starts)), len(x.shape))
    steps = node.integers("steps", 4) or [1] * len(starts)
    cuts = [slice(None)] * len(x.shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        cuts[axis] = slice(max(start, -x.shape[axis]), end, step)
    return moved(x, lambda array: array[tuple(cuts)])


@rule("Split")
def split(node: Node) -> list[Value]:
    x, axis, count = node.value(0), node.axis(0), len(node.wanted)
    sizes = node.integers("split", 1) or [math.ceil(x.shape[axis] / count)] * count
    ends = np.cumsum(sizes)[:-1]

    def part(i: int) -> Value:
        return moved(x, lambda array: np.split(array, ends, axis)[i])

    return [part(i) for i in range(count)]


@rule("Concat")
def concat(node: Node) -> Tensor:
    parts = [node.tensor(i) for i in range(len(node.inputs)) if node.value(i).size > 0]
    return concatenated(parts, axes_of([node.get("axis")], len(parts[0].shape))[0])


def padded(x: Tensor, axis: int, before: int, after: int, number: Constant | None = None) -> Tensor:
    def filling(count: int) -> Tensor:
        shape = checked_shape([*x.shape[:axis], count, *x.shape[axis + 1 :]])
        zeros = Code(template("Vec", math.prod(shape), element=x.element) + "{}")
        if number is None or not number.array.any():
            return Tensor(zeros, shape, x.element)
        return stored(Constant(np.full(shape, number.array)), "padding")

    cut = [slice(None)] * axis + [slice(max(-before, 0), x.shape[axis] + min(after, 0))]
    parts = [stored(moved(x, lambda array: array[tuple(cut)]))]
    if before <= 0 and after <= 0:
        return parts[0]
    parts = ([filling(before)] if before > 0 else []) + parts
    return concatenated(parts + ([filling(after)] if after > 0 else []), axis)


def continued(x: Tensor, axis: int, before: int, after: int, mode: Any) -> Tensor:
    """Pads it with its own elements."""
    checked_shape([x.size // x.shape[axis], x.shape[axis] + before + after])
    places = np.pad(np.arange(x.shape[axis]), (max(before, 0), max(after, 0)), mode)
    return stored(moved(x, lambda array: array.take(places, axis)))


@rule("Pad")
def pad(node: Node) -> Tensor:
    node.require(mode=["constant", "edge", "reflect", "wrap"], paddings=[])
    x, pads = node.tensor(), node.integers("pads", 1) or []
    usual = Constant(np.array(np.float32(node.get("value", 0)), node.types[0]))
    number = node.constant(2) if node.optional(2) else usual
    axes = axes_of(node.integers("axes", 3) or range(len(x.shape)), len(x.shape))
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if (mode := node.get("mode", "constant")) == "constant":
            x = padded(x, axis, before, after, number)
        else:
            x = continued(padded(x, axis, min(before, 0), min(after, 0)), axis, before, after, mode)
    return x
