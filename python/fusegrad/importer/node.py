"""What the rule for an operator is given, and the table of those rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fusegrad.files import Refusal
from fusegrad.importer.values import Constant, Tensor, Value, stored


@dataclass
class Node:
    operator: str
    name: str
    output: str  # the first one's name
    opset: int
    inputs: list[Value | None]
    attributes: dict[str, Any]
    wanted: list[bool]  # of each output, whether anything reads it

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def value(self, position: int) -> Value:
        if (value := self.optional(position)) is None:
            raise Refusal(f"its input {position} is missing")
        return value

    def tensor(self, position: int = 0) -> Tensor:
        return stored(self.value(position), scope=self.name)

    def constant(self, position: int) -> Constant:
        if not isinstance(value := self.value(position), Constant):
            raise Refusal(f"its input {position} must be a constant, but depends on the data")
        return value

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def integers(self, name: str, position: int) -> list[int] | None:
        """What older opsets have as an attribute, and newer ones as an input."""
        if self.optional(position) is None:
            return self.get(name)
        return [int(number) for number in self.constant(position).array.ravel()]

    def axis(self, default: int) -> int:
        return axes_of([self.get("axis", default)], len(self.value(0).shape))[0]

    def require(self, **allowed: Sequence[Any]) -> None:
        for name, values in allowed.items():
            if name in self.attributes and self.attributes[name] not in values:
                raise Refusal(f"{name} = {self.attributes[name]!r} is not supported")


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    return [int(axis) for axis in np.arange(rank)[list(axes)]]


Rule = Callable[[Node], Value | Sequence[Value | None]]
RULES: dict[str, Rule] = {}
AnyRule = TypeVar("AnyRule", bound=Rule)


def rule(*operators: str) -> Callable[[AnyRule], AnyRule]:
    def register(function: AnyRule) -> AnyRule:
        RULES.update(dict.fromkeys(operators, function))
        return function

    return register
