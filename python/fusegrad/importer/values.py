"""What a graph's values become: constants, or C++ expressions on flat vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fusegrad.files import Refusal

Shape = tuple[int, ...]
MOST_ELEMENTS = 2**24


def checked_shape(extents: Any) -> Shape:
    shape = tuple(int(extent) for extent in extents)
    if math.prod(shape) > MOST_ELEMENTS:
        raise Refusal(f"the shape {list(shape)} is past the limit of {MOST_ELEMENTS:,} elements")
    return shape


def element_of(dtype: Any) -> str:
    """Half precision is computed in float, and a truth value is a float's 0 or 1."""
    dtype = np.dtype(dtype)
    if dtype.kind in "cOSU":
        raise Refusal(f"the element type {dtype} is not supported")
    return "fg::Index" if dtype.kind in "iu" else "double" if dtype == np.float64 else "float"


@dataclass(eq=False)
class Member:
    """Of the struct. `arrays` are named and ordered as in a file, and listed as C++ has them."""

    type: str
    arrays: dict[str, np.ndarray]
    hints: tuple[str, ...]  # texts from which it may be named
    role: str  # its name if they say nothing
    cells: np.ndarray  # the numbers of the file's elements that it holds
    by_columns: bool = False

    @property
    def is_trained(self) -> bool:
        return not self.type.startswith(("fg::Buffer<", "fg::Mat<"))


@dataclass(eq=False)
class Code:
    """C++, with $0, $1 and so on for its parts."""

    text: str
    parts: tuple[Code | Member, ...] = ()
    is_infix: bool = False


@dataclass(eq=False)
class Constant:
    array: np.ndarray
    name: str = ""  # of the initializer that it comes from
    cells: np.ndarray | None = None  # for each element, the number of the one that it comes from
    is_trained: bool = False

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def size(self) -> int:
        return self.array.size

    @property
    def element(self) -> str:
        return element_of(self.array.dtype)

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Constant:
        cells = None if self.cells is None else np.asarray(move(self.cells))
        return replace(self, array=np.asarray(move(self.array)), cells=cells)

    def reals(self) -> np.ndarray:
        return self.array.astype(np.float64 if self.element == "double" else np.float32)


@dataclass(eq=False)
class Tensor:
    """Its elements go row by row, in a vector, or in a matrix of `rows` rows."""

    code: Code
    shape: Shape
    element: str
    rows: int = 0
    origin: tuple[Any, ...] = field(default=(), repr=False)  # the operator, and its inputs

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshaped(self, shape: Any) -> Tensor:
        shape = checked_shape(shape)
        if math.prod(shape) != self.size:
            raise Refusal(f"the shape {list(self.shape)} cannot become {list(shape)}")
        return self if shape == self.shape else replace(self, shape=shape, origin=())

    def flat(self) -> Code:
        return Code("fg::flatten($0)", (self.code,)) if self.rows else self.code

    def matrix(self, rows: int) -> Code:
        if rows == self.rows:
            return self.code
        return Code(f"fg::reshape<{rows}, {self.size // rows}>($0)", (self.code,))

    def by_rows(self, columns: int) -> tuple[Code, int]:
        """One row is a vector."""
        rows = self.size // columns
        return (self.flat(), 0) if rows == 1 else (self.matrix(rows), rows)

    def then(self, text: str, *others: Code | Member) -> Tensor:
        """Of the same shape."""
        return Tensor(Code(text, (self.code, *others)), self.shape, self.element, self.rows)


Value = Tensor | Constant


def cells_of(*constants: Constant | None) -> np.ndarray:
    known = [it.cells.ravel() for it in constants if it and it.cells is not None]
    return np.concatenate([np.zeros(0, np.int64), *known])


def literal(number: Any) -> str:
    """The shortest digits for its own type."""
    number = np.asarray(number).reshape(())[()]
    if number.dtype.kind in "iub":
        if int(number) >= 2**63:
            raise Refusal(f"the integer {number} does not fit 64 bits with a sign")
        return str(max(int(number), 1 - 2**63))  # The least integer has no literal.
    if np.isfinite(number):
        text = str(number if number.dtype == np.float64 else np.float32(number))
        return text.removesuffix(".0") if number != 0 and abs(number) < 1e6 else text
    name = "quiet_NaN" if np.isnan(number) else "infinity"
    return f"{'-' if number < 0 else ''}std::numeric_limits<float>::{name}()"


def template(name: str, *sizes: object, element: str, options: str = "") -> str:
    later = [element, options] if options else [] if element == "float" else [element]
    return f"fg::{name}<{', '.join(map(str, [*sizes, *later]))}>"


def stored(value: Value, role: str = "constant", scope: str = "") -> Tensor:
    """A constant becomes a member, which is trained if it is named as a parameter."""
    if isinstance(value, Tensor):
        return value
    if value.size == 0:
        raise Refusal("an operand is empty")
    if value.element == "fg::Index":
        numbers = ", ".join(map(literal, value.array.ravel()))
        code = Code(f"fg::Vec<{value.size}, fg::Index>{{{numbers}}}")
    else:
        is_trained = value.is_trained or value.name.split(".")[-1] in ("weight", "bias")
        kind = "Param" if is_trained else "Buffer"
        arrays = {"": value.reals().ravel()}
        declared = template(kind, value.size, element=value.element)
        code = Code("$0", (Member(declared, arrays, (value.name, scope), role, cells_of(value)),))
    return Tensor(code, value.shape, value.element)
