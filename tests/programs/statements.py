"""The statements of random programs that open no block."""

from __future__ import annotations

import random
import re

from values import SIDES, WIDTHS, Value, Writer
from vocabulary import BOUNDED, LINEAR, LINEAR_ALGEBRA, LOGSUMEXP, POLES, REDUCTIONS, STEADY, UNARY

MOST_WIDTH = 160


class Statements(Writer):
    def __init__(self, rng: random.Random) -> None:
        super().__init__(rng)
        self.inputs = {name: rng.choice(WIDTHS) for name in "xysv"}
        self.draws = 0

    def unary(self) -> None:
        a = self.pick()
        self.let(a.shape, *self.rng.choice(UNARY), a)

    def combine(self) -> None:
        a = self.pick()
        self.binary(a, self.partner(a.shape))

    def repeat(self) -> None:
        """An earlier expression once more, for the graph to share, unless it draws noise."""
        a = self.pick()
        if a.recipe is None or "noise" in a.recipe[0] or a.poisoned:
            self.binary(a, a)
            return
        cpp, py, operands = a.recipe
        self.binary(self.let(a.shape, cpp, py, *operands, traced=a.traced), self.partner(a.shape))

    def chain(self) -> None:
        """Work of one width, up to and beyond what a kernel takes, alone or after a product."""
        first = self.traced(self.vector())
        if after_product := self.rng.random() < 0.7:
            first = self.multiply(first, self.rng.choice([2, 5, 17]))
        kept = [first, self.parameter(first.shape)]
        for _ in range(self.rng.randint(7, 9) if after_product else self.rng.randint(31, 34)):
            how = self.rng.choice(["(0.5 * {0} + {1})", "(0.5 * {1} - {0})"])
            kept.append(self.let(first.shape, how, how, self.rng.choice(kept), kept[-1]))
        self.let(first.shape, *self.rng.choice(BOUNDED), self.binary(kept[-1], first))

    def hoard(self) -> None:
        """Values of one size that live side by side and die in any order, so memory is reused."""
        a = self.traced(self.fit(self.pick(), (self.rng.choice([2, 3, 8, 16]),)))
        kept = [a]
        for _ in range(self.rng.randint(2, 4)):
            kept.append(self.multiply(self.rng.choice(kept), a.width))
        self.rng.shuffle(kept)
        total = kept.pop()
        for value in kept:
            turned = self.let(a.shape, "fg::cumsum({0})", "{0}.cumsum(0)", total)
            total = self.let(a.shape, *self.rng.choice(STEADY), value, turned)

    def where(self) -> None:
        a = self.traced(self.pick())
        branches = self.rng.sample([a, self.partner(a.shape)], 2)
        cpp, py = self.condition(a.shape)
        self.let(
            a.shape,
            f"fg::where({cpp}, {{0}}, {{1}})",
            f"torch.where({py}, {{0}}, {{1}})",
            *branches,
        )

    def pole(self) -> None:
        a = self.traced(self.pick())
        self.let(a.shape, *self.rng.choice(POLES), a, self.partner(a.shape))

    def reduction(self) -> None:
        chance = self.rng.random()
        if chance < 0.35:
            self.let((1,), *self.rng.choice([*REDUCTIONS, LOGSUMEXP]), self.pick())
        elif chance < 0.5:
            a = self.vector()
            self.let((1,), "fg::dot({0}, {1})", "{0} @ {1}", a, self.shaped(a.shape))
        elif chance < 0.7:
            name, a = self.rng.choice(["softmax", "log_softmax"]), self.pick()
            self.let(a.shape, f"fg::{name}({{0}})", f"{{0}}.{name}(-1)", a)
        else:
            name, axis = self.rng.choice(["sum", "mean", "amax", "amin"]), self.rng.randint(0, 1)
            a = self.matrix()
            self.let((a.shape[1 - axis],), f"fg::{name}<{axis}>({{0}})", f"{{0}}.{name}({axis})", a)

    def cut(self) -> None:
        parts = [self.pick() for _ in range(self.rng.randint(2, 3))]
        if sum(part.width for part in parts) <= MOST_WIDTH and self.rng.random() < 0.5:
            self.join(parts)
        else:
            self.fit(parts[0], (self.rng.choice(WIDTHS),))

    def product(self) -> None:
        chance, side = self.rng.random(), self.rng.choice([2, 3, 5])
        if chance < 0.3:
            a = self.vector()
            self.multiply(a, self.rng.choice([w for w in WIDTHS if w * a.width > 1]))
            return
        if chance < 0.42:
            a, b = self.shaped((self.rng.choice(SIDES),)), self.shaped((side,))
            self.let((a.width, side), "fg::outer({0}, {1})", "torch.outer({0}, {1})", a, b)
            return
        a = self.matrix()
        rows, cols = a.shape
        if chance < 0.62:
            self.matmul((rows,), a, self.shaped((cols,)))
        elif chance < 0.72:
            self.matmul((cols,), self.shaped((rows,)), a)
        elif chance < 0.86:
            self.matmul((rows, side), a, self.shaped((cols, side)))
        else:
            self.matmul((side, cols), self.shaped((side, rows)), a)

    def spread(self) -> None:
        chance, side = self.rng.random(), self.rng.choice([2, 3, 5])
        a = self.fit(self.pick(), (side if chance < 0.25 else self.rng.choice(SIDES),))
        rows = f"{{0}}.expand({side}, -1)"
        if chance < 0.25:
            self.let((side, side), "fg::diag({0})", "torch.diag({0})", a)
        elif chance < 0.5:
            self.let((side, a.width), f"fg::as_rows<{side}>({{0}})", rows, a)
        elif chance < 0.75:
            self.let((a.width, side), f"fg::as_columns<{side}>({{0}})", rows + ".T", a)
        else:
            self.let((2, a.width), "fg::stack({0}, {1})", "cat({0}, {1})", a, self.shaped(a.shape))

    def rearrange(self) -> None:
        chance, a = self.rng.random(), self.matrix()
        rows, cols = a.shape
        if chance < 0.5:
            self.let((cols, rows), "fg::transpose({0})", "{0}.T", a)
        elif chance < 0.65:
            self.let((min(a.shape),), "fg::diagonal({0})", "{0}.diagonal()", a)
        else:
            r = self.rng.randint(min(2, rows), rows)
            c = self.rng.randint(1 + (rows == 1 and cols > 1), cols)
            i, j = self.rng.randint(0, rows - r), self.rng.randint(0, cols - c)
            cpp = f"fg::block<{i}, {j}, {r}, {c}>({{0}})"
            self.let((r, c), cpp, f"{{0}}[{i}:{i + r}, {j}:{j + c}]", a)

    def gather(self) -> None:
        chance = self.rng.random()
        if chance < 0.3:
            step = self.rng.choice(["n", *self.scope.steps * 3])
            both = f"({step} + {self.rng.randint(0, 3)}) % length"
            self.let((self.inputs["s"],), f"s.at({both})", f"s[{both}]", traced=True)
        elif chance < 0.4:
            both, a = self.rng.choice(["k", "n", *self.scope.steps * 3]), self.pick()
            cpp = f"({{0}} + fg::cast<T>({both}) / 8)"
            self.let(a.shape, cpp, f"{{0}} + ({both} + 0 * c) / 8", a, traced=True)
        elif chance < 0.65:
            a = self.vector() if chance < 0.58 else self.parameter((self.rng.choice(WIDTHS),))
            cpp, py = self.index(a.width)
            self.let((1,), f"{{0}}[{cpp}]", f"at({{0}}, {py})", a, traced=True)
        else:
            a = self.matrix()
            cpp, py = self.index(a.shape[0])
            self.let(a.shape[1:], f"{{0}}.at({cpp})", f"at({{0}}, {py})", a, traced=True)

    def overwrite(self) -> None:
        """A copy of a value, with elements, slices, rows or blocks written one after another."""
        a = self.traced(self.pick())
        cpp, py, operands = "", "{0}", [a]
        for _ in range(self.rng.randint(1, 3)):
            sizes = [self.rng.randint(1, side) for side in a.shape]
            starts = [self.rng.randint(0, n - size) for n, size in zip(a.shape, sizes, strict=True)]
            at = [
                self.index(n) if self.rng.random() < 0.4 else (str(start),) * 2
                for n, start in zip(a.shape, starts, strict=True)
            ]
            part, chance = f"{{{len(operands)}}}", self.rng.random()
            if chance < 0.5:
                place = ", ".join(position for position, _ in at)
                cpp += f"w{f'({place})' if a.shape[1:] else f'[{place}]'} = {part}; "
                sizes = [1] * len(sizes)
            elif chance < 0.75 and a.shape[1:]:
                cpp += f"fg::set_row(w, {at[0][0]}, {part}); "
                at[1], sizes = ("0", "0"), [1, a.shape[1]]
            else:
                name = "set_block" if a.shape[1:] else "set_slice"
                cpp += f"fg::{name}<{', '.join(map(str, starts))}>(w, {part}); "
                at = [(str(start),) * 2 for start in starts]
            is_block = chance >= 0.75 and max(sizes) > 1
            operands.append(self.shaped(tuple(sizes) if is_block else (sizes[-1],)))
            corner = "".join(f"{position}, " for _, position in at)
            py = f"written({py}, ({corner}), {part}.reshape({sizes}))"
        name = self.fresh("copy")
        cpp = re.sub(r"\bw\b(?!\.)", name, f"[&] {{{{ auto w = {{0}}; {cpp}return w; }}}}()")
        self.let(a.shape, cpp, py, *operands)

    def look_up(self) -> None:
        if self.rng.random() < 0.5:
            a, b = self.shaped((3,)), self.shaped((3,))
            self.let((3,), "fg::cross({0}, {1})", "torch.linalg.cross({0}, {1})", a, b)
            return
        n, x = (
            self.rng.choice([2, 5]),
            self.traced(self.fit(self.pick(), (self.rng.randint(1, 3),))),
        )
        knots = "(fg::cumsum(0.1 + fg::sigmoid({1})) - 1)"
        py = "interp({0}, (0.1 + torch.sigmoid({1})).cumsum(0) - 1, {2})"
        table = self.shaped((n,)), self.shaped((n,))
        self.let(x.shape, f"fg::interp({{0}}, {knots}, {{2}})", py, x, *table)

    def solve(self) -> None:
        n = self.rng.choice([2, 3])
        root = self.traced(self.shaped((n, n), clean=True))
        b = self.shaped(self.rng.choice([(n,), (n, 2)]))
        cpp = f"fg::solve({{0}} * fg::transpose({{0}}) + fg::eye<{n}, T>(), {{1}})"
        py = f"torch.linalg.inv({{0}} @ {{0}}.T + torch.eye({n})) @ {{1}}"
        self.let(b.shape, cpp, py, root, b)

    def decompose(self) -> None:
        """Its matrix is regular, and has large elements off the diagonal, so rows change places."""
        n = self.rng.choice([2, 3, 5, 9])
        root = self.let((n, n), "fg::sin({0})", "torch.sin({0})", self.shaped((n, n), clean=True))
        positive = f"{{0}} * fg::transpose({{0}}) / {n} + fg::eye<{n}, T>()"
        skew = " + 2 * ({0} - fg::transpose({0}))", " + 2 * ({0} - {0}.T)"
        py = f"{{0}} @ {{0}}.T / {n} + torch.eye({n})"
        loops = self.scope.reversals <= 1  # matrix_exp has some
        name = self.rng.choice([name for name in LINEAR_ALGEBRA if loops or name != "matrix_exp"])
        self.features.add(name)
        if name in ("solve", "inverse", "det", "logdet", "matrix_exp"):
            positive, py = positive + skew[0], py + skew[1]
        a = self.let((n, n), positive, py, self.traced(root))
        if name.startswith("solve"):
            b = self.shaped(self.rng.choice([(n,), (n, 2), (n, 9)]))
            self.let(b.shape, f"fg::{name}({{0}}, {{1}})", LINEAR_ALGEBRA[name], a, b)
        else:
            cpp = f"fg::det({{0}} / {n**0.5:.1f})" if name == "det" else f"fg::{name}({{0}})"
            py = LINEAR_ALGEBRA[name].replace("SCALE", f"{n**0.5:.1f}")
            self.let((1,) if "det" in name else (n, n), cpp, py, a)

    def own_rule(self) -> None:
        a = self.traced(self.vector())
        py = "torch.sin({0}).cumsum(0) * {1}"
        self.let(a.shape, "fg::custom_vjp<ScaledSums>({0}, {1})", py, a, self.shaped((1,)))

    def root(self) -> None:
        """Of cumsum(sinh(z)) = sin(a), where a is passed or captured."""
        a = self.traced(self.shaped((self.rng.choice([1, 2, 5]),), clean=True))
        f = "return fg::cumsum(fg::sinh(z_)) - fg::sin(a_);"
        cpp = f"fg::find_root([](auto z_, auto a_) {{{{ {f} }}}}, fg::zeros_like({{0}}), {{0}})"
        if self.rng.random() < 0.5:
            self.back_ends.discard("plain")
            f = f.replace("a_", "{0}")
            cpp = f"fg::find_root([&](auto z_) {{{{ {f} }}}}, fg::tanh({{0}}))"
        self.let(a.shape, cpp, "torch.sin({0}).diff(prepend=0 * {0}[:1]).asinh()", a)

    def integrate(self) -> None:
        """A throw under a constant force, which both methods follow exactly, or else a decay."""
        if self.rng.random() < 0.5:
            self.decay()
            return
        x, a, t = (self.traced(self.shaped((n,), clean=True)) for n in (2, 1, 1))
        rate = "[](auto z_, auto a_) {{ return fg::concat(z_[1], a_); }}"
        options = f"{{{{.max_steps = 200, .stiff = {self.rng.choice(['true', 'false'])}}}}}"
        py = "cat({0}[:1] + {0}[1] * {2} + {1} * {2} ** 2 / 2, {0}[1] + {1} * {2})"
        self.let((2,), f"fg::odeint({rate}, {{0}}, {{2}}, {options}, {{1}})", py, x, a, t)

    def decay(self) -> None:
        """Its rate is looked up, and its unit is so small that odeint must run again."""
        x, t = (self.traced(self.shaped((n,), clean=True)) for n in (2, 1))
        table = "fg::Vec<3, T>{{-9, 0, 9}}"
        rate = f"[](auto z_) {{{{ return -1e-9 * fg::interp(1e9 * z_, {table}, {table}); }}}}"
        options = "{{.rtol = sizeof(T) == 4 ? 1e-6 : 1e-11, .max_steps = 300}}"
        cpp = f"(1e9 * fg::odeint({rate}, 1e-9 * fg::sin({{0}}), fg::tanh({{1}}), {options}))"
        self.let((2,), cpp, "torch.sin({0}) * torch.exp(-torch.tanh({1}))", x, t)

    def external(self) -> None:
        self.back_ends -= {"gpu", "exported", "onnx"}
        py = "cat(torch.sin({0}[0]) * {0}[1], ({0} ** 2).sum())"
        self.let((2,), "fg::external<2, Twist>({0})", py, self.traced(self.shaped((3,))))

    def noise(self) -> None:
        a = self.traced(self.pick())
        steps = "".join(f"{step}, " for step in (*self.scope.hidden_steps, *self.scope.steps))
        place = f"{{0}}, {self.draws}, ({steps})"
        kind = self.rng.choice(["uniform", "normal", "dropout"])
        self.draws += 2 if kind == "normal" else 1
        if kind == "dropout":
            py = f"{{0}} * (noise.uniform({place}) >= 0.25) / 0.75"
            self.let(a.shape, "fg::Dropout<0.25>()({0}, noise)", py, a)
        else:
            cpp = f"fg::{kind}_like({{0}}, noise)"
            self.binary(a, self.let(a.shape, cpp, f"noise.{kind}({place})", a))

    # Built-in layers.

    def linear(self, inputs: int, outputs: int) -> str:
        arrays = {".weight": (outputs, inputs), ".bias": (outputs,)}
        return self.member(f"fg::Linear<{inputs}, {outputs}, T>", arrays)

    def apply(self, layer: str, a: Value) -> Value:
        shape = (*a.shape[:-1], self.members[layer].arrays[".bias"][0])
        py = f"F.linear({{0}}, {layer}.weight, {layer}.bias)"
        return self.let(shape, f"{layer}({{0}})", py, self.traced(a))

    def dense(self) -> None:
        a = self.pick()
        self.apply(self.linear(a.shape[-1], self.rng.choice(SIDES if a.shape[1:] else WIDTHS)), a)

    def widen(self) -> None:
        """A large matrix between two thin ones: once or twice, on a vector or a matrix's rows."""
        a, width = self.pick(), self.rng.choice([32, 33, 48, 70])
        a = a if a.shape[1:] and a.shape[0] <= 3 else self.reshape(a, (a.width,))
        h = self.apply(self.linear(a.shape[-1], width), a)
        outputs = self.rng.choice([width, 35])
        large = self.linear(width, outputs)
        for _ in range(self.rng.randint(1, 2) if outputs == width else 1):
            h = self.let(h.shape, *self.rng.choice(BOUNDED), h)
            if outputs == width and not h.shape[1:] and self.rng.random() < 0.3:
                h = self.multiply(h, width)
            h = self.apply(large, h)
        self.apply(self.linear(outputs, self.rng.choice(SIDES)), h)

    def siamese(self) -> None:
        """One layer on several values, whose results meet and go into another."""
        a, width = self.vector(), self.rng.choice(WIDTHS[2:-1])
        encode = self.linear(a.width, width)
        total = self.apply(encode, a)
        for _ in range(self.rng.randint(1, 2)):
            other = self.apply(encode, self.shaped(a.shape))
            total = self.let(total.shape, *self.rng.choice([*LINEAR * 2, *STEADY]), total, other)
        self.apply(self.linear(width, self.rng.choice(SIDES)), total)

    def normalise(self) -> None:
        a = self.traced(self.pick())
        n = a.shape[-1]
        if n > 2 and self.rng.random() < 0.6:
            layer = self.member(f"fg::LayerNorm<{n}, T, 0.01>", {".weight": (n,), ".bias": (n,)})
            py = f"layer_norm({{0}}, {layer})"
        else:
            layer = self.member(f"fg::RMSNorm<{n}, T, 0.01>", {".weight": (n,)})
            py = f"rms_norm({{0}}, {layer})"
        self.let(a.shape, f"{layer}({{0}})", py, a)

    def recur(self) -> None:
        a, hidden = self.traced(self.vector()), self.rng.choice([2, 3, 8])
        name, gates = self.rng.choice([("GRU", 3), ("LSTM", 4)])
        rows = gates * hidden
        arrays = {".weight_ih_l0": (rows, a.width), ".weight_hh_l0": (rows, hidden)}
        layer = self.member(
            f"fg::{name}<{a.width}, {hidden}, T>",
            {**arrays, ".bias_ih_l0": (rows,), ".bias_hh_l0": (rows,)},
        )
        state = [self.traced(self.shaped((hidden,))) for _ in range(gates - 2)]
        if name == "GRU":
            cpp, py = f"{layer}.step({{0}}, {{1}})", f"gru({{0}}, {{1}}, {layer})"
        else:
            cpp = f"std::get<0>({layer}.step({{0}}, std::tuple({{1}}, {{2}})))"
            py = f"lstm({{0}}, {{1}}, {{2}}, {layer})"
        self.let((hidden,), cpp, py, a, *state)

    def embed(self) -> None:
        count, width = self.rng.choice([2, 3, 17]), self.rng.choice(WIDTHS)
        layer = self.member(f"fg::Embedding<{count}, {width}, T>", {".weight": (count, width)})
        cpp, py = self.index(count)
        self.let((width,), f"{layer}({cpp})", f"at({layer}.weight, {py})", traced=True)

    def convolve(self) -> None:
        a, out, stride = self.traced(self.matrix()), self.rng.randint(2, 3), self.rng.randint(1, 2)
        channels, length = a.shape
        layer = self.member(
            f"fg::Conv1d<{channels}, {out}, 2, T, fg::Conv1dOptions{{{stride}, 1}}>",
            {".weight": (out, 2 * channels), ".bias": (out,)},
        )
        py = f"F.conv1d({{0}}, {layer}.weight.reshape({out}, -1, 2), {layer}.bias, {stride}, 1)"
        self.let((out, length // stride + 1), f"{layer}({{0}})", py, a)

    def attend(self) -> None:
        a, heads = self.traced(self.fit(self.pick(), (3, 4))), self.rng.randint(1, 2)
        arrays = {".in_proj_weight": (12, 4), ".in_proj_bias": (12,)}
        layer = self.member(
            f"fg::MultiheadAttention<4, {heads}, T>",
            {**arrays, ".out_proj.weight": (4, 4), ".out_proj.bias": (4,)},
        )
        py = f"attention({{0}}, {{1}} > 0.3, {heads}, {layer})"
        self.let(a.shape, f"{layer}({{0}}, {{1}} > 0.3)", py, a, self.traced(self.shaped((3,))))
