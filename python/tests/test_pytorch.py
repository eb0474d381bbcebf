"""What PyTorch's two exporters write for the library's layers, against PyTorch."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from harness import Case, compiled, imported, wrong_among
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.randn(6))
        self.register_buffer("deviation", torch.rand(6) + 1)
        self.memory = nn.LSTM(6, 5, num_layers=2)
        self.actor = nn.Sequential(
            nn.Linear(5, 9), nn.LayerNorm(9), nn.SiLU(), nn.Dropout(), nn.Linear(9, 2, bias=False)
        )

    def forward(self, obs: torch.Tensor, h: torch.Tensor, c: torch.Tensor) -> tuple:
        y, (h, c) = self.memory(((obs - self.mean) / self.deviation).unsqueeze(0), (h, c))
        return self.actor(y.squeeze(0)), h, c


class Layers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(7, 4)
        self.conv = nn.Conv1d(4, 4, 3, stride=2, padding=2, dilation=2, groups=2)
        self.batch_norm = nn.BatchNorm1d(3)
        self.gru = nn.GRU(4, 3, batch_first=True, bidirectional=True)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 5, batch_first=True)
        self.rms = nn.RMSNorm(4)
        self.activations = nn.ModuleList(
            [nn.SELU(), nn.GELU(), nn.Mish(), nn.Softplus(), nn.Softsign(), nn.LeakyReLU(0.2)]
            + [nn.ELU(0.5), nn.Hardtanh(), nn.ReLU(), nn.Sigmoid(), nn.Tanh(), nn.Softmax(1)]
        )
        self.batch_norm.running_mean.normal_()

    def forward(self, x: torch.Tensor, tokens: torch.Tensor) -> tuple:
        steps = self.rms(x) + self.embedding(tokens)
        causal = nn.Transformer.generate_square_subsequent_mask(3)
        return (
            self.conv(steps.transpose(1, 2)),
            self.batch_norm(steps),
            *self.gru(steps),
            self.encoder(steps, causal),
            torch.cat([activation(x) for activation in self.activations], 1),
        )


def exported(model: nn.Module, inputs: tuple, folder: Path, opset: int) -> onnx.ModelProto:
    for parameter in model.eval().parameters():
        nn.init.normal_(parameter, std=0.5)
    path = folder / "exported.onnx"
    torch.onnx.export(model, inputs, path, dynamo=opset > 17, opset_version=opset, verbose=False)
    return onnx.load(path)


def policy_inputs() -> tuple:
    return torch.randn(1, 6), torch.randn(2, 1, 5), torch.randn(2, 1, 5)


def test_every_layer_from_both_exporters(tmp_path: Path) -> None:
    torch.manual_seed(0)
    cases = []
    for opset in (14, 20):
        tokens = torch.tensor([[6, 0, 3]])
        for model, inputs in (
            (Policy(), policy_inputs()),
            (Layers(), (torch.randn(1, 3, 4), tokens)),
        ):
            if opset == 14 and isinstance(model, Layers):
                model.rms = nn.Identity()  # That exporter lacks it.
            name = f"{type(model).__name__}{opset}"
            assert imported(exported(model, inputs, tmp_path, opset), tmp_path, name) == 0
            outputs = [it.detach().numpy() for it in model(*inputs)]
            cases.append(Case(name, [it.numpy() for it in inputs], outputs))
        text = (tmp_path / f"Policy{opset}.hpp").read_text()
        for part in (
            "LSTM<5, 5>",
            "Linear<5, 9> actor_0",
            "LayerNorm<9> actor_1",
            "Buffer<6> mean",
            "silu(",
        ):
            assert f"fg::{part}" in text
        text = (tmp_path / f"Layers{opset}.hpp").read_text()
        for part in "Embedding<7, 4>", "Conv1d<2, 2, 3", "GRU<4, 3>", "gelu(", "mish(":
            assert f"fg::{part}" in text
    assert "fg::RMSNorm<4> rms" in text
    assert wrong_among(cases, tmp_path, 1e-5) == []


def test_an_embedded_model_trains_saves_and_exports(tmp_path: Path) -> None:
    torch.manual_seed(1)
    model, inputs = Policy(), policy_inputs()
    assert imported(exported(model, inputs, tmp_path, 17), tmp_path, "Policy", "--embed") == 0
    (tmp_path / "Policy.safetensors").unlink()
    (source := tmp_path / "tune.cpp").write_text(Path(__file__).with_name("tune.cpp").read_text())
    given = torch.cat([it.ravel() for it in inputs]).double().numpy().tobytes()
    printed = subprocess.check_output([compiled(source)], input=given, cwd=tmp_path)

    before = model(*inputs)[0]
    before.square().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    expected = torch.cat([before, model(*inputs)[0]]).detach().ravel()
    np.testing.assert_allclose(np.array(printed.split(), "d"), expected, atol=1e-5)
    assert "policy_inputs = 26, policy_outputs = 22" in (tmp_path / "policy.h").read_text()
