"""Operators that only move elements, or tell a shape."""

from __future__ import annotations

import math

import numpy as np

from fusegrad.files import Refusal
from fusegrad.importer.elementwise import applied, with_axes_last
from fusegrad.importer.moves import concatenated, joined, moved, permuted, rows_of
from fusegrad.importer.node import Node, axes_of, rule
from fusegrad.importer.values import (
    Code,
    Constant,
    Member,
    Tensor,
    Value,
    cells_of,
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


@rule("Pad")
def pad(node: Node) -> Tensor:
    node.require(mode=["constant"], paddings=[])
    x, pads = node.tensor(), node.integers("pads", 1) or []
    usual = Constant(np.array(np.float32(node.get("value", 0)), node.types[0]))
    number = node.constant(2) if node.optional(2) else usual
    axes = axes_of(node.integers("axes", 3) or range(len(x.shape)), len(x.shape))
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        x = padded(x, axis, before, after, number)
    return x


def table_of(node: Node, axis: int) -> tuple[str, Code | Member]:
    """How to take a row of a Gather's data, with `axis` in front."""
    data = node.value(0)
    rows, order = data.shape[axis], [axis, *(a for a in range(len(data.shape)) if a != axis)]
    if not isinstance(data, Constant) or data.element == "fg::Index":
        return "$0.at($1)", permuted(stored(data), order).matrix(rows)
    values = data.reals().transpose(order).reshape(rows, -1)
    hints = (data.name, node.name, node.outputs[0])
    if data.is_trained or data.name.split(".")[-1] == "weight":
        layer = template("Embedding", *values.shape, element=data.element)
        return "$0($1)", Member(layer, {"weight": values}, hints, "embedding", cells_of(data))
    matrix = template("Mat", *values.shape, element=data.element)
    return "$0.at($1)", Member(matrix, {"": values}, hints, "table", cells_of(data))


def from_start(node: Node, indices: Tensor, count: int) -> Tensor:
    """A negative index counts from the end."""
    return applied(node, "fg::where($0 < 0, $0 + $1, $0)", indices, Constant(np.array(count)))


@rule("Gather")
def gather(node: Node) -> Value:
    data, indices, axis = node.value(0), node.value(1), node.axis(0)
    if isinstance(indices, Constant):
        return moved(data, lambda array: array.take(indices.array, axis))
    text, table = table_of(node, axis)
    others = data.shape[:axis] + data.shape[axis + 1 :]
    rows = [
        Tensor(Code(text, (table, index.flat())), others, data.element)
        for index in rows_of(from_start(node, indices, data.shape[axis]), indices.size)
    ]
    taken = joined(rows).reshaped(
        [indices.size, math.prod(others[:axis]), math.prod(others[axis:])]
    )
    return permuted(taken, [1, 0, 2]).reshaped(others[:axis] + indices.shape + others[axis:])


@rule("GatherElements")
def gather_elements(node: Node) -> Tensor:
    data, indices, axis = node.tensor(), node.tensor(1), node.axis(0)
    count = data.shape[axis]
    covered = tuple(slice(count if i == axis else n) for i, n in enumerate(indices.shape))
    lines = with_axes_last(stored(moved(data, lambda array: array[covered])), [axis])[0]
    wanted, back = with_axes_last(from_start(node, indices, count), [axis])
    rows = rows_of(lines, lines.size // count)
    elements = [
        Tensor(
            Code("$0.at($1)", (rows[i // wanted.shape[-1]].matrix(count), index.flat())),
            (),
            data.element,
        )
        for i, index in enumerate(rows_of(wanted, wanted.size))
    ]
    return permuted(joined(elements).reshaped(wanted.shape), back)
