"""Writes a model's struct, and its weights."""

from __future__ import annotations

import re
import textwrap
from collections import Counter

import numpy as np
import safetensors.numpy

from fusegrad.files import Refusal
from fusegrad.importer.expressions import in_order
from fusegrad.importer.model import Model
from fusegrad.importer.names import Names, check_struct_name
from fusegrad.importer.values import Code, Member, Tensor, literal

GROUP = 32  # The library takes no struct with more members.
PART = re.compile(r"\$(\d+)")
PREAMBLE = """// Written by `fusegrad import`. fg::load reads its weights from {name}.safetensors.
#pragma once

#include <limits>
#include <tuple>

#if __has_include(<fusegrad/fusegrad.hpp>) && !defined(FG_VERSION)
#include <fusegrad/fusegrad.hpp>
#elif !defined(FG_VERSION)
#include "fusegrad.hpp"
#endif
"""


def is_computed(item: Code | Member) -> bool:
    return isinstance(item, Code) and bool(item.parts) and item.text != "$0"


def filled(text: str, indent: int) -> str:
    margin = " " * indent
    return textwrap.fill(
        text,
        100,
        initial_indent=margin,
        subsequent_indent=margin + "    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


class Header:
    def __init__(self, name: str, model: Model) -> None:
        check_struct_name(name)
        self.name, self.model, self.names = name, model, Names(name)
        self.results = model.results
        self.codes = [it for it in in_order(self.results) if isinstance(it, Code) and it.text]
        self.spelling: dict[Code | Member, str] = {
            argument: self.names.claim(own, "input") for own, _, argument in model.inputs
        }
        self.outputs = [self.names.claim(own, "output") for own, _ in model.outputs]

        used = (part for code in self.codes for part in code.parts if isinstance(part, Member))
        self.members = self.names.of_members(list(dict.fromkeys(used)))
        if len(self.members) > GROUP * GROUP:
            raise Refusal(f"it has {len(self.members)} layers, but the limit is {GROUP * GROUP}")
        listed = list(self.members)
        self.groups = {"": listed}
        if len(listed) > GROUP:
            starts = range(0, len(listed), GROUP)
            self.groups = {
                self.names.claim(f"part_{at // GROUP}", ""): listed[at : at + GROUP]
                for at in starts
            }
        self.keys = {
            member: f"{group}.{self.members[member]}".lstrip(".")
            for group, members in self.groups.items()
            for member in members
        }
        self.spelling.update(self.keys.items())

    def weights(self) -> bytes:
        return safetensors.numpy.save(
            {
                f"{key}.{name}".rstrip("."): np.ascontiguousarray(array)
                for member, key in self.keys.items()
                for name, array in member.arrays.items()
            }
        )

    def statements(self) -> list[str]:
        """A value gets a name if it is used twice, ends a layer, or would make a line long."""
        uses = Counter[Code | Member](self.results)
        for code in self.codes:
            uses.update(code.parts[int(number)] for number in PART.findall(code.text))
        lines: list[str] = []
        spelling, named = dict(self.spelling), set(self.spelling)
        has_layer: set[Code | Member] = set()

        def name(code: Code | Member, own: str = "") -> None:
            own = own or self.names.claim(f"h{len(lines) + 1}", "")
            lines.append(f"const auto {own} = {spelling[code]};")
            spelling[code] = own
            named.add(code)
            has_layer.discard(code)

        def spell(code: Code) -> str:
            def part(found: re.Match[str]) -> str:
                own = code.parts[int(found[1])]
                beside = code.text[: found.start()][-2:], code.text[found.end() :][:1]
                is_argument = beside[0].endswith(("(", ", ")) and beside[1] in (")", ",")
                needs_brackets = isinstance(own, Code) and own.is_infix and own not in named
                return f"({spelling[own]})" if needs_brackets and not is_argument else spelling[own]

            return PART.sub(part, code.text)

        for code in self.codes:
            calls_layer = code.text.startswith(("$0(", "$0.step"))
            for own in filter(is_computed, code.parts):
                ends_layer = calls_layer and own in has_layer
                if own not in named and (ends_layer or len(spell(code)) > 76):
                    name(own)
            spelling[code] = spell(code)
            if calls_layer or has_layer.intersection(code.parts):
                has_layer.add(code)
            if code in self.results and len(self.results) > 1:
                name(code, self.outputs[self.results.index(code)])
            elif uses[code] > 1 and is_computed(code):
                name(code)
        results = ", ".join(spelling[code] for code in self.results)
        return [
            *lines,
            f"return std::tuple({results});" if self.results[1:] else f"return {results};",
        ]

    def call(self) -> list[str]:
        def shapes(names: list[str], tensors: list[Tensor]) -> str:
            return ", ".join(
                f"{own} {list(it.shape)}" for own, it in zip(names, tensors, strict=True)
            )

        names = [self.spelling[argument] for _, _, argument in self.model.inputs]
        tensors = [tensor for _, tensor, _ in self.model.inputs]
        results = shapes(self.outputs, [tensor for _, tensor in self.model.outputs])
        comment = f"From {shapes(names, tensors)} to {results}, as flat vectors."
        checks = [
            f"static_assert(fg::kit::width_of<decltype({own})> == {it.size});"
            for own, it in zip(names, tensors, strict=True)
        ]
        parameters = ", ".join(f"const auto& {own}" for own in names)
        return [
            *textwrap.wrap(comment, 100, initial_indent="  // ", subsequent_indent="  // "),
            f"  FG_PER_ISA constexpr auto operator()({parameters}) const {{",
            *(f"    {check}" for check in checks),
            *(filled(line, 4) for line in self.statements()),
            "  }",
        ]

    def declarations(self) -> list[str]:
        lines = []
        for group, members in self.groups.items():
            own = [f"  {member.type} {self.members[member]};" for member in members]
            lines += (
                ["  struct {", *(f"  {line}" for line in own), f"  }} {group};"] if group else own
            )
        return lines

    def embedded(self) -> list[str]:
        def initialiser(member: Member) -> str:
            arrays = (array.T if member.by_columns else array for array in member.arrays.values())
            lists = [f"{{{{{', '.join(map(element, array.ravel()))}}}}}" for array in arrays]
            lists += ["{}"] * member.type.endswith(", false>")  # for the bias that it lacks
            return filled(lists[0] if "" in member.arrays else f"{{{', '.join(lists)}}}", 4)

        def element(number: np.floating) -> str:
            return (
                f"{number!s}f"
                if number.dtype == np.float32 and np.isfinite(number)
                else literal(number)
            )

        groups = [",\n".join(map(initialiser, members)) for members in self.groups.values()]
        body = (
            groups[0]
            if "" in self.groups
            else ",\n".join(f"  {{\n{group}\n  }}" for group in groups)
        )
        return ["", f"inline constexpr {self.name} trained_{self.name} = {{", body, "};"]

    def text(self, embed: bool) -> str:
        lines = [PREAMBLE.format(name=self.name), f"struct {self.name} {{", *self.declarations()]
        lines += [""] * bool(self.members) + [*self.call(), "};"]
        return "\n".join([*lines, *(self.embedded() if embed else []), ""])
