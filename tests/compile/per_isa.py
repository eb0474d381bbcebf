#!/usr/bin/env python3
"""Fails if a function of the library leads to lanes, but lacks the mark FG_PER_ISA.

usage: per_isa.py OBJECT_OR_FOLDER...

It follows the relocations of ELF objects, and so sees the most where they are not optimised.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ISA = r"\d(avx|avx2|avx512|sse2|sse4|neon|generic|emulated\d+)(_[a-z_]+)?"
MARKED = re.compile(ISA)
KERNEL = re.compile(rf"\.text\._ZZ?NK?2fg6detail\d?{ISA}")
FORMULA = re.compile(rf"\.text\._ZZ?NK?2fg6detail(4simd|3ops).*B\d?{ISA}")
OURS_OR_STANDARD = re.compile(r"_ZZ*N?[KRO]*(2fg|St|9__gnu_cxx)")


def output_of(*command: str | Path, text: str = "") -> list[str]:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


def unmarked_in(path: Path) -> set[str]:
    """The symbols that the linker may share, and from which a kernel or a formula is reached."""
    section_of, shared = {}, set()
    for line in output_of("objdump", "--syms", path):
        if found := re.fullmatch(r"\w+ (.{7}) (\S+)\t\w+ +(?:\.hidden )?(\S+)", line):
            flags, section, symbol = found.groups()
            section_of[symbol] = section
            if "w" in flags or "u" in flags:
                shared.add(symbol)

    users = defaultdict(set)
    for line in output_of("objdump", "--reloc", path):
        if found := re.fullmatch(r"RELOCATION RECORDS FOR \[(.*)\]:", line):
            user = found[1]
        elif (found := re.fullmatch(r"\w+ R_\w+ +([^-+]+).*", line)) and "._Z" in user:
            users[section_of.get(found[1], found[1])].add(user)

    reached = set(filter(KERNEL.match, section_of.values()))
    # The shim runs a GPU's kernels, and so their formulas, as functions of the host.
    if not any("2fg6detail3gpu" in symbol for symbol in shared):
        reached |= set(filter(FORMULA.match, section_of.values()))
    waiting = list(reached)
    while waiting:
        new = users[waiting.pop()] - reached
        reached |= new
        waiting += new
    return {
        symbol
        for symbol in shared
        if section_of[symbol] in reached
        and OURS_OR_STANDARD.match(symbol)
        and not MARKED.search(symbol)
    }


def main() -> None:
    given = [Path(name) for name in sys.argv[1:]]
    objects = [it for path in given for it in (path.rglob("*.o") if path.is_dir() else [path])]
    if not objects:
        sys.exit("found no object file")
    unmarked = set().union(*map(unmarked_in, objects))
    if unmarked:
        names = output_of("c++filt", "--no-params", text="\n".join(unmarked))
        sys.exit("\n".join(["mark these with FG_PER_ISA:", *sorted({it[:200] for it in names})]))


if __name__ == "__main__":
    main()
