"""Writes importer/c_names.txt: the global names of this system's standard headers."""

import re
import subprocess
import textwrap

from fusegrad.importer.names import C_NAMES, IDENTIFIER, LIBRARY_PREFIXES, NO_STRUCTS, RESERVED
from harness import ROOT

HEADERS = """fusegrad/fusegrad.hpp cassert cctype cerrno cfenv cfloat chrono cinttypes climits
    clocale csetjmp csignal cstdarg ctime cwchar cwctype thread""".split()
SOURCE = "".join(f"#include <{header}>\n" for header in HEADERS)
OF_WINDOWS = "CONST DELETE ERROR FALSE FAR IGNORE IN INFINITE NEAR OPTIONAL OUT PURE TRUE VOID"


def said(compiler: str, *flags: str, after: str = "") -> str:
    command = [compiler, "-std=gnu++20", "-DFG_NO_XSIMD", f"-I{ROOT}/include", "-xc++", "-", *flags]
    done = subprocess.run(command, input=SOURCE + after, capture_output=True, text=True)
    return done.stdout + done.stderr


def found(pattern: str, text: str) -> set[str]:
    names = set(filter(IDENTIFIER.fullmatch, re.findall(pattern, text))) - set(RESERVED)
    return {name for name in names if not name.startswith(LIBRARY_PREFIXES)}


if __name__ == "__main__":
    macros = found(r"#define (\w+)", said("g++", "-E", "-dM") + said("clang++-19", "-E", "-dM"))
    words = sorted(found(r"\w+", said("clang++-19", "-E", "-P")) - macros - NO_STRUCTS)
    trials = "".join(f"struct {word} {{}}; {word} trial{i}_;\n" for i, word in enumerate(words))
    errors = said("clang++-19", "-fsyntax-only", "-ferror-limit=0", after=f"#line 1\n{trials}")
    assert "fatal error" not in errors, errors[-500:]
    declared = {words[int(line) - 1] for line in re.findall(r"<stdin>:(\d+):\d+: error", errors)}
    parts = [{*macros, *OF_WINDOWS.split(), "DEBUG", "NDEBUG"}, declared]
    C_NAMES.write_text("\n\n".join(textwrap.fill(" ".join(sorted(it)), 100) for it in parts) + "\n")
