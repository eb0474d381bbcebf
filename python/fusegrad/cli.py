"""The command line."""

import argparse
import sys
from pathlib import Path

from fusegrad.converter.convert import convert
from fusegrad.files import Refusal, write_all
from fusegrad.importer.header import Header
from fusegrad.importer.model import read_model
from fusegrad.importer.stamp import check_nothing_is_lost, stamped


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def dimension(text: str) -> tuple[str, int]:
    name, _, extent = text.rpartition("=")
    if not name:
        raise ValueError(text)
    return name, count(extent)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="fusegrad")
    commands = top.add_subparsers(dest="command", required=True)

    add = commands.add_parser("import", help="an ONNX model to a header and weights").add_argument
    add("file", type=Path)
    add("--name", default="Policy", help="of the struct and its two files; by default Policy")
    add("--out", type=Path, default=Path(), help="the folder; by default this one")
    add("--embed", action="store_true", help="also put the weights into the header")
    add("--untie", action="store_true", help="give layers that share a weight a copy each")
    add("--deterministic", action="store_true", help="take each random draw's likeliest value")
    add("--force", action="store_true", help="replace the two files even if they were changed")
    add(
        "--output",
        action="append",
        default=[],
        metavar="NAME",
        help="take only this output, and what it needs; repeat it for more",
    )
    add(
        "--dim",
        type=dimension,
        action="append",
        default=[],
        metavar="NAME=EXTENT",
        help="of a dynamic axis, which otherwise is 1; one without a name is INPUT:NUMBER",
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
    add("--rows", type=count, help="take a record's signals that have this many samples")
    return top


def imported(options: argparse.Namespace) -> dict[Path, bytes]:
    model = read_model(
        options.file, dict(options.dim), options.untie, options.output, options.deterministic
    )
    header = Header(options.name, model)
    weights, source = (options.out / f"{options.name}.{kind}" for kind in ("safetensors", "hpp"))
    files = {weights: header.weights(), source: header.text(options.embed).encode()}
    if not options.force:
        check_nothing_is_lost(files)
    return {path: stamped(path, data) for path, data in files.items()}


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        if options.command == "convert":
            write_all(convert(options.file, options.out, options.key, options.rows))
        else:
            write_all(imported(options))
    except Refusal as refusal:
        print(f"fusegrad: {options.file}: {refusal}; nothing was written", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"fusegrad: {error}", file=sys.stderr)
        return 1
    return 0
