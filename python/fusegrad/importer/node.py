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
    outputs: list[str]
    opset: int
    inputs: list[Value | None]
    types: list[np.dtype]  # of the inputs, as the file has them
    attributes: dict[str, Any]
    wanted: list[bool]  # of each output, whether anything reads it

    @property
    def is_training(self) -> bool:
        """Before opset 7, that is the default of the operators that have a mode."""
        return bool(self.get("training_mode", self.opset < 7 and not self.get("is_test")))

    def bias(self, position: int, zeros: np.ndarray) -> Constant:
        """For a layer that the library has only with a bias."""
        if self.optional(position):
            return self.constant(position)
        print(f"{self.name or self.outputs[0]!r} gets a bias of zeros; freeze it to train without")
        return Constant(zeros)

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
            raise Refusal(f"its input {position} must be a constant, but is computed")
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
