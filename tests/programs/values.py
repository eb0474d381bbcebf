"""Writes a program twice, line by line, and finds or makes operands of any shape for it."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, field, replace

from vocabulary import BINARY, REDUCTIONS

Shape = tuple[int, ...]

# Around each register size, and the sizes at which a product changes its kernel.
WIDTHS = [1, 1, 2, 3, 3, 4, 5, 8, 16, 17, 33, 65]
SIDES = [1, 2, 3, 3, 4, 5, 7, 17]


@dataclass(frozen=True)
class Value:
    """A real value, which has one name in both languages."""

    name: str
    shape: Shape
    traced: bool = True  # false for an expression of parameters alone
    poisoned: bool = False  # may be NaN in a rejected branch, so it may not index or be solved with
    recipe: tuple[str, str, tuple[Value, ...]] | None = field(default=None, compare=False)

    @property
    def width(self) -> int:
        return math.prod(self.shape)


@dataclass
class Member:
    """A member of one of the two models. Its arrays are named by what follows its own name."""

    kind: str
    arrays: dict[str, Shape]


@dataclass
class Scope:
    """What the lines of one block may use."""

    values: list[Value]
    steps: list[str] = field(default_factory=list)
    hidden_steps: tuple[str, ...] = ()  # of outer loops, on which only noise may depend
    depth: int = 0
    reversals: int = 0  # reverse-mode derivatives around this block
    derivatives: int = 0
    first_own: int = 0

    def inner(self, *own: Value) -> Scope:
        return replace(
            self,
            values=[*self.values, *own],
            steps=[*self.steps],
            depth=self.depth + 1,
            first_own=len(self.values),
        )

    @property
    def poisoned(self) -> bool:
        return any(value.poisoned for value in self.values)


class Writer:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.scope = Scope([])
        self.members: dict[str, Member] = {}
        self.cpp: list[str] = []
        self.py: list[str] = []
        self.used: set[str] = set()
        self.names = self.indent = 0

    def line(self, cpp: str, py: str | None) -> None:
        self.cpp.append("  " * (self.indent + 2) + cpp)
        if py is not None:
            self.py.append("    " * (self.indent + 1) + py)

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def let(self, shape: Shape, cpp: str, py: str, *operands: Value, traced: bool = False) -> Value:
        names = [operand.name for operand in operands]
        traced = traced or any(operand.traced for operand in operands)
        poisoned = any(operand.poisoned for operand in operands)
        value = Value(self.fresh("a"), shape, traced, poisoned, (cpp, py, operands))
        text = f"computed(x, {cpp})" if traced else cpp
        self.line(
            f"const auto {value.name} = {text.format(*names)};  // {shape}",
            f"{value.name} = ({py.format(*names)}).reshape({shape})",
        )
        self.used.update(names)
        self.scope.values.append(value)
        return value

    def member(self, kind: str, arrays: dict[str, Shape], model: str | None = None) -> str:
        """Mostly one that is already there, as sharing is what breaks gradients."""
        old = [name for name, member in self.members.items() if member.kind == kind]
        if old and (self.rng.random() < 0.6 or len(self.members) > 16):
            return self.rng.choice(old)
        name = f"{model or self.rng.choice('mmw')}.{self.fresh('p')}"
        self.members[name] = Member(kind, arrays)
        return name

    def parameter(self, shape: Shape) -> Value:
        if len(shape) == 2:
            order = self.rng.choice(["row_major", "column_major"])
            kind = f"fg::ParamMat<{shape[0]}, {shape[1]}, T, fg::Order::{order}>"
        else:
            kind = f"fg::{'Param' if self.rng.random() < 0.9 else 'Buffer'}<{shape[0]}, T>"
        return Value(self.member(kind, {"": shape}), shape, traced=False)

    def pick(self, clean: bool = False) -> Value:
        values = [value for value in self.scope.values if not (clean and value.poisoned)]
        unused = [value for value in values[self.scope.first_own :] if value.name not in self.used]
        chance = self.rng.random()
        if unused and chance < 0.55:
            return self.rng.choice(unused)
        return self.rng.choice(values[-4:] if chance < 0.75 else values)

    def shaped(self, shape: Shape, clean: bool = False) -> Value:
        chance = self.rng.random()
        alike = [
            value
            for value in self.scope.values
            if value.shape == shape and not (clean and value.poisoned)
        ]
        if alike and chance < 0.6:
            return self.rng.choice(alike[-5:] if chance < 0.3 else alike)
        return self.parameter(shape) if chance > 0.8 else self.fit(self.pick(clean), shape)

    def partner(self, shape: Shape) -> Value:
        return self.shaped((1,) if self.rng.random() < 0.25 else shape)

    def traced(self, a: Value) -> Value:
        return a if a.traced else self.let(a.shape, "fg::lift(x, {0})", "{0}", a, traced=True)

    def reshape(self, a: Value, shape: Shape) -> Value:
        if a.shape == shape:
            return a
        how = "fg::flatten" if len(shape) == 1 else f"fg::reshape<{shape[0]}, {shape[1]}>"
        return self.let(shape, how + "({0})", "{0}", a)

    def fit(self, a: Value, shape: Shape) -> Value:
        width = math.prod(shape)
        if a.width != width and a.width * width <= 2200 and self.rng.random() < 0.35 and width > 1:
            a = self.multiply(self.reshape(a, (a.width,)), width)
        elif a.width > 1 and width == 1 and self.rng.random() < 0.6:
            a = self.let((1,), *self.rng.choice(REDUCTIONS), a)
        if a.width < width:
            parts = [a]
            while len(parts) < 4 and sum(part.width for part in parts) < width:
                parts.append(self.rng.choice([a, self.pick(clean=True)]))
            if (missing := width - sum(part.width for part in parts)) > 0:
                parts.insert(self.rng.randrange(len(parts)), self.parameter((missing,)))
            a = self.join(parts)
        if a.width > width:
            first = self.rng.randint(0, a.width - width)
            cpp = f"fg::slice<{first}, {width}>({{0}})"
            a = self.let((width,), cpp, f"{{0}}.flatten()[{first}:{first + width}]", a)
        return self.reshape(a, shape)

    def join(self, parts: list[Value]) -> Value:
        slots = ", ".join(f"{{{i}}}" for i in range(len(parts)))
        width = sum(part.width for part in parts)
        return self.let((width,), f"fg::concat({slots})", f"cat({slots})", *parts)

    def matmul(self, shape: Shape, a: Value, b: Value) -> Value:
        return self.let(shape, "fg::matmul({0}, {1})", "{0} @ {1}", a, b)

    def multiply(self, a: Value, width: int) -> Value:
        if self.rng.random() < 0.7 or a.width == 1:
            return self.matmul((width,), self.parameter((width, a.width)), a)
        return self.matmul((width,), a, self.parameter((a.width, width)))

    def binary(self, a: Value, b: Value) -> Value:
        shape = a.shape if a.width >= b.width else b.shape
        return self.let(shape, *self.rng.choice(BINARY), *self.rng.sample([a, b], 2))

    def vector(self) -> Value:
        a = self.pick()
        return self.reshape(a, (a.width,))

    def matrix(self) -> Value:
        matrices = [value for value in self.scope.values if len(value.shape) == 2]
        if matrices and self.rng.random() < 0.6:
            return self.rng.choice(matrices[-3:])
        return self.fit(self.pick(), (self.rng.choice(SIDES), self.rng.choice([2, 3, 4, 5, 8])))

    def index(self, count: int) -> tuple[str, str]:
        """An integer in [0, count), in both languages."""
        if self.rng.random() < 0.2:
            real = self.traced(self.fit(self.pick(clean=True), (1,)))
            if not real.poisoned:
                scale = f"{count * 0.97:.3f}"
                return (
                    f"fg::cast<fg::Index>({scale} * fg::sigmoid({real.name}))",
                    f"({scale} * torch.sigmoid({real.name}[0])).long()",
                )
        terms = self.rng.sample(["k", "n", "k", *self.scope.steps * 3], self.rng.randint(1, 2))
        both = f"({' + '.join(terms)} + {self.rng.randint(0, 5)}) % {count}"
        return both, both

    def condition(self, shape: Shape) -> tuple[str, str]:
        chance = self.rng.random()
        if chance < 0.25:
            integer = self.rng.choice(["k", "n", *self.scope.steps * 2])
            both = f"({integer} % 2 == {self.rng.randint(0, 1)})"
            return both, f"torch.as_tensor{both}"
        if chance < 0.4:
            (a, py_a), (b, py_b) = self.condition(shape), self.condition(shape)
            return self.rng.choice(
                [(f"({a} && {b})", f"({py_a} & {py_b})"), (f"({a} || !{b})", f"({py_a} | ~{py_b})")]
            )
        left, relation = self.partner(shape), self.rng.choice(["<", ">", ">="])
        both = f"({left.name} {relation} {self.rng.uniform(-0.3, 0.5):.4f})"
        return both, both
