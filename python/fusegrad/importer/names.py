"""C++ names from a file's. Nothing else of its text reaches a header."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from fusegrad.files import Refusal
from fusegrad.importer.node import RULES
from fusegrad.importer.values import Member

# Keywords, lower-case macros, and names to which the library or the header gives a meaning.
RESERVED = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t
    char16_t char32_t class co_await co_return co_yield compl concept const const_cast consteval
    constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit
    export extern false float for friend goto if inline int long mutable namespace new noexcept not
    not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq
    abs alloca assert bit check emit errno far i386 interface isfinite isinf isnan linux main
    math_errhandling max min near offsetof round setjmp signals slots small stderr stdin stdout unix
    applier data fg list_saved reset_parameters role size state std t unnamed_members value_type
    values width""".split()

# The macros of the standard headers, and their other global names; see tests/list_c_names.py.
C_NAMES = Path(__file__).with_name("c_names.txt")
MACROS, C_GLOBALS = (set(part.split()) for part in C_NAMES.read_text().split("\n\n"))
LIBRARY_PREFIXES = ("FG_", "SYS_", "XSIMD_")
NO_STRUCTS = {"fusegrad", "import", "module", "xsimd"}  # but a member may be called so
IDENTIFIER = re.compile(r"[A-Za-z](_?[A-Za-z0-9])*")

# What exporters add to a name.
FILLER = {"weight", "bias", "kernel", "readvariableop", "biasadd", "constant", "constantfolding"}
FILLER |= {"val", "output"}
ARITHMETIC = {"add", "sub", "mul", "div", "truediv", "truediv_recip"}


def check_struct_name(name: str) -> None:
    if not IDENTIFIER.fullmatch(name) or name in (*RESERVED, *NO_STRUCTS):
        raise Refusal(f"the name {name!r} is no free C++ identifier")
    if name in MACROS or name in C_GLOBALS or name.startswith(LIBRARY_PREFIXES):
        raise Refusal(f"the name {name!r} is no free C++ identifier: included headers define it")


def plain(text: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", text.lower()))[:48].rstrip("_")


def is_filler(level: str) -> bool:
    """A user's layer may be called conv, but an exporter's node is called Conv."""
    words = re.findall("[A-Za-z]+", level)
    return all(w.lower() in FILLER or w in RULES for w in words) if words else not plain(level)


def words_of(hint: str, is_layer: bool) -> list[str]:
    """The levels of a path, such as actor.0.weight or /actor/0/Gemm."""
    levels = re.split("[./]", re.sub(r":\d+$|^node_", "", hint))
    if hint.startswith("onnx::") or hint.isdigit():
        return []
    if not is_layer and ARITHMETIC.intersection(levels):  # It is named after what reads it.
        return []
    if not is_layer and levels[1:] and levels[-1] in ("weight", "bias"):
        levels[-2:] = ["_".join(levels[-2:])]
    words = [plain(level) for level in levels if not is_filler(level)]
    return [re.sub("_(weight|bias)$", "", word) for word in words] if is_layer else words


class Names:
    def __init__(self, *taken: str) -> None:
        self.taken = {*RESERVED, *MACROS, *taken}

    def claim(self, wish: str, otherwise: str) -> str:
        first = plain(wish)
        if not first[:1].isalpha():
            first = plain(f"{otherwise}_{first}")
        name, number = first, 1
        while name in self.taken:
            name = f"{first}_{(number := number + 1)}"
        self.taken.add(name)
        return name

    def of_members(self, members: Sequence[Member]) -> dict[Member, str]:
        """Each gets the shortest end of its path that starts with a word and tells it apart."""
        paths = {}
        for member in members:
            is_layer = "" not in member.arrays
            own = words_of(member.hints[0], is_layer)
            scope = next(filter(None, (words_of(hint, True) for hint in member.hints[1:])), [])
            paths[member] = own or (scope if is_layer else [*scope, member.role])

        def wish(path: list[str]) -> str:
            for count in range(1, len(path)):
                end = path[-count:]
                if end[0][0].isalpha() and all(
                    it[-count:] != end or it == path for it in paths.values()
                ):
                    return "_".join(end)
            return "_".join(path)

        return {member: self.claim(wish(path), member.role) for member, path in paths.items()}
