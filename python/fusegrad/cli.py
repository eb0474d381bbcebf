"""The command line."""

import argparse
import sys
from pathlib import Path

from fusegrad.convert import convert
from fusegrad.files import Refusal, write_all
from fusegrad.importer.graph import read_model
from fusegrad.importer.header import Header


def dimension(text: str) -> tuple[str, int]:
    name, _, extent = text.rpartition("=")
    if not name or int(extent) < 1:
        raise ValueError(text)
    return name, int(extent)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="fusegrad")
    commands = top.add_subparsers(dest="command", required=True)

    add = commands.add_parser("import", help="an ONNX model to a header and weights").add_argument
    add("file", type=Path)
    add("--name", default="Policy", help="of the struct and its two files; by default Policy")
    add("--out", type=Path, default=Path(), help="the folder; by default this one")
    add("--embed", action="store_true", help="also put the weights into the header")
    add(
        "--dim",
        type=dimension,
        action="append",
        default=[],
        metavar="NAME=EXTENT",
        help="of a symbolic axis, which otherwise is 1",
    )

    summary = "PyTorch's files to safetensors, and .mat or .npz to a table"
    add = commands.add_parser("convert", help=summary).add_argument
    add("file", type=Path)
    add("--out", type=Path, help="by default the file's name with .safetensors or .csv; or .npy")
    add(
        "--key",
        action="append",
        default=[],
        help="the entry of a checkpoint, or each variable of a record, that is wanted",
    )
    return top


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        if options.command == "convert":
            write_all(convert(options.file, options.out, options.key))
        else:
            header = Header(options.name, read_model(options.file, dict(options.dim)))
            weights = options.out / f"{options.name}.safetensors"
            text = header.text(options.embed).encode()
            write_all({weights: header.weights(), weights.with_suffix(".hpp"): text})
    except Refusal as refusal:
        print(f"fusegrad: {options.file}: {refusal}; nothing was written", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"fusegrad: {error}", file=sys.stderr)
        return 1
    return 0
