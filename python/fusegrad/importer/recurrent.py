"""LSTM, GRU and RNN, with their states as inputs and outputs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fusegrad.files import Refusal
from fusegrad.importer.elementwise import applied
from fusegrad.importer.layers import linear
from fusegrad.importer.moves import joined, moved, permuted, rows_of
from fusegrad.importer.node import Node, rule
from fusegrad.importer.values import Code, Constant, Member, Tensor, cells_of, stored, template

GATES = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2]}  # where ONNX has each of PyTorch's
ACTIVATIONS = {
    "LSTM": [["Sigmoid", "Tanh", "Tanh"]],
    "GRU": [["Sigmoid", "Tanh"]],
    "RNN": [["Tanh"], ["Relu"], ["Sigmoid"]],
}


@dataclass
class Cell:
    """One direction. A run gives the output of every step, and the last of each state."""

    node: Node
    layer: Member
    weights: dict[str, Constant]
    hidden: int

    @staticmethod
    def of(node: Node, direction: int) -> Cell:
        order = GATES[node.operator]
        w, r = node.constant(1), node.constant(2)
        b = node.bias(3, np.zeros((w.shape[0], 2 * w.shape[1]), w.array.dtype))

        def gates_of(array: np.ndarray) -> np.ndarray:
            return np.concatenate([np.split(array[direction], len(order))[gate] for gate in order])

        weights = {
            "weight_ih_l0": w.moved(gates_of),
            "weight_hh_l0": r.moved(gates_of),
            "bias_ih_l0": b.moved(lambda array: gates_of(array[:, : w.shape[1]])),
            "bias_hh_l0": b.moved(lambda array: gates_of(array[:, w.shape[1] :])),
        }
        arrays = {name: weight.reals() for name, weight in weights.items()}
        declared = template(node.operator, w.shape[2], r.shape[2], element=w.element)
        role, cells = node.operator.lower(), cells_of(*weights.values())
        layer = Member(declared, arrays, (node.name,), role, cells, by_columns=True)
        return Cell(node, layer, weights, r.shape[2])

    def run(self, steps: Tensor, start: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        if self.node.operator == "GRU" and not self.node.get("linear_before_reset"):
            outputs = start
            for x in rows_of(steps, steps.shape[0]):
                outputs = [*outputs, self.reset_first(x, outputs[-1])]
            return joined(outputs[1:]), outputs[-1:]

        count, is_lstm = steps.shape[0], len(start) == 2
        codes = tuple(part.flat() for part in start)
        state = Code("std::tuple($0, $1)", codes) if is_lstm else codes[0]
        if count == 1:
            last = Code("$0.step($1, $2)", (self.layer, steps.flat(), state))
        else:
            last = Code("$0($1, $2)", (self.layer, steps.matrix(count), state))
        parts = [Code(f"std::get<{i}>($0)", (last,)) for i in range(2)] if is_lstm else [last]
        ends = [Tensor(part, (self.hidden,), steps.element) for part in parts]
        if count == 1 or not self.node.wanted[0]:
            return ends[0], ends

        step = "[&](const auto& state, auto t) { return $0.step($1.at(t), state); }"
        parts_used = (self.layer, steps.matrix(count), state)
        code = Code(f"fg::trajectory<{count}>(fg::lift($1, $2), {step})", parts_used)
        states = Tensor(code, (count, len(start), self.hidden), steps.element, count)
        final = stored(moved(states, lambda array: array[-1]))
        return stored(moved(states, lambda array: array[:, 0])), rows_of(final, len(start))

    def reset_first(self, x: Tensor, h: Tensor) -> Tensor:
        """ONNX's default GRU resets the state before its product, and PyTorch's after it."""

        def gate(number: int, source: str, value: Tensor) -> Tensor:
            name = f"{['reset', 'update', 'candidate'][number]}_{source}"
            weight, bias = (
                self.weights[f"{kind}_{source}_l0"].moved(
                    lambda array: np.split(array, 3)[number].T
                )
                for kind in ("weight", "bias")
            )
            return linear(value, replace(weight, name=name), bias, self.node.name)

        reset, update = (
            applied(self.node, "fg::sigmoid($0 + $1)", gate(i, "ih", x), gate(i, "hh", h))
            for i in range(2)
        )
        kept = applied(self.node, "$0 * $1", reset, h)
        fresh = applied(self.node, "fg::tanh($0 + $1)", gate(2, "ih", x), gate(2, "hh", kept))
        return applied(self.node, "$0 + $1 * ($2 - $0)", fresh, update, h)


@dataclass
class PlainCell:
    """One direction of an RNN. The library has no such layer, so it is two Linears."""

    node: Node
    direction: int

    def run(self, steps: Tensor, start: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        node, states = self.node, start
        activation = node.get("activations", ["Tanh"] * 2)[self.direction].lower()

        def product(source: int, value: Tensor) -> Tensor:
            weight = node.constant(1 + source).moved(lambda array: array[self.direction].T)
            name = ["input", "hidden"][source] + "_reverse" * self.direction
            bias = None
            if node.optional(3) is not None:
                bias = node.constant(3).moved(
                    lambda both: np.split(both[self.direction], 2)[source]
                )
            return linear(value, replace(weight, name=name), bias, node.name)

        for x in rows_of(steps, steps.shape[0]):
            terms = product(0, x), product(1, states[-1])
            states = [*states, applied(node, f"fg::{activation}($0 + $1)", *terms)]
        return joined(states[1:]), states[-1:]


def starts_of(node: Node, position: int, count: int, hidden: int) -> list[Tensor]:
    """For each direction, and within that for each sequence."""
    given, x = node.optional(position), node.tensor()
    if given is None or (isinstance(given, Constant) and not given.array.any()):
        zeros = Code(f"fg::lift($0, {template('Vec', hidden, element=x.element)}{{}})", (x.code,))
        return [Tensor(zeros, (hidden,), x.element)] * count
    start = stored(given, "start", node.name)
    return rows_of(permuted(start, [1, 0, 2]) if node.get("layout") else start, count)


@rule("LSTM", "GRU", "RNN")
def recurrent(node: Node) -> list[Tensor | None]:
    known = ACTIVATIONS[node.operator]
    node.require(
        activations=known + [a + b for a in known for b in known], clip=[], input_forget=[0]
    )
    x = permuted(node.tensor(), [0, 1, 2] if node.get("layout") else [1, 0, 2])
    batch, length, _ = x.shape
    if node.optional(4) and (node.constant(4).array != length).any():
        raise Refusal("sequences of different lengths are not supported")
    if node.optional(7) and node.constant(7).array.any():
        raise Refusal("peepholes are not supported")
    hops = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}[
        node.get("direction", "forward")
    ]
    hidden = node.constant(2).shape[2]
    cells: list[Cell | PlainCell] = [
        PlainCell(node, direction) if node.operator == "RNN" else Cell.of(node, direction)
        for direction in range(len(hops))
    ]
    states = 2 if node.operator == "LSTM" else 1
    starts = [starts_of(node, 5 + i, len(hops) * batch, hidden) for i in range(states)]

    def in_order(steps: Tensor, hop: int) -> Tensor:
        return stored(moved(steps, lambda array: array.reshape(length, -1)[::hop]))

    outputs: list[Tensor] = []
    ends: list[list[Tensor]] = []
    for cell, hop in zip(cells, hops, strict=True):
        for sequence in rows_of(x, batch):
            each, last = cell.run(in_order(sequence, hop), [start[len(ends)] for start in starts])
            ends.append(last)
            if node.wanted[0]:
                outputs.append(in_order(each, hop))

    finals = [
        joined(parts).reshaped([len(hops), batch, hidden]) for parts in zip(*ends, strict=True)
    ]
    y_order, final_order = (
        ([1, 2, 0, 3], [1, 0, 2]) if node.get("layout") else ([2, 0, 1, 3], [0, 1, 2])
    )
    y = (
        permuted(joined(outputs).reshaped([len(hops), batch, length, hidden]), y_order)
        if outputs
        else None
    )
    return [y, *(permuted(final, final_order) for final in finals)]
