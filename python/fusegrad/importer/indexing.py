"""Operators that read or write elements by their indices."""

from __future__ import annotations

import math

import numpy as np

from fusegrad.importer.elementwise import applied, reduced, with_axes_last
from fusegrad.importer.moves import joined, moved, permuted, rows_of
from fusegrad.importer.node import Node, rule
from fusegrad.importer.values import (
    Code,
    Constant,
    Member,
    Tensor,
    Value,
    cells_of,
    stored,
    template,
)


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


def from_start(node: Node, indices: Tensor, count: int | tuple[int, ...]) -> Tensor:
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


@rule("GatherND")
def gather_nd(node: Node) -> Value:
    data, indices, batch = node.value(0), node.value(1), node.get("batch_dims", 0)
    depth, leading = indices.shape[-1], indices.shape[:-1]
    indexed, others = data.shape[: batch + depth], data.shape[batch + depth :]
    batches = tuple(np.indices(leading))[:batch]
    if isinstance(indices, Constant):
        return moved(data, lambda array: array[(*batches, *np.moveaxis(indices.array, -1, 0))])
    strides = np.array([math.prod(indexed[axis + 1 :]) for axis in range(len(indexed))])
    rows = from_start(node, indices, indexed[batch:])
    if depth > 1:
        rows = reduced(
            applied(node, "$0 * $1", rows, Constant(strides[batch:])), "sum", [len(leading)]
        )
    firsts = np.zeros(leading, np.int64) + sum(
        a * b for a, b in zip(batches, strides, strict=False)
    )
    if firsts.any():
        rows = applied(node, "$0 + $1", rows, Constant(firsts[..., None]))
    table = stored(data).matrix(math.prod(indexed))
    taken = [
        Tensor(Code("$0.at($1)", (table, row.flat())), others, data.element)
        for row in rows_of(rows, rows.size)
    ]
    return joined(taken).reshaped(leading + others)


@rule("ScatterND")
def scatter_nd(node: Node) -> Value:
    """PyTorch writes an assignment to a slice so."""
    node.require(reduction=["none"])
    data, indices, updates = node.tensor(), node.constant(1), node.value(2)
    if updates.size == 0:
        return data

    def merged(both: np.ndarray) -> np.ndarray:
        whole = both[: data.size].reshape(data.shape).copy()
        whole[tuple(np.moveaxis(indices.array, -1, 0))] = both[data.size :].reshape(updates.shape)
        return whole

    return moved(joined([data, node.tensor(2)]), merged)
