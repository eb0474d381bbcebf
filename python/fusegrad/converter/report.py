"""Tells what was left out."""

import shlex
from collections import defaultdict
from collections.abc import Iterable


def option(*keys: str) -> str:
    return " ".join(f"--key={shlex.quote(key)}" for key in keys)


def print_left_out(items: Iterable[tuple[str, str]]) -> None:
    """Each is a name and the way to get it. Those with one way share a line."""
    names = defaultdict(list)
    for name, way in items:
        names[way].append(name)
    for way, own in names.items():
        print(f"left out {own}: {way}")
