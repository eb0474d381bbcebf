"""Each number of a random file is written, at once or by an option that `convert` has named."""

import ast
import math
import random
import re
import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import safetensors.torch
import torch
from fusegrad.cli import main
from mat_files import save_mat

pytestmark = pytest.mark.filterwarnings("ignore")
LEFT_OUT = re.compile(r"^left out (\[.*\]): (.*)$", re.M)


class Maker:
    """Its numbers are 1, 2, 3 and so on, so that each can be found again."""

    def __init__(self, seed: int) -> None:
        self.random, self.count = random.Random(seed), 0

    def array(self, *shape: int) -> np.ndarray:
        self.count += (size := math.prod(shape))
        return np.arange(self.count - size + 1.0, self.count + 1).reshape(shape)

    def any_array(self) -> np.ndarray:
        shapes = [(), (5,), (5,), (5, 1), (5, 2), (3,), (2, 5), (2, 3, 5)]
        return self.array(*self.random.choice(shapes))

    def entries(self, names: str, make: Any, depth: int) -> dict[str, Any]:
        chosen = self.random.sample(names.split(), self.random.randint(1, 4))
        return {name: make(depth - 1) for name in chosen}

    def checkpoint(self, depth: int) -> Any:
        def tensor() -> torch.Tensor:
            return torch.tensor(self.any_array())

        leaves = [
            *[tensor] * 3,
            lambda: torch.tensor(self.array(2, 2)).to_sparse(),
            lambda: torch.tensor(self.array(2) + 1j * self.array(2)),
            lambda: self.array(3),
            lambda: self.array(2).tolist(),
            lambda: self.array().item(),
            lambda: "text",
            lambda: {"state": {0: {"m": tensor()}}, "param_groups": [{"lr": self.array().item()}]},
        ]
        holders = [
            lambda: self.entries("model loss rng_state mean a.b -x", self.checkpoint, depth),
            lambda: [self.checkpoint(depth - 1) for _ in range(2)],
        ]
        return self.random.choice(leaves + holders * 4 * depth)()

    def variable(self, depth: int) -> Any:
        def structs(make: Any) -> list[dict]:
            return [make() for _ in range(self.random.randint(2, 3))]

        def name() -> str:
            return self.random.choice(["", "u", "u", "time", "u(2)"])

        def signal() -> dict:
            return {"values": self.any_array(), "label": name(), "dimensions": self.array()}

        def channel() -> dict:
            return {"Data": self.array(self.random.choice([3, 5])), "Name": name()}

        leaves = [
            *[self.any_array] * 3,
            lambda: "text",
            lambda: {"time": self.array(5, 1), "signals": structs(signal)},
            lambda: {"X": channel(), "Y": structs(channel)},
        ]
        holders = [
            lambda: self.entries("time signals X Y Data u", self.variable, depth),
            lambda: structs(lambda: {"a": self.variable(depth - 1), "b": self.array()}),
            lambda: tuple(self.variable(depth - 1) for _ in range(2)),
        ]
        return self.random.choice(leaves + holders * depth)()


def numbers_in(file: Path) -> set[float]:
    if file.suffix == ".csv":
        return set(np.loadtxt(file, delimiter=",", skiprows=1).ravel())
    tensors = safetensors.torch.load(file.read_bytes()).values()
    return {number for tensor in tensors for number in tensor.ravel().tolist()}


def options_in(said: str, refusal: str) -> list[tuple[str, ...]]:
    """What a user would try after reading that."""
    options = [(f"--key={name}",) for name in re.findall(r"'([^']+)' \[", refusal)]
    for names, way in LEFT_OUT.findall(said):
        if way.startswith("convert it with"):
            options.append(tuple(shlex.split(way)[3:]))
        elif rows := re.search(r"--rows \d+", way):
            options.append(tuple(rows[0].split()))
        elif "--key" in way:
            options += [(f"--key={name}",) for name in ast.literal_eval(names)]
    return options


@pytest.mark.parametrize("kind", ["pt", "5", "7.3", "npz"])
def test_all_is_written_or_listed_with_a_way_that_works(
    kind: str, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    file = tmp_path / f"in.{kind if kind.isalpha() else 'mat'}"
    out = tmp_path / ("out.safetensors" if kind == "pt" else "out.csv")
    for seed in range(40):
        maker = Maker(seed)
        if kind == "pt":
            torch.save(maker.entries("model loss mean critic", maker.checkpoint, 3), file)
        elif kind == "npz":
            np.savez(file, **{name: maker.any_array() for name in "tuvw"[: seed % 4 + 1]})
        else:
            save_mat(file, maker.entries("a b c d", maker.variable, 3), kind)

        missing, tries = set(range(1, maker.count + 1)), [()]
        for options in tries:
            has_failed = main(["convert", str(file), "--out", str(out), *options])
            said = capsys.readouterr()
            missing -= set() if has_failed else numbers_in(out)
            if not missing:
                break
            tries += [it for it in options_in(said.out, said.err) if it not in tries]
        assert not missing, f"seed {seed}"
