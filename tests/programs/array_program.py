"""One random expression over whole arrays that broadcast."""

from __future__ import annotations

import random
from dataclasses import dataclass

from vocabulary import BINARY, POLES, REDUCTIONS, UNARY

# Around the sizes of a register, a block and a thread's chunk.
SHAPES = [(1, 7), (3, 5), (17, 16), (5, 67), (2, 1031), (130, 259), (4099, 9)]
MOST_LEAVES = 14  # An expression holds a copy of each part for each use.


@dataclass(frozen=True)
class Part:
    name: str
    leaves: int = 1


class ArrayProgram:
    """body(a, b, c) gives a number. a is a matrix, and b and c are its like, a row or a column."""

    def __init__(self, seed: int, attempt: int) -> None:
        self.seed = seed
        self.rng = rng = random.Random(f"{seed}/{attempt}")
        self.type = "float" if rng.random() < 0.3 else "double"
        self.features = {self.type, "whole arrays"}
        self.back_ends = {"unfused"}
        rows, cols = full = rng.choice(SHAPES)
        self.shapes = [full, *rng.choices([full, full, (1, cols), (rows, 1), (1, 1)], k=2)]
        self.parts = [Part(name) for name in "bca"]
        self.cpp: list[str] = []
        self.py: list[str] = []
        for _ in range(rng.randint(4, 10)):
            self.statement()
        last = self.parts[-1].name
        self.cpp.append(f"    return fg::mean({last} * fg::cos(a + b * c));")
        self.py.append(f"    return ({last} * torch.cos(a + b * c)).mean()")

    def statement(self) -> None:
        axis, name = self.rng.randint(0, 1), self.rng.choice(["mean", "amax", "amin"])
        along = (
            f"({{0}} - fg::{name}({{1}}, {axis}, true))",
            f"{{0}} - {{1}}.{name}({axis}, True)",
        )
        whole = [
            (f"({{1}} * fg::sin({cpp} / 4096))", f"{{1}} * torch.sin({py} / 4096)")
            for cpp, py in REDUCTIONS
        ]
        where = ("fg::where({1} > 0.1, {0}, {1})", "torch.where({1} > 0.1, {0}, {1})")
        guarded = (
            "fg::where({0} > 0.05, fg::log({0}) * {1}, {1})",
            "torch.where({0} > 0.05, torch.where({0} > 0.05, {0}, 1).log() * {1}, {1})",
        )
        kinds = [UNARY, UNARY, BINARY, BINARY, BINARY, POLES, [along], whole, [where, guarded]]
        cpp, py = self.rng.choice(self.rng.choice(kinds))
        operands = self.rng.sample([self.parts[-1], self.rng.choice(self.parts)], 2)
        if "{1}" not in cpp:
            operands = self.parts[-1:]
        leaves = sum(cpp.count(f"{{{i}}}") * part.leaves for i, part in enumerate(operands))
        if leaves > MOST_LEAVES:
            return
        names = [part.name for part in operands]
        self.parts.append(Part(f"e{len(self.parts)}", leaves))
        self.cpp.append(f"    const auto {self.parts[-1].name} = {cpp.format(*names)};")
        self.py.append(f"    {self.parts[-1].name} = {py.format(*names)}")

    def cpp_text(self) -> str:
        shapes = ", ".join(f"{{{rows}, {cols}}}" for rows, cols in self.shapes)
        return "\n".join(
            [
                f"struct P{self.seed} {{",
                f"  using T = {self.type};",
                f"  static constexpr bool unfused = {int('unfused' in self.back_ends)};",
                f"  static constexpr std::size_t shapes[3][2] = {{{shapes}}};",
                "  static auto body(const auto& a, const auto& b, const auto& c) {",
                *self.cpp,
                "  }",
                "};\n",
            ]
        )

    def py_text(self) -> str:
        return "\n".join(["def body(a, b, c):", *self.py, ""])
