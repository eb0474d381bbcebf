"""The signals of a .mat or .npz file, as the columns of one table."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fusegrad.files import Refusal

NUMERIC = re.compile(rb"double|single|u?int\d+|logical")


def arrays_in(item: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(item, Mapping):
        for key in item:
            if not key.startswith(("__", "#")):  # the readers' own entries
                yield from arrays_in(item[key], f"{name}.{key}" if name else key)
    elif not NUMERIC.fullmatch(getattr(item, "attrs", {}).get("MATLAB_class", b"double")):
        yield name, np.array("")  # Version 7.3 keeps text and objects as integers.
    elif not isinstance(item, list):
        yield name, np.asarray(item)


def variables_of(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        if path.suffix.lower() == ".npz":
            return dict(arrays_in(np.load(file, allow_pickle=False)))
        import h5py
        import scipy.io

        if not h5py.is_hdf5(path):
            return dict(arrays_in(scipy.io.loadmat(file, simplify_cells=True)))
        return {name: array.T for name, array in arrays_in(h5py.File(file))}  # stored by columns


def as_text(name: str) -> str:
    """Marked as fg::save_table does, so that a spreadsheet sees no formula."""
    return f"' {name}" if name.lstrip("' \t\r\n").startswith(tuple("=+-@")) else name


def table_of(path: Path, keys: list[str], as_npy: bool) -> bytes:
    try:
        variables = {name: array.squeeze() for name, array in variables_of(path).items()}
    except (ModuleNotFoundError, FileNotFoundError):
        raise
    except Exception as error:
        raise Refusal(f"it cannot be read: {str(error)[:300]!r}") from None
    signals = {
        name: array
        for name, array in variables.items()
        if array.dtype.kind in "fiub" and array.ndim in (1, 2) and array.size > 0
    }
    shapes = ", ".join(f"{name!r} {list(array.shape)}" for name, array in signals.items())
    if not signals or not signals.keys() >= set(keys):
        raise Refusal(f"its real vectors and matrices are: {shapes or 'none'}")
    chosen = {name: signals[name] for name in keys or signals}
    if len({len(array) for array in chosen.values()}) > 1:
        raise Refusal(f"its rows differ in number, so choose among these with --key: {shapes}")
    for name, array in chosen.items():
        if array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) > 2**53:
            raise Refusal(
                f"{name!r} has integers that a double would round; leave it out with --key"
            )
    if not keys and (rest := [name for name in variables if name not in chosen]):
        print(f"left out {rest}")

    names = [
        name if array.ndim == 1 else f"{name}_{column}"
        for name, array in chosen.items()
        for column in range(array.size // len(array))
    ]
    print(f"columns {names}")
    table = np.column_stack(list(chosen.values())).astype(np.float64)
    if as_npy:
        np.save(data := io.BytesIO(), table)
        return data.getvalue()
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(
        [map(as_text, names), *table.tolist()]
    )
    return text.getvalue().encode()
