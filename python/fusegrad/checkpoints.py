"""The weights in a state dict, a training checkpoint or a Stable-Baselines3 zip."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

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

    def __init__(self, *_arguments: object, **_options: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def unpickled(data: bytes) -> Any:
    import torch

    if not data.startswith(b"PK"):
        try:
            return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        except Exception:
            raise Refusal(BEFORE_ZIP) from None
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "policy.pth" in archive.namelist():
            return unpickled(archive.read("policy.pth"))
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise Refusal(TORCHSCRIPT)
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
    with torch.serialization.safe_globals([(type("Inert", (Inert,), {}), it) for it in foreign]):
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


def tensors_in(item: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """An optimizer's state is left out, as fusegrad's has another layout."""
    import torch

    if isinstance(item, torch.Tensor):
        yield key, item
    elif isinstance(item, Mapping) and "param_groups" not in item:
        for name, part in item.items():
            yield from tensors_in(part, f"{key}.{name}" if key else str(name))
    elif isinstance(item, list | tuple):
        yield from tensors_in(dict(enumerate(item)), key)


def safetensors_of(path: Path, keys: list[str]) -> bytes:
    import safetensors.torch

    data = path.read_bytes()
    try:
        saved = unpickled(data)
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(f"PyTorch cannot read it as weights alone: {str(error)[:300]!r}") from None
    for key in keys:
        if not isinstance(saved, Mapping) or key not in saved:
            known = list(saved)[:20] if isinstance(saved, Mapping) else []
            raise Refusal(f"it has no entry {key!r}, but {known}")
        saved = saved[key]
    if isinstance(saved, Mapping):
        models = [
            key for key in saved if isinstance(saved[key], Mapping) and any(tensors_in(saved[key]))
        ]
        if len(models) == 1:
            saved = saved[models[0]]
        if models:
            print(f"took {models}" + ("; choose one with --key or .prefix" if models[1:] else ""))
    found = list(tensors_in(saved))
    tensors = {key or "value": tensor.detach().contiguous().clone() for key, tensor in found}
    if len(tensors) < len(found):
        raise Refusal("two of its tensors would have one key; choose a part with --key")
    if not tensors:
        raise Refusal("it has no tensors in dicts or lists; of a whole model, save state_dict()")
    return safetensors.torch.save(tensors)
