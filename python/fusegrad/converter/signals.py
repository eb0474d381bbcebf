"""Names the arrays of a record. It knows how Simulink, dSPACE and Modelica tools lay them out."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegrad.converter.report import option
from fusegrad.converter.variables import Sparse, Unreadable

TEXT = Unreadable("text, which is no column; SciPy, h5py or NumPy reads it")


class Rank(enum.IntEnum):
    """The first rank that a file has decides how many rows the table gets."""

    LOGGED = 0  # by a tool whose layout is known
    VARIABLE = 1
    ELEMENT = 2  # of a cell or a struct array
    SETTING = 3  # written only on request


@dataclass
class Signal:
    name: str
    data: np.ndarray | Unreadable  # Time runs along its first axis.
    rank: Rank
    path: str = ""  # how MATLAB reaches it, if that is not its name


def is_numeric(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind in "fiub"


def text_of(item: Any) -> str:
    is_text = isinstance(item, np.ndarray) and item.dtype.kind == "U"
    return " ".join("".join(item.ravel()).split()) if is_text else ""


def leaf(name: str, array: np.ndarray, rank: Rank) -> Iterator[Signal]:
    if array.size == 0:
        return
    if array.dtype.names:
        for field in array.dtype.names:
            yield from leaf(f"{name}.{field}", array[field], max(rank, Rank.ELEMENT))
    elif array.dtype.kind == "c":
        yield from leaf(f"{name}.real", array.real, Rank.SETTING)
        yield from leaf(f"{name}.imag", array.imag, Rank.SETTING)
    elif array.dtype.kind in "mM":  # as counts of its unit
        counts = array.astype(np.int64)  # NaT is the least of them.
        yield from leaf(f"{name}.{np.datetime_data(array.dtype)[0]}", counts, Rank.SETTING)
    elif not is_numeric(array):
        yield Signal(name, TEXT, Rank.SETTING)
    else:
        array = array.squeeze()
        yield Signal(name, array, rank if array.ndim in (1, 2) else Rank.SETTING)


def structs_with(item: Any, field: str) -> list[dict[str, Any]]:
    """The elements of a struct array, if it is one and all have numbers in that field."""
    structs = item if isinstance(item, list) else [item]
    fits = all(isinstance(it, dict) and is_numeric(it.get(field)) for it in structs)
    return structs if fits else []


def channels(
    structs: list[dict[str, Any]],
    path: tuple[str, str, str],
    labels: list[str],
    series: list[np.ndarray],
) -> Iterator[Signal]:
    """`path` is the scope, the struct array, and the field with samples. The rest are settings."""
    (scope, array, field), counts = path, Counter(labels)
    for number, (struct, label, data) in enumerate(zip(structs, labels, series, strict=True), 1):
        name = scope + (label if counts[label] == 1 else f"{label}({number})")
        element = f"{array}({number})" if structs[1:] else array
        if data.size:
            yield Signal(name, data, Rank.LOGGED, f"{scope}{element}.{field}")
        settings = {key: it for key, it in struct.items() if key != field}
        yield from signals_in(settings, scope + element, Rank.SETTING)


def by_time(values: np.ndarray) -> np.ndarray:
    """Simulink logs a vector as a row for each time, but a matrix as a page for each."""
    values = np.moveaxis(values, -1, 0) if values.ndim > 2 else np.atleast_1d(values)
    return values.reshape([len(values), *(extent for extent in values.shape[1:] if extent != 1)])


def of_simulink(log: dict[str, Any], scope: str) -> Iterator[Signal]:
    structs = structs_with(log["signals"], "values")
    time = log.get("time", np.zeros(0))
    if is_numeric(time) and time.size:
        yield Signal(f"{scope}time", time.ravel(), Rank.LOGGED)
    names = ("label", "title", "stateName", "blockName")
    labels = [next(filter(None, (text_of(it.get(name)) for name in names)), "") for it in structs]
    labels = [label or ("signals" if structs[1:] else "signals.values") for label in labels]
    series = [by_time(it["values"]) for it in structs]
    if is_numeric(time):  # A vector that was written by hand may be a row.
        series = [it.T.squeeze() if it.shape == (1, time.size) != (1, 1) else it for it in series]
    yield from channels(structs, (scope, "signals", "values"), labels, series)


def of_dspace(log: dict[str, Any], scope: str) -> Iterator[Signal]:
    """X has the times of each raster, and Y the channels."""
    for axis in "XY":
        structs = structs_with(log[axis], "Data")
        labels = [text_of(it.get("Name")) for it in structs]
        if axis == "X":
            rasters = [text_of(it.get("Raster")) if structs[1:] else "" for it in structs]
            labels = [f"{it}.time".lstrip(".") for it in rasters]
        counts = Counter(labels)  # Blocks' outputs are all called Out1, and differ in their paths.
        labels = [
            label
            if label and counts[label] == 1
            else f"{text_of(it.get('Path'))}/{label}".strip("/") or axis
            for label, it in zip(labels, structs, strict=True)
        ]
        series = [np.atleast_1d(it["Data"].squeeze()) for it in structs]
        yield from channels(structs, (scope, axis, "Data"), labels, series)


def by_samples(items: list[Any]) -> Any:
    """A cell of single numbers is a vector, and so is each field of a struct array of them."""
    if all(is_numeric(it) and it.size == 1 for it in items):
        vector = np.concatenate([it.ravel() for it in items])
        is_exact = all(a == b.item() or a != a for a, b in zip(vector.tolist(), items, strict=True))
        return vector if is_exact else None  # Integers may have been rounded to join floats.
    if not all(isinstance(it, dict) and it.keys() == items[0].keys() for it in items):
        return None
    fields = {key: by_samples([it[key] for it in items]) for key in items[0]}
    return None if any(it is None for it in fields.values()) else fields


def signals_in(item: Any, name: str, rank: Rank) -> Iterator[Signal]:
    scope = f"{name}." if name else ""
    if isinstance(item, dict):
        known: tuple[str, ...] = ()
        if structs_with(item.get("signals"), "values"):
            yield from of_simulink(item, scope)
            known = ("signals", "time") if is_numeric(item.get("time")) else ("signals",)
        elif all(structs_with(item.get(axis), "Data") for axis in "XY"):
            yield from of_dspace(item, scope)
            known = ("X", "Y")
        for key, part in item.items():
            if key not in known:
                yield from signals_in(part, scope + key, rank)
    elif isinstance(item, list) and item[1:] and (samples := by_samples(item)) is not None:
        yield from signals_in(samples, name, max(rank, Rank.ELEMENT))
    elif isinstance(item, list):
        for number, part in enumerate(item, 1):
            own = f"{name}({number})" if item[1:] else name
            yield from signals_in(part, own, max(rank, Rank.ELEMENT) if item[1:] else rank)
    elif isinstance(item, Unreadable):
        yield Signal(name, item, Rank.SETTING)
    elif isinstance(item, Sparse):
        yield from leaf(name, item.dense, Rank.SETTING)
    else:
        yield from leaf(name, item, rank)


def lines_of(characters: np.ndarray) -> list[str]:
    """SciPy takes each byte for a character, but Modelica tools write UTF-8."""
    lines = ("".join(row).rstrip(" \0") for row in characters)
    return [line.encode("latin-1", "replace").decode(errors="replace") for line in lines]


def of_modelica(variables: dict[str, Any], kind: list[str]) -> Iterator[Signal]:
    """See "The MATv4 Result File Format" in OpenModelica's User's Guide."""
    rest = {name: it.T if "binTrans" in kind else it for name, it in variables.items()}
    del rest["Aclass"]
    if kind[1] == "1.0":
        for name, column in zip(lines_of(rest.pop("names")), rest.pop("data").T, strict=True):
            yield Signal(name, column, Rank.LOGGED)
    else:
        blocks = {int(name[5:]): rest.pop(name) for name in list(rest) if name.startswith("data_")}
        places = rest.pop("dataInfo")[:, :2].astype(int).tolist()
        for name, (block, column) in zip(lines_of(rest.pop("name")), places, strict=True):
            values = blocks[block or max(blocks, key=lambda it: (it == 2, it))][:, abs(column) - 1]
            values = values if column > 0 else 0 - values  # an alias with the other sign
            if block == 1 and len(blocks) > 1:  # a parameter, at the start and at the end
                is_constant = np.unique(values).size == 1
                yield Signal(name, np.asarray(values[0]) if is_constant else values, Rank.SETTING)
            else:
                yield Signal(name, values, Rank.LOGGED)
    yield from signals_in(rest, "", Rank.SETTING)


def is_to_file_array(item: Any) -> bool:
    """Simulink's To File block writes a column for each time, and the times in the first row."""
    is_wide = is_numeric(item) and item.ndim == 2 and 1 < len(item) < item.shape[1] / 4
    return is_wide and bool((item[0, 1:] > item[0, :-1]).all())


def signals_of(variables: dict[str, Any], may_guess: bool) -> list[Signal]:
    kind = lines_of(variables["Aclass"]) if text_of(variables.get("Aclass")) else []
    if kind[:1] == ["Atrajectory"]:
        return list(of_modelica(variables, kind))
    if may_guess and len(variables) == 1:
        ((name, only),) = variables.items()
        if is_to_file_array(only):
            print(f"took {name!r} as a To File block's rows; {option(name)} takes it as it is")
            values = Signal(name, only[1:].T.squeeze(), Rank.LOGGED)
            return [Signal(f"{name}.time", only[0], Rank.LOGGED), values]
    return list(signals_in(variables, "", Rank.VARIABLE))
