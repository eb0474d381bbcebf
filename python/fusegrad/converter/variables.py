"""Reads a .mat or .npz file. Structs become dicts, and cells and struct arrays lists."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

NUMERIC = re.compile(r"double|single|u?int\d+|logical")
MOST_DENSE_ELEMENTS = 2**26
OF_SCIPY = {"__header__", "__version__", "__globals__", "__function_workspace__"}
OF_MATLAB = {"#refs#", "#subsystem#"}  # what other variables refer to


@dataclass
class Unreadable:
    way: str  # to get it


@dataclass
class Sparse:
    dense: np.ndarray


OBJECT = Unreadable(
    "objects, which only MATLAB reads. Save a timeseries' Time and Data, or a table's "
    'table2array; in Simulink, choose the format "Structure With Time"'
)
PICKLED = Unreadable("pickles, which could run code; np.load(allow_pickle=True) reads them")
TOO_SPARSE = Unreadable("too large to be made dense; in MATLAB, save what find gives")


def from_numpy(archive: Any, name: str) -> np.ndarray | Unreadable:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return PICKLED


def from_scipy(item: Any) -> Any:
    import scipy.io.matlab
    import scipy.sparse

    if scipy.sparse.issparse(item):
        is_large = item.shape[0] * item.shape[1] > MOST_DENSE_ELEMENTS
        return TOO_SPARSE if is_large else Sparse(item.toarray())
    if isinstance(item, scipy.io.matlab.MatlabOpaque | scipy.io.matlab.MatlabFunction):
        return OBJECT
    if not isinstance(item, np.ndarray):
        return {} if item is None else Unreadable(f"SciPy says: {item}")
    if item.dtype.names:
        structs = [
            {name: from_scipy(it[name]) for name in item.dtype.names} for it in item.ravel("F")
        ]
        return structs[0] if len(structs) == 1 else structs
    return [from_scipy(it) for it in item.ravel("F")] if item.dtype == object else item


def from_hdf5(item: Any) -> Any:
    """Version 7.3 stores arrays by columns, and the elements of cells and struct arrays apart."""
    import h5py

    kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
    if item.attrs.get("MATLAB_empty"):  # It holds its shape.
        return np.zeros(0, "U1" if kind == "char" else "d")
    if "MATLAB_sparse" in item.attrs:
        return sparse_from_hdf5(item)
    if kind not in ("", "struct", "cell", "char") and not NUMERIC.fullmatch(kind):
        return OBJECT
    if isinstance(item, h5py.Group):
        names = [name for name in item if name not in OF_MATLAB]
        fields = {name: from_hdf5(item[name]) for name in names}
        is_array = kind == "struct" and all(
            isinstance(fields[name], list) and "MATLAB_class" not in item[name].attrs
            for name in names
        )
        if is_array and names:
            return [
                dict(zip(names, own, strict=True)) for own in zip(*fields.values(), strict=True)
            ]
        return fields
    array = np.asarray(item[()])
    if h5py.check_ref_dtype(array.dtype):
        return [from_hdf5(item.file[reference]) for reference in array.ravel()]
    return array.T.astype(np.uint32).view("U1") if kind == "char" else complex_if_so(array).T


def complex_if_so(array: np.ndarray) -> np.ndarray:
    return array["real"] + 1j * array["imag"] if array.dtype.names == ("real", "imag") else array


def sparse_from_hdf5(group: Any) -> Sparse | Unreadable:
    import scipy.sparse

    starts = group["jc"][()]
    values, rows = (group[name][()] if name in group else np.zeros(0) for name in ("data", "ir"))
    shape = int(group.attrs["MATLAB_sparse"]), len(starts) - 1
    return from_scipy(scipy.sparse.csc_array((complex_if_so(values), rows, starts), shape))


def variables_of(path: Path) -> dict[str, Any]:
    """Text is an array of single characters, or in .npz of strings."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".npz":
            archive = np.load(file, allow_pickle=False)
            return {name: from_numpy(archive, name) for name in archive}
        import h5py
        import scipy.io

        if h5py.is_hdf5(path):
            with h5py.File(file) as root:
                return from_hdf5(root)
        read = scipy.io.loadmat(file, chars_as_strings=False)
        return {name: from_scipy(it) for name, it in read.items() if name not in OF_SCIPY}
