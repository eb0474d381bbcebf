"""Chooses a converter. Each needs an optional package."""

from pathlib import Path

from fusegrad.converter import checkpoints, records
from fusegrad.files import Refusal


def convert(path: Path, out: Path | None, keys: list[str], rows: int | None) -> dict[Path, bytes]:
    kind = path.suffix.lower()
    if kind == ".onnx":
        raise Refusal("an ONNX file takes `fusegrad import`")
    is_record = kind in (".mat", ".npz")
    if rows and not is_record:
        raise Refusal("--rows is for .mat and .npz files")
    is_named, out = (
        out is not None,
        out or path.with_suffix(".csv" if is_record else ".safetensors"),
    )
    if out.exists() and (not is_named or path.samefile(out)):
        raise Refusal(f"the result would replace {out}; name it with --out")
    try:
        if is_record:
            return {out: records.table_of(path, keys, rows, as_npy=out.suffix.lower() == ".npy")}
        return {out: checkpoints.safetensors_of(path, keys)}
    except ModuleNotFoundError as error:
        extra = "mat" if is_record else "torch"
        raise Refusal(f"it needs {error.name}: install this package as fusegrad[{extra}]") from None
