"""Rearranges elements. NumPy says where each comes from, and this finds C++ that takes them so."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from fusegrad.files import Refusal
from fusegrad.importer.values import Code, Constant, Shape, Tensor, Value, checked_shape, stored

MOST_PIECES = 256


def check_pieces(count: int) -> None:
    if count > MOST_PIECES:
        raise Refusal(f"it would join more pieces than the limit of {MOST_PIECES}")


def joined(parts: Sequence[Tensor]) -> Tensor:
    """One after another, as a vector."""
    size = sum(part.size for part in parts)
    if len(parts) == 1:
        return parts[0].reshaped([size])
    check_pieces(len(parts))
    text = f"fg::concat({', '.join(f'${i}' for i in range(len(parts)))})"
    return Tensor(Code(text, tuple(part.code for part in parts)), (size,), parts[0].element)


def transposed(x: Tensor, rows: int) -> Tensor:
    columns = x.size // rows
    return Tensor(Code("fg::transpose($0)", (x.matrix(rows),)), (columns, rows), x.element, columns)


def as_block(x: Tensor, grid: np.ndarray) -> Tensor | None:
    rows, columns = grid.shape
    first, pitch = int(grid[0, 0]), int(grid[1, 0] - grid[0, 0])
    if pitch < columns or x.size % pitch or first % pitch + columns > pitch:
        return None
    if (grid != first + pitch * np.arange(rows)[:, None] + np.arange(columns)).any():
        return None
    text = f"fg::block<{first // pitch}, {first % pitch}, {rows}, {columns}>($0)"
    return Tensor(Code(text, (x.matrix(x.size // pitch),)), grid.shape, x.element, rows)


def is_run(positions: np.ndarray) -> bool:
    return bool((np.diff(positions.ravel()) == 1).all())


def as_one_call(x: Tensor, positions: np.ndarray, axis: int) -> Tensor | None:
    """Seen as a matrix, whose rows are the axes before `axis`."""
    grid = positions.reshape(math.prod(positions.shape[:axis]), -1)
    rows, columns = grid.shape
    if (grid == grid[0]).all():
        row = taken(x, grid[0].reshape(positions.shape[axis:]))
        return Tensor(Code(f"fg::as_rows<{rows}>($0)", (row.flat(),)), grid.shape, x.element, rows)
    if (grid == grid[:, :1]).all():
        column = taken(x, grid[:, 0].reshape(positions.shape[:axis]))
        code = Code(f"fg::as_columns<{columns}>($0)", (column.flat(),))
        return Tensor(code, grid.shape, x.element, rows)
    turned = taken(x, grid.T.ravel()) if is_run(grid.T) else as_block(x, grid.T)
    return as_block(x, grid) or (transposed(turned, columns) if turned else None)


def taken(x: Tensor, positions: np.ndarray) -> Tensor:
    shape = checked_shape(positions.shape)
    if is_run(positions):
        if positions.size == x.size:
            return x.reshaped(shape)
        text = f"fg::slice<{positions.flat[0]}, {positions.size}>($0)"
        return Tensor(Code(text, (x.code,)), shape, x.element)
    positions = positions.squeeze()
    if (positions == positions.flat[0]).all():
        one = taken(x, positions.ravel()[:1]).flat()
        return Tensor(
            Code(f"fg::as_rows<{positions.size}>($0)", (one,)), shape, x.element, positions.size
        )
    for axis in range(1, positions.ndim):
        if found := as_one_call(x, positions, axis):
            return found.reshaped(shape)

    flat = positions.ravel()
    if flat.size > 2 and (found := as_block(x, flat[:, None])):  # every n-th
        return found.reshaped(shape)
    runs = np.split(flat, np.flatnonzero(np.diff(flat) != 1)[: MOST_PIECES + 1] + 1)
    if positions.ndim == 1 or len(runs) <= max(4, min(positions.shape)):
        check_pieces(len(runs))
        return joined([taken(x, run) for run in runs]).reshaped(shape)
    axis = int(np.argmin(positions.shape))  # It is cut along its shortest axis.
    front = positions.transpose([*range(axis, positions.ndim), *range(axis)])
    whole = joined([taken(x, piece) for piece in front])
    return (transposed(whole, math.prod(positions.shape[axis:])) if axis else whole).reshaped(shape)


def moved(x: Value, move: Callable[[np.ndarray], np.ndarray]) -> Value:
    """What `move` would make of it."""
    if isinstance(x, Constant):
        return x.moved(move)
    positions = np.asarray(move(np.arange(x.size).reshape(x.shape)))
    return taken(x, positions) if positions.size else Constant(np.zeros(positions.shape, "f"))


def permuted(x: Tensor, order: Sequence[int]) -> Tensor:
    return stored(moved(x, lambda array: array.transpose(order)))


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    return stored(moved(x, lambda array: np.broadcast_to(array, checked_shape(shape))))


def rows_of(x: Value, count: int) -> list[Tensor]:
    """Its equal pieces, in order."""
    check_pieces(count)
    whole = stored(x)
    return [taken(whole, row) for row in np.arange(whole.size).reshape(count, -1)]


def concatenated(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Along an inner axis, the parts are joined while that axis is in front."""
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    outer = math.prod(shape[:axis])
    if outer == 1:
        return joined(parts).reshaped(shape)
    whole = joined([transposed(part, outer) for part in parts])
    return transposed(whole, whole.size // outer).reshaped(shape)
