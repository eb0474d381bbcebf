"""Operators that work element by element, and reductions."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

import numpy as np

from fusegrad.files import Refusal
from fusegrad.importer.integers import converts_to
from fusegrad.importer.moves import broadcast, joined, moved, permuted, rows_of
from fusegrad.importer.node import Node, axes_of, rule
from fusegrad.importer.values import (
    Code,
    Constant,
    Tensor,
    Value,
    element_of,
    literal,
    stored,
    template,
)

SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Mish Relu Round
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh""".split()
SPELLINGS = {name: f"fg::{name.lower()}($0)" for name in SAME_NAME} | {
    "Neg": "-$0",
    "Reciprocal": "1 / $0",
    "Add": "$0 + $1",
    "Sub": "$0 - $1",
    "Mul": "$0 * $1",
    "Div": "$0 / $1",
    "PRelu": "fg::mul($0, fg::where($0 < 0, $1, 1))",
}
TESTS = {
    "Equal": "$0 == $1",
    "Less": "$0 < $1",
    "LessOrEqual": "$0 <= $1",
    "Greater": "$0 > $1",
    "GreaterOrEqual": "$0 >= $1",
    "IsNaN": "$0 != $0",
    "Not": "!$0",
    "And": "$0 && $1",
    "Or": "$0 || $1",
}
ROLES = {"Add": "shift", "Sub": "offset", "Mul": "scale", "Div": "divisor"}


def is_literal(value: Value) -> bool:
    return isinstance(value, Constant) and value.size == 1 and not (value.name and value.shape)


def applied(node: Node, text: str, *operands: Value | float) -> Tensor:
    """With NumPy's broadcasting."""
    values = [
        Constant(np.float32([x])[0, ...]) if isinstance(x, int | float) else x for x in operands
    ]
    shape = np.broadcast_shapes(*(value.shape for value in values))
    role = ROLES.get(node.operator, "constant")
    tensors: dict[int, Tensor] = {}
    for i, value in enumerate(values):
        if not is_literal(value):
            tensor = stored(value, role, node.name)
            tensors[i] = tensor if tensor.size == 1 else broadcast(tensor, shape)
    layouts = {tensor.rows for tensor in tensors.values()}
    rows = layouts.pop() if len(layouts) == 1 else 0

    def code_of(i: int, value: Value) -> Code:
        if isinstance(value, Constant) and i not in tensors:
            number = literal(value.array)
            return Code(number, is_infix=number.startswith("-"))
        return tensors[i].code if rows else tensors[i].flat()

    if rows and text == "$0 * $1" and len(tensors) == 2:
        text = "fg::mul($0, $1)"
    parts = tuple(code_of(i, value) for i, value in enumerate(values))
    element = [*tensors.values()][-1].element
    return Tensor(Code(text, parts, not text.startswith("fg::")), shape, element, rows)


def cast(x: Tensor, element: str, always: bool = False) -> Tensor:
    if element == x.element and not always:
        return x
    return replace(x.then(f"fg::cast<{element}>($0)"), element=element)


@rule(*SPELLINGS)
def spelled(node: Node) -> Tensor:
    node.require(axis=[])  # Opsets before 7 broadcast in another way.
    if node.operator == "PRelu" and node.opset < 7 and len(node.value(0).shape) > 2:
        raise Refusal("before opset 7, its slopes lie along another axis")
    if node.value(0).element == "fg::Index" and node.operator == "Erf":
        raise Refusal("it is not supported on integers")
    if node.value(0).element == "fg::Index" and node.operator == "Relu":
        return node.tensor().then("fg::max($0, 0)")
    return applied(node, SPELLINGS[node.operator], *map(node.value, range(len(node.inputs))))


@rule(*TESTS)
def tested(node: Node) -> Tensor:
    node.require(axis=[])
    operands = map(node.value, range(len(node.inputs)))
    return cast(applied(node, TESTS[node.operator], *operands), "float", always=True)


@rule("Mod")
def modulo(node: Node) -> Tensor:
    function = "fmod" if node.get("fmod") else "remainder"
    return applied(node, f"fg::{function}($0, $1)", node.value(0), node.value(1))


@rule("Scaler")
def scaler(node: Node) -> Tensor:
    """Of scikit-learn. Its result is a float, whatever it is given."""
    x = node.tensor() if node.value(0).element == "double" else cast(node.tensor(), "float")
    for name, text in ("offset", "$0 - $1"), ("scale", "$0 * $1"):
        if numbers := node.get(name):
            x = applied(node, text, x, Constant(np.array(numbers, x.element[0]), name))
    return cast(x, "float")


