"""Passes files both ways between the library and the real packages: exchange.py PROGRAM."""

import copy
import shlex
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn


class Zoo(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(5, 4)
        self.conv = nn.Conv1d(2, 3, 3)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 6)
        self.gru = nn.GRU(4, 3)
        self.lstm = nn.LSTM(4, 2)
        first = nn.Linear(9, 7, bias=False)
        self.head = nn.Sequential(first, nn.Tanh(), nn.RMSNorm(7), nn.Linear(7, 2))
        self.gain = nn.Parameter(torch.tensor(1.5))
        self.register_buffer("offset", torch.tensor([0.25, -1]))

    def forward(self, x: Tensor) -> Tensor:
        steps = self.encoder(self.conv(x.reshape(2, 6)))
        parts = [self.gru(steps)[0][-1], self.lstm(steps)[0][-1], self.embedding.weight[3]]
        return self.gain * self.head(torch.cat(parts)) + self.offset


class Exchange:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = program, folder
        self.inputs = torch.randn(8, 12)
        np.save(folder / "inputs.npy", self.inputs.numpy())
        self.zoo = Zoo().eval()

    def run(self, model: Path) -> str:
        command = [self.program, model, self.folder]
        return subprocess.run(command, capture_output=True, text=True, check=False).stderr

    def compare(self, got: np.ndarray, zoo: nn.Module) -> None:
        expected = torch.stack([zoo(x) for x in self.inputs])
        np.testing.assert_allclose(got, expected.detach(), rtol=0, atol=2e-5)

    def check_loads(self, model: Path, zoo: nn.Module) -> None:
        error = self.run(model)
        assert not error, error
        self.compare(np.load(self.folder / "loaded.npy"), zoo)

    def theirs_load_here(self) -> None:
        path = self.folder / "theirs.safetensors"
        for dtype in (torch.float, torch.double, torch.half, torch.bfloat16):
            for wrap in (lambda model: model, nn.DataParallel, torch.compile):
                stored = copy.deepcopy(self.zoo).to(dtype)
                save_file(wrap(stored).state_dict(), path)
                self.check_loads(path, stored.float())

    def the_advice_for_a_pickle_works(self) -> None:
        torch.save(self.zoo.state_dict(), self.folder / "zoo.pt")
        _, command = self.run(self.folder / "zoo.pt").splitlines()
        package = Path(__file__).resolve().parents[2] / "python"
        subprocess.run([sys.executable, "-m", *shlex.split(command)], cwd=package, check=True)
        self.check_loads(self.folder / "zoo.safetensors", self.zoo)

    def ours_load_there(self) -> None:
        zoo = Zoo().eval()
        zoo.load_state_dict(load_file(self.folder / "ours.safetensors"), strict=True)
        self.compare(np.loadtxt(self.folder / "ours.csv", delimiter=","), zoo)
        run = load_file(self.folder / "run.safetensors")
        assert run["1.options.lr"] == 0.25
        assert run["1.exp_avg.conv.weight"].shape == zoo.conv.weight.shape

    def the_checksum_is_as_documented(self) -> None:
        with safe_open(self.folder / "run.safetensors", "np") as file:
            crc = 0
            for key in sorted(file.keys()):
                part = file.get_slice(key)
                label = f"{key} {part.get_dtype()} {part.get_shape()}"
                crc = zlib.crc32(label.encode() + file.get_tensor(key).tobytes(), crc)
            assert file.metadata()["fusegrad.crc32"] == f"{crc:08x}"


def main() -> None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        exchange = Exchange(sys.argv[1], Path(folder))
        exchange.theirs_load_here()
        exchange.the_advice_for_a_pickle_works()
        exchange.ours_load_there()
        exchange.the_checksum_is_as_documented()
    print(f"Files pass both ways with PyTorch {torch.__version__}")


if __name__ == "__main__":
    main()
