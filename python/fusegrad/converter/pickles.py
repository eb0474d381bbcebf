"""Opens PyTorch's files without running any of their code."""

import io
import re
import zipfile
from typing import Any

import numpy as np

from fusegrad.converter.report import print_left_out
from fusegrad.converter.stable_baselines import print_what_weights_lack
from fusegrad.files import Refusal

TORCHSCRIPT = (
    "it is TorchScript, which is a program, and which current PyTorch no longer opens. In the "
    "PyTorch that wrote it, pass torch.jit.load(FILE) to torch.onnx.export, and run "
    "`fusegrad import` on the result; or save its state_dict() and convert that"
)
BEFORE_ZIP = (
    "it is no PyTorch file, or has the format before 1.6, which current PyTorch no longer opens. "
    "In PyTorch 1.6 to 2.10, torch.save(torch.load(FILE, weights_only=True), NEW) renews it; of a "
    "Stable-Baselines3 zip, FILE is the policy.pth inside"
)


class Inert:
    """Stands for each class and function that a pickle names, so that none of them runs."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: object, **_options: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        self.state = state

    def as_array(self) -> np.ndarray | None:
        """What it stands for, if that is a NumPy array or scalar of numbers."""
        if self.name.endswith("multiarray._reconstruct"):
            _, shape, kind, by_columns, data = self.state
        elif self.name.endswith("multiarray.scalar"):
            shape, by_columns, (kind, data) = (), False, self.arguments
        else:
            return None
        if not re.fullmatch(r"[biu]\d|f[248]|c8|c16", kind.arguments[0]):
            return None
        array = np.frombuffer(data, kind.state[1] + kind.arguments[0])
        return array.reshape(shape, order="F" if by_columns else "C").astype(kind.arguments[0])


def unpickled(data: bytes) -> Any:
    import torch

    if not data.startswith(b"PK"):
        try:
            return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        except Exception:
            raise Refusal(BEFORE_ZIP) from None
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "policy.pth" in archive.namelist():
            others = (name for name in archive.namelist() if name != "policy.pth")
            print_left_out((name, "unzip them, and convert each .pth") for name in others)
            print_what_weights_lack(archive)
            return unpickled(archive.read("policy.pth"))
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise Refusal(TORCHSCRIPT)
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
    inert = [(type("Inert", (Inert,), {"name": name}), name) for name in foreign]
    with torch.serialization.safe_globals(inert):
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