@rule("Where")
def where(node: Node) -> Tensor:
    condition, chosen, otherwise = map(node.value, range(3))
    if is_literal(chosen) and is_literal(otherwise):  # They would take the condition's type.
        chosen = stored(chosen)
    return applied(node, "fg::where($0, $1, $2)", condition, chosen, otherwise)


@rule("Pow")
def power(node: Node) -> Tensor:
    node.require(axis=[])
    base, exponent = node.value(0), node.value(1)
    if isinstance(exponent, Constant) and exponent.size == 1 and exponent.array.item() == 2:
        square = applied(node, "fg::square($0)", base)
        shape = np.broadcast_shapes(base.shape, exponent.shape)
        return replace(square, shape=shape, origin=("Mul", base, base))
    if base.element == "fg::Index":
        raise Refusal("a power of integers is not supported")
    if isinstance(exponent, Tensor):
        exponent = cast(exponent, base.element)
    else:
        exponent = Constant(exponent.array.astype("d" if base.element == "double" else "f"))
    return applied(node, "fg::pow($0, $1)", base, exponent)


@rule("Min", "Max", "Sum")
def of_several(node: Node) -> Value:
    text = "$0 + $1" if node.operator == "Sum" else f"fg::{node.operator.lower()}($0, $1)"
    values = sorted(map(node.value, range(len(node.inputs))), key=is_literal)
    return functools.reduce(lambda a, b: applied(node, text, a, b), values)


@rule("Clip")
def clip(node: Node) -> Tensor:
    x = node.tensor()
    low, high = node.optional(1) or node.get("min"), node.optional(2) or node.get("max")
    if x.element != "fg::Index":  # A missing bound is the largest number, and not infinity.
        largest = np.array(np.finfo("d" if x.element == "double" else "f").max)
        low = Constant(np.asarray(-largest)) if low is None else low
        high = Constant(largest) if high is None else high
    if low is not None and high is not None:
        return applied(node, "fg::clamp($0, $1, $2)", x, low, high)
    if low is not None:
        return applied(node, "fg::max($0, $1)", x, low)
    return x if high is None else applied(node, "fg::min($0, $1)", x, high)


@rule("Elu", "LeakyRelu")
def with_alpha(node: Node) -> Tensor:
    name, usual = ("elu", 1) if node.operator == "Elu" else ("leaky_relu", 0.01)
    alpha = np.float32(node.get("alpha", usual))
    option = "" if alpha == np.float32(usual) else f", {literal(alpha)}"
    return node.tensor().then(f"fg::{name}($0{option})")


@rule("Selu")
def selu(node: Node) -> Tensor:
    usual = np.float32([1.6732632423543772, 1.0507009873554805])
    alpha, gamma = np.float32([node.get("alpha", usual[0]), node.get("gamma", usual[1])])
    if np.allclose([alpha, gamma], usual, rtol=1e-6):
        return node.tensor().then("fg::selu($0)")
    return applied(node, "$1 * fg::elu($0, $2)", node.tensor(), float(gamma), float(alpha))


@rule("Gelu")
def gelu(node: Node) -> Tensor:
    if node.get("approximate", "none") == "none":
        return node.tensor().then("fg::gelu($0)")
    inner = "fg::mul($0, 1.5957691216057308 + 0.07135481627260025 * fg::square($0))"
    return node.tensor().then(f"fg::mul($0, fg::sigmoid({inner}))")


@rule("Swish")
def swish(node: Node) -> Tensor:
    node.require(alpha=[1])
    return node.tensor().then("fg::silu($0)")


@rule("Cast", "CastLike")
def converted(node: Node) -> Value:
    x, dtype = node.value(0), converts_to(node)
    if isinstance(x, Constant):
        cells = None if dtype.kind in "iub" else x.cells
        return replace(x, array=x.array.astype(dtype), cells=cells)
    if dtype.kind not in "iub" and dtype.name not in ("float16", "float32", "float64"):
        raise Refusal(f"a cast to {dtype.name} is not supported")
    if dtype.name == "bool":
        return cast(applied(node, "$0 != 0", x), "float", always=True)
    return cast(x, element_of(dtype))


def with_axes_last(x: Tensor, axes: list[int]) -> tuple[Tensor, list[int]]:
    """Also gives the order that moves them back."""
    order = [axis for axis in range(len(x.shape)) if axis not in axes] + sorted(axes)
    return permuted(x, order), np.argsort(order).tolist()


