"""Finds the weights that several members would each hold a copy of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fusegrad.importer.values import MOST_ELEMENTS, Code, Constant, Member, Tensor, Value, template


@dataclass
class Ties:
    """The graph is read once to find them, and then again with one member for each.

    Each element of a stored constant has a number, which follows it into the members.
    """

    numbers: dict[str, int] = field(default_factory=dict)
    trained: set[int] = field(default_factory=set)
    shared: set[int] = field(default_factory=set)

    def value_of(self, key: str, constant: Constant) -> Value:
        if constant.array.dtype.kind in "iubcOSU" or constant.size == 0:
            return constant
        number = self.numbers.setdefault(key, len(self.numbers))
        cells = number * MOST_ELEMENTS + np.arange(constant.size).reshape(constant.shape)
        if number not in self.shared:
            return replace(constant, cells=cells, is_trained=number in self.trained)
        rows = constant.shape[0] if len(constant.shape) == 2 else 0
        kind, sizes = ("ParamMat", constant.shape) if rows else ("Param", (constant.size,))
        declared = template(kind, *sizes, element=constant.element)
        arrays = {"": constant.reals().reshape(sizes)}
        member = Member(declared, arrays, (constant.name,), "weight", cells.ravel())
        return Tensor(Code("$0", (member,)), constant.shape, constant.element, rows)

    def find(self, members: Sequence[Member]) -> bool:
        trained = [it.cells for it in members if it.is_trained]
        if not trained:
            return False
        self.trained = set(np.unique(np.concatenate(trained) // MOST_ELEMENTS).tolist())
        held = np.sort(np.concatenate([it.cells for it in members]))
        twice = held[1:][held[1:] == held[:-1]]
        self.shared = self.trained.intersection(np.unique(twice // MOST_ELEMENTS).tolist())
        return bool(self.shared)

    def shared_names(self) -> list[str]:
        return [key for key, number in self.numbers.items() if number in self.shared]
