"""Writes .mat files. A dict is a struct, a list of dicts a struct array, and a tuple a cell."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io


def for_scipy(item: Any) -> Any:
    if isinstance(item, dict):
        return {name: for_scipy(part) for name, part in item.items()}
    if isinstance(item, list):
        array = np.zeros((1, len(item)), [(name, "O") for name in item[0]])
        array[0] = [tuple(for_scipy(struct).values()) for struct in item]
        return array
    if isinstance(item, tuple):
        array = np.empty((1, len(item)), object)
        for place, part in enumerate(item):
            array[0, place] = for_scipy(part)
        return array
    return item


def add_to_hdf5(group: h5py.Group, name: str, item: Any) -> Any:
    def references(parts: Any) -> np.ndarray:
        pool = group.file.require_group("#refs#")
        made = [[add_to_hdf5(pool, str(len(pool)), part).ref] for part in parts]
        return np.array(made, h5py.ref_dtype)

    if isinstance(item, dict | list):
        made, kind = group.create_group(name), "struct"
        for field in item if isinstance(item, dict) else item[0]:
            if isinstance(item, dict):
                add_to_hdf5(made, field, item[field])
            else:
                made[field] = references(struct[field] for struct in item)
    elif isinstance(item, tuple):
        made, kind = group.create_dataset(name, (len(item), 1), h5py.ref_dtype), "cell"
        made[...] = references(item)
    else:
        is_text = isinstance(item, str)
        array = np.atleast_2d(np.uint16(list(map(ord, item))) if is_text else item)
        made = group.create_dataset(name, data=array.T if array.size else np.uint64([0, 0]))
        kind = "char" if is_text else "double"
        if not array.size:
            made.attrs["MATLAB_empty"] = np.uint8(1)
    made.attrs["MATLAB_class"] = np.bytes_(kind)
    return made


def save_mat(path: Path, variables: dict[str, Any], version: str) -> None:
    if version == "5":
        scipy.io.savemat(path, for_scipy(variables))
        return
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, item in variables.items():
            add_to_hdf5(file, name, item)
