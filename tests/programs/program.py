"""One random function of a sample, with branches, loops and derivatives inside each other."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import replace

from statements import Statements
from values import Scope, Shape, Value
from vocabulary import POLES, PORTED, STEADY, UNARY

# Beside a batch on one thread and on several.
ROUNDED = ("bfloat16", "bfloat16_gpu")
BACK_ENDS = (
    "one",
    "forward",
    "plain",
    "unfused",
    "gpu",
    "exported",
    "onnx",
    "by_model",
    "into",
    *ROUNDED,
)


class Program(Statements):
    """body(m, w, noise, x, y, k, s, length, v, c, n) gives a loss and a vector.

    m and w are models, which may be tied. x, y and the integer k belong to the sample, as does the
    series s. The samples share the vector v, the number c and the step count n.
    """

    def __init__(self, seed: int, attempt: int) -> None:
        super().__init__(random.Random(f"{seed}/{attempt}"))
        self.seed = seed
        self.type = "float" if self.rng.random() < 0.3 else "double"
        self.train = self.rng.random() < 0.9
        self.tied = self.rng.random() < 0.5
        self.noisy = self.rng.random() < 0.25
        self.physical = (seed + 3) % 16 < 8  # In turns, so that the seeded set has both sorts.
        self.wide = seed > 1000 and seed % 4 == 1  # with layers that bfloat16 would round
        self.type = "float" if self.wide else self.type
        self.back_ends = set(BACK_ENDS) - set(() if self.wide else ROUNDED)
        self.features = {self.type, *["tied models"] * self.tied}
        self.budget = self.rng.randint(4, 11)

        values = [Value(name, (self.inputs[name],)) for name in "vyx"]
        self.scope = Scope([Value("c", (1,)), *values], reversals=int(self.train), first_own=4)
        x = values[-1]
        gain = self.member(f"fg::Param<{x.width}, T>", {"": x.shape}, model="m")
        self.binary(Value(gain, x.shape, traced=False), x)
        if self.wide:
            self.widen()
        while self.budget > 0:
            self.statement()
        if seed % 5 == 3:  # Chance alone would hardly make one.
            self.funnel()
        if seed % 10 == 2:  # Nor a rejected infinity that multiplies a trained value.
            self.features.add("pole")
            factor = Value(gain, x.shape, traced=False)
            self.let(x.shape, *self.rng.choice(POLES[:4]), x, factor)
        self.finish()
        if not self.train or seed % 3 != 0:  # It is slow to compile.
            self.back_ends.discard("by_model")
        if self.draws > 0:
            self.back_ends -= {"plain", "exported", "onnx"}  # They have no noise of a key.

    def statement(self) -> None:
        self.budget -= 1
        nest = self.scope.depth < 3 and self.budget > 0
        kinds: dict[Callable[[], None], float] = {
            self.unary: 4,
            self.combine: 5,
            self.repeat: 1.5,
            self.chain: 0.6,
            self.hoard: 0.6,
            self.where: 2,
            self.pole: 1.2,
            self.reduction: 2,
            self.cut: 2,
            self.product: 2.5,
            self.spread: 0.6,
            self.rearrange: 1.2,
            self.gather: 2,
            self.solve: 0.3,
            self.noise: 6 * self.noisy,
            self.dense: 1.5,
            self.siamese: 1.2,
            self.normalise: 0.7,
            self.recur: 0.4,
            self.embed: 0.5,
            self.convolve: 0.3,
            self.attend: 0.2,
            self.guarded_elements: 0.7,
            self.guarded_block: 1.8 * nest,
            self.scan: 4 * (nest and self.scope.reversals <= 1),
            self.derivative: 2.5 * (nest and self.scope.derivatives < 2),
            self.overwrite: 5 * self.physical,
            self.look_up: 2 * self.physical,
            self.decompose: 8 * self.physical,
            self.own_rule: 3 * self.physical,
            self.root: 3 * self.physical,
            self.integrate: 2 * (self.physical and self.scope.reversals <= 1),
            self.external: 3 * (self.physical and self.scope.derivatives == 0),
            self.widen: 6 * self.wide,
            self.row_of_step: (self.seed > 1000) * 4 * bool(self.scope.steps),
            self.ported: (self.seed > 1000) * 2.5,
            self.shared_work: (self.seed > 1000) * nest * (6 if self.scope.steps else 3),
            self.matrix_of_step: (self.seed > 1000) * nest * 3 * (self.scope.reversals <= 1),
            self.choose_state: (self.seed > 1000) * 1.5,
        }
        kind = self.rng.choices(list(kinds), list(kinds.values()))[0]
        self.features.add(kind.__name__)
        kind()

    def block(self, shapes: list[Shape]) -> list[Value]:
        """Some statements, and then results of these shapes, which use whatever is still unused."""
        for _ in range(self.rng.randint(1, 3)):
            self.statement()
        own = self.scope.values[self.scope.first_own :]
        results = [self.fit(self.rng.choice(own[-3:]), shape) for shape in shapes]
        for value in own:
            if value.name not in self.used and value not in results:
                i = self.rng.randrange(len(shapes))
                other = self.fit(value, self.rng.choice([shapes[i], (1,)]))
                results[i] = self.binary(results[i], other)
        return [self.traced(result) for result in results]

    def shared_work(self) -> None:
        """A matrix that no step changes, and mostly no sample, and then its product."""
        outer, side = self.scope, self.rng.choice([3, 5, 9])
        visible = outer.values[: 4 if outer.steps and self.rng.random() < 0.5 else 2]
        self.scope = replace(outer.inner(), values=visible, steps=[], first_own=len(visible))
        self.scope.hidden_steps = (*outer.hidden_steps, *outer.steps)
        self.let((side, side), *self.rng.choice(UNARY), self.traced(self.parameter((side, side))))
        if outer.reversals <= 1 and not outer.poisoned and self.rng.random() < 0.5:
            self.scan()
        [matrix] = self.block([(side, side)])
        self.scope = outer
        self.matmul((side,), matrix, self.traced(self.fit(self.pick(), (side,))))

    def ported(self) -> None:
        chance = self.rng.random()
        if chance < 0.2:
            name, diagonal = self.rng.choice(["tril", "triu"]), self.rng.randint(-1, 1)
            a = self.matrix()
            self.let(a.shape, f"fg::{name}<{diagonal}>({{0}})", f"{{0}}.{name}({diagonal})", a)
        elif chance < 0.35:
            name, a = self.rng.choice(["argmax", "argmin"]), self.traced(self.pick(clean=True))
            cpp = f"fg::flatten({{0}})[fg::{name}({{0}})]"
            self.let((1,), cpp, f"at({{0}}.flatten(), {{0}}.{name}())", a)
        else:
            a = self.traced(self.pick())
            cpp, py = self.rng.choice(PORTED)
            self.let(a.shape, cpp, py, *[a, self.partner(a.shape)][: 1 + ("{1}" in cpp)])

    def choose_state(self) -> None:
        a, b, test = self.traced(self.pick()), self.traced(self.pick()), self.pick(clean=True)
        states = "std::tuple({0}, 0), std::tuple(fg::sin({0}), {1})"
        chosen = "fg::where(fg::flatten({2})[0] > 0.05, " + states + ")"
        taken = "torch.where({2}.flatten()[0] > 0.05"
        operands = a, b, self.traced(test)
        self.let(a.shape, f"std::get<0>({chosen})", taken + ", {0}, {0}.sin())", *operands)
        self.let(b.shape, f"std::get<1>({chosen})", taken + ", 0, {1})", *operands)

    def row_of_step(self) -> None:
        """Of a table that has more rows than any loop has steps."""
        width, step = self.rng.choice([1, 1, 2, 17]), self.scope.steps[-1]
        table = self.parameter((12, width))
        if self.rng.random() < 0.6:
            cpp, py = "fg::sin({0} + x[0])", "({0} + x[0]).sin()"
            table = self.let(table.shape, cpp, py, table, traced=True)
        self.let((width,), f"{{0}}.at({step})", f"{{0}}[{step}]", table, traced=True)

    def matrix_of_step(self) -> None:
        """A scan whose samples share one state, and each step's matrix, but not the other state."""
        side, rows = self.rng.choice([4, 9, 17]), self.rng.choice([3, 8, 19])
        start = self.traced(self.parameter((side, side)))
        table = self.traced(self.parameter((3, rows * side)))
        vector = self.traced(self.fit(self.pick(), (side,)))
        own = f"fg::reshape<{rows}, {side}>({{2}}.at(t))", f"{{2}}[t].reshape({rows}, {side})"
        cpp = (
            "std::get<1>(fg::scan(3, std::make_tuple({0}, {1}), [&](auto now, auto t) {{ "
            f"const auto& [p, v] = now; const auto k = {own[0]}; const auto u = fg::sin(k * v); "
            "return std::make_tuple(fg::sin(p * {0}), fg::tanh(p * v + fg::transpose(k) * u)); }}))"
        )
        py = (
            "scan(3, ({0}, {1}), lambda now, t: ((now[0] @ {0}).sin(), "
            f"(now[0] @ now[1] + {own[1]}.T @ ({own[1]} @ now[1]).sin()).tanh()))[1]"
        )
        self.let((side,), cpp, py, start, vector, table)

    def open_function(self, name: str, parameters: list[str]) -> None:
        cpp = ", ".join(f"[[maybe_unused]] auto {parameter}" for parameter in parameters)
        self.line(f"const auto {name} = [&]({cpp}) {{", f"def {name}({', '.join(parameters)}):")
        self.indent += 1

    def close_function(self, cpp: str, py: str, outer: Scope) -> None:
        self.line(f"return {cpp};", f"return {py}")
        self.indent -= 1
        self.line("};", None)
        self.scope = outer

    # Branches that hold NaN.

    def poison(self, guard: Value) -> Value:
        """A value that is NaN in C++, though not in Python, where the guard is not above 0.05."""
        name = self.rng.choice(["sqrt", "log"])
        self.scope = self.scope.inner()
        py = f"torch.where({{0}} > 0.05, {{0}}, 1).{name}()"
        value = self.let(guard.shape, f"fg::{name}({{0}})", py, guard)
        self.scope.values[-1] = replace(value, poisoned=True)
        return self.scope.values[-1]

    def reject(self, outer: Scope, guard: Value, risky: Value) -> None:
        self.scope = outer
        test = f"{guard.name} > 0.05"
        cpp = self.rng.choice([f"({test}, {{0}}, {{1}})", f"(!({test}), {{1}}, {{0}})"])
        branches = replace(risky, poisoned=outer.poisoned), self.partner(risky.shape)
        py = f"torch.where({test}, {{0}}, {{1}})"
        self.let(risky.shape, "fg::where" + cpp, py, *branches, traced=True)

    def guarded_elements(self) -> None:
        guard, outer = self.traced(self.pick()), self.scope
        partners = [self.partner(guard.shape) for _ in range(self.rng.randint(0, 2))]
        risky = self.poison(guard)
        for partner in partners:
            risky = self.binary(risky, partner)
        self.reject(outer, guard, risky)

    def guarded_block(self) -> None:
        guard, outer = self.traced(self.fit(self.pick(), (1,))), self.scope
        self.binary(self.poison(guard), self.pick())
        self.reject(outer, guard, self.block([self.rng.choice([(1,), self.pick().shape])])[0])

    # Loops.

    def scan_body(self, starts: list[Value]) -> tuple[str, list[Value]]:
        outer, body, state, t = self.scope, self.fresh("body"), self.fresh("state"), self.fresh("t")
        parts = [Value(self.fresh("h"), start.shape, poisoned=outer.poisoned) for start in starts]
        self.open_function(body, [state, t])
        for i, part in enumerate(parts):
            self.line(
                f"const auto {part.name} = std::get<{i}>({state});", f"{part.name} = {state}[{i}]"
            )
        self.scope = outer.inner(*parts)
        self.scope.steps.append(t)
        results = self.block([part.shape for part in parts])
        for i, part in enumerate(parts):
            chance = self.rng.random()
            if chance < 0.25 and len(parts) > 1:  # a swap, a copy or a value from outside
                alike = [v for v in [*parts * 3, *outer.values] if v.shape == part.shape]
                results[i] = self.traced(self.rng.choice(alike))
            elif chance < 0.75:
                results[i] = self.let(part.shape, *self.rng.choice(STEADY), part, results[i])
        names = ", ".join(result.name for result in results)
        self.close_function(f"std::make_tuple({names})", f"({names},)", outer)
        return body, parts

    def stopping(self, names: str, body: str) -> tuple[str, str]:
        """The rest of a while_loop's call. Its state ends with a count that differs by sample."""
        cpp, py = self.index(5)
        start = f"std::make_tuple({names}, fg::cast<T>({cpp}) + 0 * c)"
        going = f"[](auto now) {{ return std::get<{names.count(',') + 1}>(now) > 0; }}"
        parts = [f"std::get<{i}>(now)" for i in range(names.count(",") + 2)]
        inner = f"{body}(std::make_tuple({', '.join(parts[:-1])}), t)"
        # The table has no row for a sample that has stopped.
        less = f"fg::concat(0 * c, 1, 2, 3)[{parts[-1]} - 1]"
        step = f"std::tuple_cat({inner}, std::make_tuple({less}))"
        return (
            f"{start}, {going}, [&](auto now, auto t) {{ return {step}; }})",
            f"({names},), {body}, {py})",
        )

    def scan(self) -> None:
        starts = [self.traced(self.pick()) for _ in range(self.rng.choice([1, 1, 2, 2, 3]))]
        body, parts = self.scan_body(starts)
        names = ", ".join(start.name for start in starts)
        self.used.update(start.name for start in starts)
        cpp, py = f"std::make_tuple({names}), {body})", f"({names},), {body})"
        width, steps = sum(start.width for start in starts), self.scope.steps
        kinds = ["scan"] * 4 + ["checkpointed_scan"] * 2 + ["trajectory"] * (width <= 40)
        kind = self.rng.choice(kinds + ["while_loop"] * 6 * self.physical)
        self.features.add("nested scan" if steps else kind)
        if kind == "trajectory":
            rows = self.let((3, width), f"fg::trajectory<3>({cpp}", f"trajectory(3, {py}", *parts)
            self.scope.values[-1] = replace(rows, recipe=None)
            return
        counts = ["n", "n", "length", "3", "n + 2", "0", "1", "2" if steps else "7", *steps * 3]
        count, end = self.rng.choice(counts), self.fresh("end")
        if kind == "while_loop":
            count, cpp, py = "6", *self.stopping(names, body)
        computed = kind == "checkpointed_scan" or count in ("n + 2", *steps)
        if computed and self.scope.reversals > self.train:
            self.back_ends.discard("exported")  # Its tapes have fixed sizes.
        loop = kind.removeprefix("checkpointed_")
        self.line(f"const auto {end} = fg::{kind}({count}, {cpp};", f"{end} = {loop}({count}, {py}")
        for i, part in enumerate(parts):
            if i == 0 or self.rng.random() < 0.7:
                self.let(part.shape, f"std::get<{i}>({end})", f"{end}[{i}]", part)

    def derivative(self) -> None:
        kind = self.rng.choice("grad grad jacobian jacobian hessian jvp jvp vjp".split())
        self.features.add(kind)
        self.back_ends.discard("plain")  # At a plain point, a function may not capture.
        point = self.pick()
        if kind in ("jacobian", "hessian") and not 1 < point.width <= 9:
            point = self.fit(point, (self.rng.choice([2, 3, 5, 9]),))
        point = self.traced(point)
        width = 1 if kind in ("grad", "hessian") else self.rng.choice([1, 2, 3, 5, 17])
        forward = kind == "jvp" or (kind == "jacobian" and width > 1 and point.width <= 4 * width)
        outer, f = self.scope, self.fresh("f")
        variable = Value(self.fresh("z"), point.shape, poisoned=point.poisoned)
        self.open_function(f, [variable.name])
        self.scope = outer.inner(variable)
        self.scope.reversals += not forward
        self.scope.derivatives += 1 + (kind == "hessian")
        self.binary(variable, self.partner(variable.shape))
        result = self.let((width,), "fg::sin({0})", "torch.sin({0})", *self.block([(width,)]))
        self.close_function(result.name, result.name, outer)

        operands = [replace(point, poisoned=outer.poisoned)]
        cpp, py = f"fg::{kind}({f}, {{0}})", f"jacrev({f})({{0}})"
        shape = {"jacobian": (width, point.width), "jvp": (width,)}.get(kind, point.shape)
        if kind == "hessian":
            shape, py = (point.width, point.width), f"jacrev(jacrev({f}))({{0}})"
        elif kind in ("jvp", "vjp"):
            operands.append(self.shaped(point.shape if kind == "jvp" else (width,)))
            cpp, py = f"fg::{kind}({f}, {{0}}, {{1}}).second", f"{py}.reshape({width}, -1)"
            py = f"{py} @ {{1}}.flatten()" if kind == "jvp" else f"{{1}} @ {py}"
        self.scope.values[-1] = replace(self.let(shape, cpp, py, *operands), recipe=None)

    def funnel(self) -> None:
        """A forward Jacobian around a network with few results, which is taken from its end."""
        self.features.add("funnel")
        self.back_ends.discard("plain")
        point = self.traced(self.fit(self.pick(), (self.rng.choice([6, 8]),)))
        outer, f, z = self.scope, self.fresh("f"), Value(self.fresh("z"), point.shape)
        self.open_function(f, [z.name])
        self.scope = outer.inner(z)
        h = self.binary(z, self.partner(z.shape))
        for _ in range(2):
            before = h
            h = self.apply(self.linear(h.width, 17), h)
            h = self.let(h.shape, *self.rng.choice(UNARY), h)
            if before.shape == h.shape and self.rng.random() < 0.5:
                h = self.binary(h, before)
        h = self.apply(self.linear(h.width, self.rng.choice([1, 2, 3])), h)
        cpp, py = "fg::sin(fg::concat({0}, {1}[0], {1}[1]))", "torch.sin(cat({0}, {1}[:2]))"
        result = self.let((h.width + 2,), cpp, py, h, z)
        self.close_function(result.name, result.name, outer)
        cpp, py = f"fg::jacobian({f}, {{0}})", f"jacrev({f})({{0}})"
        slopes = self.let((result.width, point.width), cpp, py, point)
        self.scope.values[-1] = replace(slopes, recipe=None)

    def finish(self) -> None:
        loose = [value for value in self.scope.values[4:] if value.name not in self.used]
        loose = [self.traced(value) for value in loose or self.scope.values[-1:]]
        terms = []
        for value in loose:
            if value.width > 1 and self.rng.random() < 0.6:
                gains = self.parameter(value.shape)
                value = self.let(value.shape, "fg::mul({0}, {1})", "{0} * {1}", value, gains)
            terms.append(self.let((1,), "fg::mean({0})", "{0}.mean()", value).name)
        extra = self.rng.sample(loose, min(2, len(loose)))
        self.outputs = 1 + sum(value.width for value in extra)
        loss, names = " + ".join(terms), ", ".join(value.name for value in extra)
        self.line(
            f"return std::tuple({loss}, fg::concat({names}));", f"return cat({loss}, {names})"
        )

    def arrays(self, trained: bool = False) -> dict[str, Shape]:
        return {
            name + path: shape
            for name, member in self.members.items()
            for path, shape in member.arrays.items()
            if not trained or ("Buffer" not in member.kind and (self.tied or name[0] == "m"))
        }

    def cpp_text(self) -> str:
        sizes = {**{f"{name}_width": n for name, n in self.inputs.items()}, "outputs": self.outputs}
        flags = {"train": self.train, "tied": self.tied}
        flags |= {name: name in self.back_ends for name in BACK_ENDS}
        lines = [f"struct P{self.seed} {{", f"  using T = {self.type};"]
        lines += [f"  static constexpr int {name} = {size};" for name, size in sizes.items()]
        lines += [f"  static constexpr bool {name} = {int(on)};" for name, on in flags.items()]
        for model in "mw":
            own = [
                f"{it.kind} {name[2:]};" for name, it in self.members.items() if name[0] == model
            ]
            lines.append(
                f"  struct {model.upper()} {{ {' '.join(own) or 'fg::Buffer<1, T> none;'} }};"
            )
        for visit, trained in (("each", False), ("each_trained", True)):
            calls = "".join(f" visit({name});" for name in self.arrays(trained))
            lines.append(f"  static void {visit}(M& m, W& w, auto visit) {{{calls} }}")
        lines += [
            "  static constexpr auto body(const M& m, const W& w, auto noise, auto x, auto y,",
            "      auto k, auto s, auto length, auto v, auto number, auto n) {",
            "    const auto c = computed(x, fg::cast<T>(number));",
        ]
        return "\n".join([*lines, *self.cpp, "  }", "};\n"])

    def py_text(self) -> str:
        return "\n".join(["def body(m, w, noise, x, y, k, s, length, v, c, n):", *self.py, ""])
