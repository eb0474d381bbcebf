"""Writes the PyTorch files in tests/reference that checkpoint_test.cpp reads."""

from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

REFERENCE = Path(__file__).parent.parent / "reference"


def linear() -> nn.Module:
    fc = nn.Linear(3, 2)
    weight = torch.tensor([[1.0, 2, 3], [4, 5, 6]])
    fc.load_state_dict({"weight": weight, "bias": torch.tensor([0.5, -0.5])})
    return fc


def holding(fc: object) -> nn.Module:
    return nn.Sequential(OrderedDict(fc=fc))


def write(name: str, state: dict[str, Tensor]) -> None:
    save_file(state, REFERENCE / f"linear_{name}.safetensors")


def main() -> None:
    types = {"f32": torch.float, "f64": torch.double, "f16": torch.half, "bf16": torch.bfloat16}
    for name, dtype in types.items():
        write(name, holding(linear()).to(dtype).state_dict())
    write("data_parallel", nn.DataParallel(holding(linear())).state_dict())
    write("compiled", torch.compile(nn.DataParallel(holding(linear()))).state_dict())
    write("compiled_part", holding(torch.compile(linear())).state_dict())
    state = holding(linear()).state_dict()
    write("transposed", state | {"fc.weight": state["fc.weight"].T.contiguous()})
    torch.save(state, REFERENCE / "pickled.pt")
    torch.save(state, REFERENCE / "pickled_legacy.pt", _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    main()
