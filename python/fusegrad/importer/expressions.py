"""Walks the C++ expressions that a model's outputs need."""

from __future__ import annotations

from typing import Any

from fusegrad.importer.values import Code, Member


def in_order(results: list[Code]) -> list[Code | Member]:
    """All that they need, each after its parts. A graph may be deeper than Python's stack."""
    done: dict[Code | Member, None] = {}
    waiting: list[Code | Member] = [*reversed(results)]
    while waiting:
        top = waiting[-1]
        missing = [part for part in getattr(top, "parts", ()) if part not in done]
        if missing:
            waiting += reversed(missing)
        else:
            done[waiting.pop()] = None
    return list(done)


def identity_of(item: Code | Member) -> tuple[object, ...]:
    if isinstance(item, Code):
        return (item.text, *item.parts) if item.text else (item,)
    origin = item.cells.tobytes() if item.is_trained and item.cells.size else item.hints[0]
    return item.type, origin, *(array.tobytes() for array in item.arrays.values())


def without_repeats(results: list[Code]) -> list[Code]:
    """Equal expressions become one, and so does a layer that the graph calls twice."""
    firsts: dict[tuple[object, ...], Any] = {}
    same: dict[Code | Member, Any] = {}
    for item in in_order(results):
        if isinstance(item, Code):
            item.parts = tuple(same[part] for part in item.parts)
        same[item] = firsts.setdefault(identity_of(item), item)
    return [same[code] for code in results]


def members_in(results: list[Code]) -> list[Member]:
    return [item for item in in_order(results) if isinstance(item, Member)]