def reduced(x: Tensor, function: str, axes: list[int]) -> Tensor:
    """It keeps those axes, with an extent of 1."""
    shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
    if math.prod(shape) == 1:  # On plain values it would be a number, and no vector.
        return Tensor(Code(f"fg::concat(fg::{function}($0))", (x.flat(),)), shape, x.element)
    name = f"a{function}" if function in ("min", "max") else function
    rows = with_axes_last(x, axes)[0].matrix(math.prod(shape))
    return Tensor(Code(f"fg::{name}<1>($0)", (rows,)), shape, x.element)


def without_axes(node: Node, kept: Tensor, axes: list[int]) -> Tensor:
    if node.get("keepdims", 1):
        return kept
    return kept.reshaped(extent for axis, extent in enumerate(kept.shape) if axis not in axes)


@rule("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp")
def reduction(node: Node) -> Tensor:
    x, given = node.tensor(), node.integers("axes", 1)
    every = [] if node.get("noop_with_empty_axes") else range(len(x.shape))
    axes = axes_of(given or every, len(x.shape))
    if x.element == "fg::Index" and node.operator in ("ReduceL2", "ReduceLogSumExp"):
        raise Refusal("it is not supported on integers")
    if node.operator == "ReduceL2":
        kept = reduced(x.then("fg::square($0)"), "sum", axes).then("fg::sqrt($0)")
    elif node.operator == "ReduceLogSumExp":
        most = reduced(x, "max", axes).then("fg::stop_gradient($0)")
        most = applied(node, "fg::where(fg::abs($0) < $1, $0, 0)", most, math.inf)
        total = reduced(applied(node, "fg::exp($0 - $1)", x, most), "sum", axes)
        kept = applied(node, "$0 + fg::log($1)", most, total)
    else:
        kept = reduced(x, node.operator.removeprefix("Reduce").lower(), axes)
    if node.operator == "ReduceMean" and x.element == "fg::Index":
        kept = cast(kept, x.element, always=True)
    if node.operator == "ReduceMean" and axes == [len(x.shape) - 1]:
        kept.origin = ("MeanOfRows", x)
    return without_axes(node, kept, axes)


@rule("CumSum")
def running_sum(node: Node) -> Tensor:
    x = node.tensor()
    (axis,) = axes_of(node.integers("axis", 1) or [], len(x.shape))
    count, hop = x.shape[axis], -1 if node.get("reverse") else 1
    lines, back = with_axes_last(x, [axis])

    def along(line: Tensor) -> Tensor:
        line = stored(moved(line, lambda array: array[::hop]))
        sums = Tensor(Code("fg::cumsum($0)", (line.flat(),)), (count,), x.element)
        if node.get("exclusive"):
            zero = Tensor(Code(template("Vec", 1, element=x.element) + "{}"), (1,), x.element)
            sums = stored(moved(joined([zero, sums]), lambda array: array[:-1]))
        return stored(moved(sums, lambda array: array[::hop]))

    whole = joined([along(line) for line in rows_of(lines, lines.size // count)])
    return permuted(whole.reshaped(lines.shape), back)


@rule("ArgMax")
def argmax(node: Node) -> Tensor:
    node.require(select_last_index=[0])
    x, axis = node.tensor(), node.axis(0)
    count = x.shape[axis]
    numbers = np.arange(count, dtype="f").reshape([count] + [1] * (len(x.shape) - axis - 1))
    places = Constant(numbers, "positions")
    if x.element != "fg::Index":  # As in ONNX Runtime, a NaN counts only in the first place.
        stand_in = cast(applied(node, "fg::where($0 == 0, $1, -$1)", places, math.inf), x.element)
        x = applied(node, "fg::where($0 == $0, $0, $1)", x, stand_in)
    most = reduced(x, "max", [axis])
    found = applied(node, "fg::where($0 == $1, $2, $3)", x, most, places, count - 1)
    return without_axes(node, cast(reduced(found, "min", [axis]), "fg::Index"), [axis])


@rule("Softmax", "LogSoftmax")
def softmax(node: Node) -> Value:
    x = node.tensor()
    axes = [node.axis(-1)] if node.opset >= 13 else list(range(node.axis(1), len(x.shape)))
    if isinstance(logits := node.value(0), Constant):
        shifted = logits.array - logits.array.max(tuple(axes), keepdims=True)
        logs = shifted - np.log(np.exp(shifted).sum(tuple(axes), keepdims=True))
        return Constant(np.exp(logs) if node.operator == "Softmax" else logs)
    turned, back = with_axes_last(x, axes)
    code, rows = turned.by_rows(math.prod(x.shape[axis] for axis in axes))
    name = "softmax" if node.operator == "Softmax" else "log_softmax"
    return permuted(Tensor(Code(f"fg::{name}($0)", (code,)), turned.shape, x.element, rows), back)
