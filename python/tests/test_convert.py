import argparse
import io
import os
import subprocess
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.torch
import scipy.io
import torch
from fusegrad.cli import main
from harness import compiled

Capture = pytest.CaptureFixture[str]
pytestmark = pytest.mark.filterwarnings("ignore")


class Trap:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __reduce__(self) -> tuple:
        return os.mkdir, (str(self.folder),)


def converted(file: Path, *options: str) -> dict[str, list]:
    assert main(["convert", str(file), *options]) == 0
    tensors = safetensors.torch.load((result := file.with_suffix(".safetensors")).read_bytes())
    assert main(["convert", str(file), *options]) == 1  # It replaces only what --out names.
    result.unlink()
    return {key: tensor.tolist() for key, tensor in tensors.items()}


def refusal(file: Path, capsys: Capture, *options: str) -> str:
    before = set(file.parent.iterdir())
    assert main(["convert", str(file), *options]) == 1
    assert set(file.parent.iterdir()) == before
    return capsys.readouterr().err


def test_weights(tmp_path: Path, capsys: Capture) -> None:
    net, file = torch.nn.Linear(3, 2), tmp_path / "run.pt"
    weights = {key: tensor.tolist() for key, tensor in net.state_dict().items()}
    adam = torch.optim.Adam(net.parameters())
    net(torch.ones(3)).sum().backward()
    adam.param_groups[0]["lr"] = 0
    adam.step()

    torch.save(net.state_dict(), file)
    assert converted(file) == weights
    rest = {"args": argparse.Namespace(lr=1), "best": np.float64(2), "at": Path("x"), "epoch": 3}
    torch.save({"model": net.state_dict(), "optimizer": adam.state_dict(), **rest}, file)
    assert converted(file) == weights
    torch.save({"actor": net.state_dict(), "critic": {"w": net.weight.T}}, file)
    assert converted(file)["critic.w"] == net.weight.T.tolist()
    assert converted(file, "--key", "actor") == weights

    torch.save(net.state_dict(), inner := io.BytesIO())
    with zipfile.ZipFile(agent := tmp_path / "agent.zip", "w") as archive:
        archive.writestr("data", '{"action_space": {"low": "[-2.]", "high": "[3.]"}}')
        archive.writestr("policy.pth", inner.getvalue())
    assert converted(agent) == weights
    said = capsys.readouterr().out
    assert "actions, low '[-2.]' and high '[3.]'" in said and "VecNormalize" in said


def test_tensors_beside_a_model(tmp_path: Path, capsys: Capture) -> None:
    model, file = {"w": torch.ones(1)}, tmp_path / "run.pt"
    torch.save({"model": model, "mean": torch.zeros(1), "critics": [model, model]}, file)
    assert converted(file) == {"model.w": [1], "mean": [0], "critics.0.w": [1], "critics.1.w": [1]}
    torch.save({"model": model, "loss": torch.tensor(0.5), "rng_state": torch.ones(9)}, file)
    assert converted(file) == {"w": [1]}
    assert "left out ['loss']: convert it with --key=loss" in capsys.readouterr().out
    assert converted(file, "--key=loss") == {"value": 0.5}


def test_sparse_complex_and_meta_tensors(tmp_path: Path, capsys: Capture) -> None:
    eye, meta, file = torch.eye(2), torch.ones(2, device="meta"), tmp_path / "run.pt"
    odd = {"coo": eye.to_sparse(), "csr": eye.to_sparse_csr(), "z": torch.tensor([1 + 2j]).conj()}
    torch.save(odd | {"meta": meta}, file)
    dense = dict.fromkeys(["coo", "csr"], eye.tolist())
    assert converted(file) == dense | {"z.real": [1], "z.imag": [-2]}
    assert "left out ['meta']: meta tensors have no values" in capsys.readouterr().out
    torch.save({"meta": meta}, file)
    assert "no tensors with values" in refusal(file, capsys)


def test_no_pickle_runs(tmp_path: Path, capsys: Capture) -> None:
    trap, file = Trap(tmp_path / "ran"), tmp_path / "run.pt"
    for zipped in (True, False):
        torch.save({"w": torch.ones(1), "trap": trap}, file, _use_new_zipfile_serialization=zipped)
        main(["convert", str(file), "--out", str(tmp_path / "out")])
    assert "before 1.6" in capsys.readouterr().err
    np.savez(record := tmp_path / "log.npz", u=np.array([trap], object))
    assert "could run code" in refusal(record, capsys)
    assert not trap.folder.exists()


def test_what_has_no_weights_names_the_way_out(tmp_path: Path, capsys: Capture) -> None:
    torch.save(torch.nn.Linear(1, 1), file := tmp_path / "whole.pt")
    assert "state_dict()" in refusal(file, capsys)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("whole/constants.pkl", "")
    assert "torch.onnx.export" in refusal(file, capsys)


def test_records_reach_load_table(tmp_path: Path, capsys: Capture) -> None:
    u, y = np.array([0.1, 1e-300, 3]), np.array([[1.0, 2], [3, 4], [5, 6]])
    np.savez(tmp_path / "a.npz", **{"=u": u, "y": y, "rate": 50})
    scipy.io.savemat(tmp_path / "b.mat", {"log": {"u": u, "y": y}, "note": "text"})
    with h5py.File(tmp_path / "c.mat", "w", userblock_size=512) as file:
        file["u"], file["y"], file["other"] = u[None], y.T, np.ones(9)
        file["title"] = np.uint16([[97], [98], [99]])
        file["title"].attrs["MATLAB_class"] = np.bytes_("char")
    assert "'title'" not in refusal(tmp_path / "c.mat", capsys)
    np.savez(tmp_path / "late.npz", t=[2**60 + 1, 2**60 + 2])
    assert "would round" in refusal(tmp_path / "late.npz", capsys)
    assert "--key" in refusal(tmp_path / "c.mat", capsys)
    for name, *keys in ["a.npz"], ["b.mat"], ["c.mat", "--key", "u", "--key", "y"]:
        assert main(["convert", str(tmp_path / name), *keys]) == 0
    assert main(["convert", str(tmp_path / "a.npz"), "--out", str(tmp_path / "a.npy")]) == 0

    (source := tmp_path / "show.cpp").write_text(Path(__file__).with_name("show.cpp").read_text())
    files = ["a.csv", "b.csv", "c.csv", "a.npy", "a.npz", "b.mat"]
    said = subprocess.check_output([compiled(source), *files], cwd=tmp_path, text=True)
    cells = "0.1 1 2 1e-300 3 4 3 5 6 \n"
    names = ["=u y_0 y_1 ", "log.u log.y_0 log.y_1 ", "u y_0 y_1 ", ""]
    assert said.startswith("".join(line + cells for line in names))
    assert "fusegrad convert 'a.npz'\n" in said and "fusegrad convert 'b.mat'\n" in said
    assert (tmp_path / "a.csv").read_text().startswith('"\' =u"')
