"""Recognises the layers and activations that exporters spell out in small operators."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from fusegrad.importer.layers import is_row, linear, norm_layer
from fusegrad.importer.values import Constant, Tensor

# A pattern is a name for any value, a number, or an operator with patterns for its inputs.
Found = dict[str, Any]

ERF = ("Add", ("Erf", ("Div", "x", math.sqrt(2))), 1)
ACTIVATIONS = [
    ("silu", ("Mul", "x", ("Sigmoid", "x"))),
    ("mish", ("Mul", "x", ("Tanh", ("Softplus", "x")))),
    ("softsign", ("Div", "x", ("Add", ("Abs", "x"), 1))),
    ("gelu", ("Mul", ("Mul", "x", ERF), 0.5)),
    ("gelu", ("Mul", "x", ("Mul", ERF, 0.5))),
    ("gelu", ("Mul", ERF, ("Mul", "x", 0.5))),
]


def scaled(x: Any) -> list[Any]:
    root = ("Sqrt", ("Add", ("MeanOfRows", ("Mul", x, x)), "eps"))
    ways = [("Div", x, root), ("Mul", x, ("Reciprocal", root)), ("Mul", x, ("Div", 1, root))]
    return [("Mul", way, "weight") for way in ways]


CENTRED = ("Sub", "x", ("MeanOfRows", "x"))
NORMS = [("Add", way, "bias") for way in scaled(CENTRED)] + scaled("x")
LINEAR = ("Add", ("Product", "x", "weight"), "bias")


def matches(pattern: Any, value: Any, found: Found) -> Iterator[Found]:
    if isinstance(pattern, str):
        if found.get(pattern, value) is value:
            yield found | {pattern: value}
    elif not isinstance(pattern, tuple):
        if is_number(value) and value.array.item() == value.array.dtype.type(pattern).item():
            yield found
    elif isinstance(value, Tensor) and value.origin[:1] == pattern[:1]:
        inputs = value.origin[1:]
        for order in [inputs, inputs[::-1]] if pattern[0] in ("Add", "Mul") else [inputs]:
            for partial in matches(pattern[1], order[0], found):
                yield from matches(pattern[2], order[1], partial) if order[1:] else [partial]


def is_number(value: Any) -> bool:
    return isinstance(value, Constant) and value.size == 1


def candidates(y: Tensor, scope: str) -> Iterator[Tensor]:
    def are_rows(*values: Any) -> bool:
        return all(is_row(value, y.shape[-1], len(y.shape)) for value in values if value)

    for name, pattern in ACTIVATIONS:
        for found in matches(pattern, y, {}):
            yield found["x"].then(f"fg::{name}($0)")
    for found in matches(LINEAR, y, {}):
        if are_rows(found["bias"]):
            yield linear(found["x"], found["weight"], found["bias"], scope)
    for pattern in NORMS:
        for found in matches(pattern, y, {}):
            x, weight, bias, eps = (found.get(name) for name in ("x", "weight", "bias", "eps"))
            if x and weight and eps and is_number(eps) and are_rows(weight, bias):
                yield norm_layer(x, weight, bias, eps.array.item(), scope)


def recognised(y: Tensor, scope: str) -> Tensor:
    """It keeps its origin, as it may be a part of a larger pattern."""
    for better in candidates(y, scope) if y.element != "fg::Index" else []:
        if better.shape == y.shape:
            better.origin = y.origin
            return better
    return y
