"""The signals of a .mat or .npz file, as the columns of one table."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from fusegrad.converter.report import print_left_out
from fusegrad.converter.signals import Rank, Signal, signals_of
from fusegrad.converter.variables import Unreadable, variables_of
from fusegrad.files import Refusal

Arrays = dict[str, np.ndarray]


def distinct(names: Iterable[str]) -> list[str]:
    result: dict[str, None] = {}
    for name in names:
        own, number = name, 1
        while own in result:
            own = f"{name}({(number := number + 1)})"
        result[own] = None
    return list(result)


def shapes_of(arrays: Arrays) -> str:
    return ", ".join(f"{name!r} {list(array.shape)}" for name, array in arrays.items()) or "none"


def with_colons(name: str) -> str:
    """As in MATLAB, Y(:).Unit stands for the Unit of each element."""
    return re.sub(r"\(\d+\)", "(:)", name)


def named_by(key: str, arrays: Arrays, ranks: dict[str, Rank]) -> list[str]:
    """A struct's name stands for its signals, or if it has none, for its settings."""
    if key in arrays:
        return [key]
    if each := [name for name in arrays if with_colons(name) == key]:
        return each
    inside = [name for name in arrays if name.startswith((f"{key}.", f"{key}("))]
    if not inside:
        raise Refusal(f"it has no numbers called {key!r}, but: {shapes_of(arrays)}")
    return [name for name in inside if ranks[name] < Rank.SETTING] or inside


def rows_for(arrays: Arrays, ranks: dict[str, Rank], is_asked: bool) -> int:
    series = {name: array for name, array in arrays.items() if array.ndim > 0}
    first = min((ranks[name] for name in series), default=Rank.SETTING)
    sizes = Counter[int]()
    for name, array in series.items():
        if is_asked or ranks[name] == first:
            sizes[len(array)] += array.size
    if len(sizes) > 1 and (is_asked or first != Rank.LOGGED):
        raise Refusal(
            "its rows differ in number, so choose among these with --key or --rows: "
            + shapes_of(series)
        )
    return max(sizes, key=sizes.__getitem__, default=1)


def with_rows(array: np.ndarray, rows: int, may_turn: bool) -> np.ndarray | None:
    """A single number is repeated."""
    if array.ndim == 0:
        return np.full(rows, array)
    if len(array) == rows:
        return array
    return np.moveaxis(array, -1, 0) if may_turn and array.shape[-1] == rows else None


def choose(arrays: Arrays, ranks: dict[str, Rank], keys: list[str], rows: int | None) -> Arrays:
    names = [name for key in keys for name in named_by(key, arrays, ranks)]
    wanted = {name: arrays[name] for name in names or arrays if keys or ranks[name] < Rank.SETTING}
    count = rows or rows_for(wanted, ranks, bool(keys))
    fitted = {name: with_rows(array, count, bool(rows)) for name, array in wanted.items()}
    chosen = {name: array for name, array in fitted.items() if array is not None}
    if not chosen or any(key in wanted and key not in chosen for key in keys):
        missing = f"not all of them have {rows} rows" if rows else "it has no vectors or matrices"
        raise Refusal(f"{missing}; choose among these with --key: {shapes_of(arrays)}")
    return chosen


def way_to_get(signal: Signal) -> str:
    if isinstance(signal.data, Unreadable):
        return signal.data.way
    if signal.rank == Rank.SETTING or signal.data.ndim == 0:
        return "name those that you want with --key"
    return f"convert them with --rows {len(signal.data)}, or name them with --key"


def left_out(signals: list[Signal], chosen: Arrays) -> Iterator[tuple[str, str]]:
    """Elements that differ only in their index, and have one size, are listed as one."""
    groups = defaultdict(list)
    for signal in signals:
        groups[with_colons(signal.name)].append(signal)
    for name, group in groups.items():
        rest = [it for it in group if it.name not in chosen]
        kinds = {(way_to_get(it), getattr(it.data, "shape", ())[:1]) for it in rest}
        if len(rest) == len(group) > 1 and len(kinds) == 1:
            yield name, way_to_get(rest[0])
        else:
            yield from ((it.name, way_to_get(it)) for it in rest)


def check_digits(name: str, array: np.ndarray) -> None:
    if array.dtype.kind in "iu":
        is_rounded = max(int(array.max()), -int(array.min())) > 2**53
    else:
        is_rounded = array.itemsize > 8 and not np.array_equal(array.astype("d"), array, True)
    if is_rounded:
        raise Refusal(
            f"{name!r} has numbers that a double would round. Name the columns with --key: "
            "leave it out, or write CSV, which then has all its digits"
        )


def as_text(name: str) -> str:
    """Marked as fg::save_table does, so that a spreadsheet sees no formula."""
    return f"' {name}" if name.lstrip("' \t\r\n").startswith(tuple("=+-@")) else name


def csv_of(names: list[str], columns: list[np.ndarray]) -> bytes:
    """A float gets a double's digits, so that it reads back the same as either."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(map(as_text, names))
    exact = [it.astype("d") if it.itemsize < 8 else it for it in columns]
    csv.writer(text).writerows(zip(*(it.tolist() for it in exact), strict=True))
    return text.getvalue().encode(errors="replace")


def table_of(path: Path, keys: list[str], rows: int | None, as_npy: bool) -> bytes:
    may_guess = path.suffix.lower() == ".mat" and not (keys or rows)
    try:
        signals = signals_of(variables_of(path), may_guess)
    except (ModuleNotFoundError, FileNotFoundError):
        raise
    except Exception as error:
        raise Refusal(f"it cannot be read: {str(error)[:300]!r}") from None
    for signal, name in zip(signals, distinct(it.name for it in signals), strict=True):
        signal.name = name
    arrays = {it.name: it.data for it in signals if isinstance(it.data, np.ndarray)}
    if not arrays:
        ways = "; ".join(f"{it.name!r}: {way_to_get(it)}" for it in signals[:3])
        raise Refusal(f"it has no numbers that can be read. {ways}".rstrip(". "))
    by_path = {it.path: it.name for it in signals if it.path}
    keys = [key if key in arrays else by_path.get(key, key) for key in keys]
    chosen = choose(arrays, {it.name: it.rank for it in signals}, keys, rows)
    for name, array in chosen.items():
        if as_npy or not keys:
            check_digits(name, array)

    columns = [it for array in chosen.values() for it in array.reshape(len(array), -1).T]
    names = distinct(
        "_".join([name, *map(str, place)])
        for name, array in chosen.items()
        for place in np.ndindex(array.shape[1:])
    )
    print_left_out(left_out(signals, chosen))
    print(f"columns {names}")
    if not as_npy:
        return csv_of(names, columns)
    np.save(data := io.BytesIO(), np.column_stack([it.astype("d") for it in columns]))
    return data.getvalue()
