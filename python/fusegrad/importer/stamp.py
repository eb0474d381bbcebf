"""Each file carries its own checksum, which tells the importer's files from those changed since.

One checksum for both would not do: CMake deletes only the header when a rule changes.
"""

import hashlib
import re
from pathlib import Path

import safetensors.numpy

from fusegrad.files import Refusal

BLANK = "checksum 000000000000"
STAMP = re.compile(rb"checksum [0-9a-f]{12}")


def signed(data: bytes) -> bytes:
    blank = STAMP.sub(BLANK.encode(), data, 1)
    return STAMP.sub(f"checksum {hashlib.sha256(blank).hexdigest()[:12]}".encode(), blank, 1)


def stamped(path: Path, data: bytes) -> bytes:
    if path.suffix == ".safetensors":
        return signed(safetensors.numpy.save(safetensors.numpy.load(data), {"imported": BLANK}))
    line = f"// The next import replaces this file only if it still has the {BLANK}."
    return signed(data.replace(b"\n", f"\n{line}\n".encode(), 1))


def would_be_lost(path: Path, new: bytes) -> bool:
    old = path.read_bytes()
    if path.suffix == ".hpp":
        old = old.replace(b"\r\n", b"\n")  # as Git may check it out
    return old != new and not (STAMP.search(old) and signed(old) == old)


def check_nothing_is_lost(files: dict[Path, bytes]) -> None:
    """`files` have no stamp yet."""
    if lost := [str(it) for it in files if it.exists() and would_be_lost(it, files[it])]:
        raise Refusal(
            f"it would replace {' and '.join(lost)}, which no import wrote like this. Move what "
            "you want to keep and delete the rest, or give another --name or --out, or --force"
        )
