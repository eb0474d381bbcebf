"""How the commands fail, and how they write."""

import os
from pathlib import Path


class Refusal(Exception):
    """Bad input, with a message that names the cause."""


def write_all(files: dict[Path, bytes]) -> None:
    """No file is replaced until all are whole on the disk."""
    drafts = {path.with_name(f".{path.name}.{os.getpid()}.tmp"): path for path in files}
    try:
        for draft, path in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(files[path])
        for draft, path in drafts.items():
            draft.replace(path)
            print(f"wrote {path}")
    finally:
        for draft in filter(Path.exists, drafts):
            draft.unlink()
