"""Products, convolutions and normalisations, as the library's layers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from fusegrad.files import Refusal
from fusegrad.importer.elementwise import applied, reduced
from fusegrad.importer.moves import joined, moved, rows_of
from fusegrad.importer.node import Node, rule
from fusegrad.importer.shapes import padded
from fusegrad.importer.values import (
    Code,
    Constant,
    Member,
    Tensor,
    Value,
    cells_of,
    literal,
    template,
)


def on_rows(layer: Member, x: Tensor, inputs: int, outputs: int) -> Tensor:
    code, rows = x.by_rows(inputs)
    shape = x.shape if inputs == outputs else (*x.shape[:-1], outputs)
    return Tensor(Code("$0($1)", (layer, code)), shape, x.element, rows)


def is_row(value: Value | None, width: int, rank: int) -> bool:
    """Whether it is a constant that is the same for each row of a value of that rank."""
    return (
        isinstance(value, Constant)
        and value.size == width
        and value.shape[-1:] == (width,)
        and len(value.shape) <= rank
    )


def linear(x: Tensor, weight: Constant, bias: Constant | None, scope: str) -> Tensor:
    """x @ weight + bias"""
    inputs, outputs = weight.shape
    if x.shape[-1] != inputs:
        raise Refusal(f"the shapes {list(x.shape)} and {list(weight.shape)} have no product")
    arrays = {"weight": weight.reals().T} | ({"bias": bias.reals().ravel()} if bias else {})
    declared = template(
        "Linear", inputs, outputs, element=x.element, options="" if bias else "false"
    )
    hints = (weight.name, bias.name if bias else "", scope)
    layer = Member(declared, arrays, hints, "linear", cells_of(weight, bias), by_columns=True)
    result = on_rows(layer, x, inputs, outputs)
    result.origin = ("Product" if bias is None else "Linear", x, weight)
    return result


def product(node: Node, a: Value, b: Value) -> Tensor:
    if a.element == "fg::Index":
        raise Refusal("a product of integers is not supported")
    if isinstance(a, Tensor) and isinstance(b, Constant) and len(b.shape) == 2:
        return linear(a, b, None, node.name)
    rows, depth = (1, *a.shape)[-2:]
    columns = b.shape[-1] if len(b.shape) > 1 else 1
    if depth != b.shape[max(-2, -len(b.shape))]:
        raise Refusal(f"the shapes {list(a.shape)} and {list(b.shape)} have no product")
    batches = a.shape[:-2], b.shape[:-2]
    lefts, rights = rows_of(a, math.prod(batches[0])), rows_of(b, math.prod(batches[1]))
    pairs = np.broadcast(*(np.arange(math.prod(own)).reshape(own) for own in batches))
    codes = (
        Code("fg::matmul($0, $1)", (lefts[i].matrix(rows), rights[j].matrix(depth)))
        for i, j in pairs
    )
    whole = joined([Tensor(code, (rows, columns), a.element, rows) for code in codes])
    return whole.reshaped(pairs.shape + a.shape[-2:-1] + b.shape[1:][-1:])


@rule("MatMul")
def matmul(node: Node) -> Tensor:
    return product(node, node.value(0), node.value(1))


def swapped(array: np.ndarray) -> np.ndarray:
    return array.swapaxes(-1, -2) if array.ndim > 1 else array


@rule("Gemm")
def gemm(node: Node) -> Tensor:
    a, b = (
        moved(node.value(i), swapped) if node.get(flag) else node.value(i)
        for i, flag in enumerate(["transA", "transB"])
    )
    alpha, beta = node.get("alpha", 1), node.get("beta", 1)
    c = node.optional(2) if beta != 0 else None
    if isinstance(c, Constant):
        c = replace(c, array=c.array * c.array.dtype.type(beta))
    elif c and beta != 1:
        c = applied(node, "$0 * $1", beta, c)
    if isinstance(a, Tensor) and isinstance(b, Constant):
        b, alpha = replace(b, array=b.array * b.array.dtype.type(alpha)), 1
        if isinstance(c, Constant) and is_row(c, b.shape[1], len(a.shape)):
            return linear(a, b, c, node.name)
    y = product(node, a, b)
    y = y if alpha == 1 else applied(node, "$0 * $1", alpha, y)
    return applied(node, "$0 + $1", y, c) if c else y


def pads_of(node: Node, length: int, reach: int, stride: int) -> tuple[int, int]:
    how = node.get("auto_pad", "NOTSET")
    if not how.startswith("SAME"):
        before, after = node.get("pads", [0, 0])
        return before, after
    total = max(0, (math.ceil(length / stride) - 1) * stride + reach - length)
    less, more = total // 2, total - total // 2
    return (less, more) if how == "SAME_UPPER" else (more, less)


def along_one_axis(node: Node, flat: int) -> Tensor:
    """Keras writes a convolution in one dimension as one in two."""
    x, weight = node.tensor(), node.constant(1)
    lists = {
        name: it[1 - flat :: 2] for name, it in node.attributes.items() if isinstance(it, list)
    }
    inputs: list[Value] = [
        x.reshaped(np.delete(x.shape, 2 + flat)),
        weight.moved(lambda array: array.squeeze(2 + flat)),
    ]
    y = conv(replace(node, inputs=[*inputs, node.optional(2)], attributes=node.attributes | lists))
    return y.reshaped(np.insert(y.shape, 2 + flat, 1))


@rule("Conv")
def conv(node: Node) -> Tensor:
    x = node.tensor()
    for flat in range(2 if len(x.shape) == 4 else 0):
        if x.shape[2 + flat] == node.value(1).shape[2 + flat] == 1 and not any(
            node.get("pads", [])[flat::2]
        ):
            return along_one_axis(node, flat)
    if len(x.shape) != 3:
        raise Refusal(f"it has {len(x.shape) - 2} dimensions, and only one is supported")
    weight, groups = node.constant(1), node.get("group", 1)
    bias = node.bias(2, np.zeros_like(weight.reals()[:, 0, 0]))
    outputs, inputs, taps = weight.shape
    (stride,), (dilation,) = node.get("strides", [1]), node.get("dilations", [1])
    reach = dilation * (taps - 1) + 1
    before, after = pads_of(node, x.shape[2], reach, stride)
    padding = min(before, after)
    x = padded(x, 2, before - padding, after - padding)
    length = (x.shape[2] + 2 * padding - reach) // stride + 1

    given = {"stride": (stride, 1), "padding": (padding, 0), "dilation": (dilation, 1)}
    listed = ", ".join(f".{name} = {own}" for name, (own, usual) in given.items() if own != usual)
    options = f"fg::Conv1dOptions{{{listed}}}" if listed else ""
    declared = template(
        "Conv1d", inputs, outputs // groups, taps, element=x.element, options=options
    )

    def layer_of(group: int) -> Member:
        own, shift = (
            it.moved(lambda array: np.split(array, groups)[group]) for it in (weight, bias)
        )
        arrays = {"weight": own.reals(), "bias": shift.reals()}
        return Member(declared, arrays, (weight.name, node.name), "conv", cells_of(own, shift))

    layers = [layer_of(group) for group in range(groups)]
    rows = outputs // groups
    parts = [
        Tensor(
            Code("$0($1)", (layers[i % groups], part.matrix(inputs))),
            (rows, length),
            x.element,
            rows,
        )
        for i, part in enumerate(rows_of(x, x.shape[0] * groups))
    ]
    return joined(parts).reshaped([x.shape[0], outputs, length])


def norm_layer(
    x: Tensor, weight: Constant, bias: Constant | None, eps: float, scope: str
) -> Tensor:
    """A LayerNorm or, without a bias, an RMSNorm."""
    kind, usual = ("LayerNorm", 1e-5) if bias else ("RMSNorm", 2**-23)
    is_usual = np.float32(eps) == np.float32(usual) and (bias or x.element == "float")
    option = "" if is_usual else repr(float(literal(np.float32(eps))))
    arrays = {"weight": weight.reals().ravel()} | ({"bias": bias.reals().ravel()} if bias else {})
    declared = template(kind, weight.size, element=x.element, options=option)
    layer = Member(declared, arrays, (weight.name, scope), "norm", cells_of(weight, bias))
    return on_rows(layer, x, weight.size, weight.size)


@rule("LayerNormalization", "RMSNormalization")
def normalization(node: Node) -> Tensor:
    x, weight, bias = node.tensor(), node.value(1), node.optional(2)
    axis, eps, centres = node.axis(-1), node.get("epsilon", 1e-5), node.operator.startswith("Layer")
    width = math.prod(x.shape[axis:])

    def fits(value: Value) -> bool:
        return value.size == width and value.shape[axis - len(x.shape) :] == x.shape[axis:]

    if isinstance(weight, Constant) and fits(weight):
        if not centres:
            return norm_layer(x, weight, None, eps, node.name)
        if isinstance(bias, Constant) and fits(bias):
            return norm_layer(x, weight, bias, eps, node.name)
    axes = list(range(axis, len(x.shape)))
    if centres:
        x = applied(node, "$0 - $1", x, reduced(x, "mean", axes))
    variance = reduced(x.then("fg::square($0)"), "mean", axes)
    y = applied(node, "$0 * $1", applied(node, "$0 / fg::sqrt($1 + $2)", x, variance, eps), weight)
    return applied(node, "$0 + $1", y, bias) if bias else y


@rule("BatchNormalization")
def batch_normalization(node: Node) -> Tensor:
    node.require(spatial=[1])
    if node.is_training or any(node.outputs[1:]):  # Before opset 14, the outputs tell the mode.
        raise Refusal("it is in training mode; export the model after calling eval()")
    x = node.tensor()
    shape = [-1] + [1] * (len(x.shape) - 2)

    def per_channel(position: int, name: str) -> Value:
        own = moved(node.value(position), lambda array: array.reshape(shape))
        return replace(own, name=own.name or name) if isinstance(own, Constant) else own

    weight, bias, mean, variance = map(per_channel, range(1, 5), ["weight", "bias", "mean", "var"])
    centred = applied(node, "$0 - $1", x, mean)
    standard = applied(node, "$0 / fg::sqrt($1 + $2)", centred, variance, node.get("epsilon", 1e-5))
    return applied(node, "$0 + $1", applied(node, "$0 * $1", standard, weight), bias)
