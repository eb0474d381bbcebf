"""An imported model trains as the exported one: no weights are tied or untied on the way."""

import copy
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from harness import compiled, imported
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
RATE = 0.02


class Net(nn.Module):
    def __init__(self, call: Callable, **parts: nn.Module | nn.Parameter) -> None:
        super().__init__()
        self.call = call
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.call(self, x)


def chain(first: nn.Module, second: nn.Module) -> Net:
    return Net(lambda net, x: net.second(net.first(x).tanh()), first=first, second=second)


def sharing(first: nn.Module, second: nn.Module, name: str) -> Net:
    setattr(second, name, getattr(first, name))
    return chain(first, second)


def zero_bias() -> nn.Linear:
    nn.init.zeros_((layer := nn.Linear(3, 3)).bias)
    return layer


def models() -> dict[str, nn.Module]:
    layer, plain = nn.Linear(3, 3), nn.Linear(3, 3, bias=False)
    embedding, head = nn.Embedding(3, 3), nn.Linear(3, 3, bias=False)
    head.weight = embedding.weight

    def twice(part: nn.Module) -> Net:
        return Net(lambda net, x: net.part(net.part(x).tanh()), part=part)

    return {
        "FreshNorms": chain(nn.LayerNorm(3), nn.LayerNorm(3)),
        "NormTwice": twice(nn.LayerNorm(3)),
        "ZeroBiases": chain(zero_bias(), zero_bias()),
        "LayerTwice": twice(layer),
        "PlainTwice": twice(plain),
        "Copies": chain(layer, copy.deepcopy(layer)),
        "PlainCopies": chain(plain, copy.deepcopy(plain)),
        "OneWeight": sharing(nn.Linear(3, 3), nn.Linear(3, 3), "weight"),
        "OneBias": sharing(nn.Linear(3, 3), nn.Linear(3, 3), "bias"),
        "Autoencoder": Net(lambda net, x: net.part(x).tanh() @ net.part.weight, part=layer),
        "TiedHead": Net(
            lambda net, x: net.head(net.embedding(x.argmax(-1)) + x), embedding=embedding, head=head
        ),
        "GruTwice": Net(lambda net, x: net.gru(net.gru(x)[0])[0], gru=nn.GRU(3, 3)),
    }


def after_a_step(model: nn.Module, x: torch.Tensor) -> np.ndarray:
    model(x).square().sum().backward()
    torch.optim.SGD(model.parameters(), lr=RATE).step()
    return model(x).detach().numpy().ravel()


def test_a_step_changes_what_it_does_in_pytorch(tmp_path: Path) -> None:
    """The exporters write a linear layer as Gemm on a matrix, and as MatMul on more axes."""
    torch.manual_seed(0)
    given, expected = [], {}
    for dynamo, shape, (name, model) in (
        (dynamo, shape, item)
        for dynamo in (False, True)
        for shape in ((2, 3), (1, 2, 3))
        for item in models().items()
    ):
        name, model, x = f"{name}{dynamo}{len(shape)}", copy.deepcopy(model), torch.randn(shape)
        torch.onnx.export(model.eval(), (x,), tmp_path / "m.onnx", dynamo=dynamo, verbose=False)
        assert imported(onnx.load(tmp_path / "m.onnx"), tmp_path, name) == 0
        given.append(x.ravel())
        expected[name] = after_a_step(model, x)

    lines = [*(f'#include "{name}.hpp"' for name in expected), '#include "run.hpp"', "int main() {"]
    lines += [f'step<{name}, 6>("{name}.safetensors", {RATE});' for name in expected]
    (source := tmp_path / "all.cpp").write_text("\n".join([*lines, "}\n"]))
    binary = compiled(source, "-DFG_TILES_ONLY")
    inputs = torch.cat(given).double().numpy().tobytes()
    printed = subprocess.check_output([binary], input=inputs, cwd=tmp_path).splitlines()
    for (name, wanted), line in zip(expected.items(), printed, strict=True):
        np.testing.assert_allclose(np.array(line.split(), "d"), wanted, atol=2e-5, err_msg=name)


def test_a_tie_that_cannot_stay_is_refused(
    tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    model = sharing(nn.Conv1d(2, 2, 2), nn.Conv1d(2, 2, 2, dilation=2), "weight")
    torch.onnx.export(model, (torch.zeros(1, 2, 6),), file := tmp_path / "m.onnx", dynamo=False)
    assert imported(onnx.load(file), tmp_path) == 1
    assert "layers share ['first.weight']" in (said := capsys.readouterr().err)
    assert "--untie" in said
    assert imported(onnx.load(file), tmp_path, "Policy", "--untie") == 0
    assert (tmp_path / "Policy.hpp").read_text().count("fg::Conv1d<") == 2
