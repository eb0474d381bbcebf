"""What a program must give, by PyTorch in float64. Nothing here comes from the library."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from array_program import ArrayProgram
from program import Program
from torch import Tensor
from torch.func import jacrev, vmap

Numbers = np.ndarray[Any, np.dtype[np.float64]]
Results = dict[str, Numbers]
State = tuple[Tensor, ...]

# The batch and the step count: several chunks, one sample, and short and full tiles. The harness
# has the same four lines.
CASES = [(601, 2), (1, 3), (2, 2), (3, 1), (15, 0), (64, 1), (77, 4)]
SWEPT = 130  # The first case also runs with each size up to this.
LENGTH = 4
NOISE_SEED = 7

torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)


def threefry(key: int, counters: Any) -> Any:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011), on 64-bit counters."""
    counters = np.atleast_1d(np.asarray(counters, np.uint64))
    keys = [key & 0xFFFFFFFF, key >> 32]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    low, high = counters.astype(np.uint32), (counters >> np.uint64(32)).astype(np.uint32)
    for group in range(6):
        low, high = low + np.uint32(keys[group % 3]), high + np.uint32(keys[(group + 1) % 3])
        high = high + np.uint32(group)
        for by in [(13, 15, 26, 6), (17, 29, 16, 24)][group % 2] if group < 5 else ():
            low = low + high
            high = (high << np.uint32(by) | high >> np.uint32(32 - by)) ^ low
    return high.astype(np.uint64) << np.uint64(32) | low


class Noise:
    """A function of the key, the draw, the open scans' steps, the sample and the element."""

    def __init__(self, sample: Tensor, batch: int, bits: int) -> None:
        self.sample, self.batch, self.bits = sample, batch, bits

    def uniform(self, like: Tensor, draw: int, steps: tuple[int, ...]) -> Tensor:
        key = NOISE_SEED
        for number in (0, draw, *steps):
            key = int(threefry(key, number)[0])
        counters = np.arange(like.numel())[None, :] << 40 | np.arange(self.batch)[:, None]
        table = (threefry(key, counters) >> np.uint64(64 - self.bits)) / 2.0**self.bits
        return at(torch.tensor(table), self.sample).reshape(like.shape)

    def normal(self, like: Tensor, draw: int, steps: tuple[int, ...]) -> Tensor:
        radius = torch.sqrt(-2 * torch.log(1 - self.uniform(like, draw, steps)))
        return radius * torch.cos(2 * math.pi * self.uniform(like, draw + 1, steps))


# What the programs call.


def at(table: Tensor, i: int | Tensor) -> Tensor:
    return table[i] if isinstance(i, int) else table.index_select(0, i.reshape(1))[0]


def cat(*parts: Tensor) -> Tensor:
    return torch.cat([part.flatten() for part in parts])


def written(whole: Tensor, corner: tuple[int | Tensor, ...], part: Tensor) -> Tensor:
    inside = torch.tensor(True)
    for axis, first in enumerate(corner):
        offsets = torch.arange(whole.shape[axis]) - first
        kept = offsets.clamp(0, part.shape[axis] - 1)
        inside, part = inside[..., None] & (kept == offsets), part.index_select(axis, kept)
    return torch.where(inside, part, whole)


def interp(x: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
    """As a sum of ramps."""
    return ys[0] + ((x[:, None] - xs[:-1]) / xs.diff()).clamp(0, 1) @ ys.diff()


def scan(steps: int, state: State, body: Callable[[State, int], State]) -> State:
    for t in range(steps):
        state = body(state, t)
    return state


def while_loop(
    most: int, state: State, body: Callable[[State, int], State], steps: int | Tensor
) -> State:
    for t in range(most):
        going = torch.as_tensor(t < steps)
        state = tuple(torch.where(going, *pair) for pair in zip(body(state, t), state, strict=True))
    return state


def trajectory(steps: int, state: State, body: Callable[[State, int], State]) -> Tensor:
    return torch.stack([cat(*(state := body(state, t))) for t in range(steps)])


def rms_norm(x: Tensor, layer: Any) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, True) + 0.01) * layer.weight


def layer_norm(x: Tensor, layer: Any) -> Tensor:
    return rms_norm(x - x.mean(-1, True), layer) + layer.bias


def gru(x: Tensor, h: Tensor, layer: Any) -> Tensor:
    of_x = F.linear(x, layer.weight_ih_l0, layer.bias_ih_l0).chunk(3)
    of_h = F.linear(h, layer.weight_hh_l0, layer.bias_hh_l0).chunk(3)
    reset, keep = torch.sigmoid(of_x[0] + of_h[0]), torch.sigmoid(of_x[1] + of_h[1])
    return (1 - keep) * torch.tanh(of_x[2] + reset * of_h[2]) + keep * h


def lstm(x: Tensor, h: Tensor, cell: Tensor, layer: Any) -> Tensor:
    of_x = F.linear(x, layer.weight_ih_l0, layer.bias_ih_l0)
    add, keep, new, out = (of_x + F.linear(h, layer.weight_hh_l0, layer.bias_hh_l0)).chunk(4)
    return out.sigmoid() * torch.tanh(keep.sigmoid() * cell + add.sigmoid() * new.tanh())


def attention(x: Tensor, padding: Tensor, heads: int, layer: Any) -> Tensor:
    projected = F.linear(x, layer.in_proj_weight, layer.in_proj_bias)
    queries, keys, values = projected.reshape(len(x), 3, heads, -1).permute(1, 2, 0, 3)
    scores = queries @ keys.mT / math.sqrt(keys.shape[-1])
    mixed = (torch.where(padding, -1e30, scores).softmax(-1) @ values).transpose(0, 1).flatten(1)
    return torch.where(
        padding.all(), 0, F.linear(mixed, layer.out_proj.weight, layer.out_proj.bias)
    )


def draw_data(program: Program | ArrayProgram) -> Results:
    """The parameters and inputs, in the order in which C++ reads them. Floats hold them exactly."""
    rng, batch = np.random.default_rng(program.seed), CASES[0][0]
    if isinstance(program, ArrayProgram):
        data = {
            name: rng.normal(size=shape) for name, shape in zip("abc", program.shapes, strict=True)
        }
    else:
        data = {
            name: rng.normal(size=shape) / math.sqrt(shape[1] if shape[1:] else 1)
            for name, shape in program.arrays().items()
        }
        x, y, s, v = (program.inputs[name] for name in "xysv")
        shapes = {"v": (v,), "c": (1,), "x": (batch, x), "y": (batch, y), "s": (batch, LENGTH, s)}
        data |= {name: rng.normal(size=shape) for name, shape in shapes.items()}
        data["k"] = rng.integers(0, 20, size=batch).astype(float)
    return {name: array.astype(np.float32).astype(np.float64) for name, array in data.items()}


def as_models(arrays: dict[str, Tensor]) -> SimpleNamespace:
    models = SimpleNamespace(m=SimpleNamespace(), w=SimpleNamespace())
    for path, array in arrays.items():
        *owners, name = path.split(".")
        owner = models
        for part in owners:
            owner = vars(owner).setdefault(part, SimpleNamespace())
        setattr(owner, name, array)
    return models


def slopes_of(loss: Tensor, arrays: list[Tensor]) -> list[Tensor]:
    loss = loss + 0 * arrays[0].sum()  # PyTorch refuses a loss that nothing reaches.
    return list(torch.autograd.grad(loss, arrays, materialize_grads=True))


def run_batches(
    program: Program, body: Any, real: dict[str, Tensor], k: Tensor
) -> dict[str, Tensor]:
    models, bits = as_models(real), 24 if program.type == "float" else 53
    trained = [real[name] for name in program.arrays(trained=True)]
    results = {}
    for batch, n in CASES:

        def one(sample: Tensor, *own: Tensor, batch: int = batch, n: int = n) -> Any:
            x, y, k, s, v = own
            noise = Noise(sample, batch, bits)
            return body(models.m, models.w, noise, x, y, k, s, LENGTH, v, real["c"], n)

        x, y, s = (real[name][:batch] for name in "xys")
        v = real["v"].expand(batch, -1)
        each = vmap(one)(torch.arange(batch), x, y, k[:batch], s, v)
        by_x, by_v, *by_model = slopes_of(each[:, 0].mean(), [x, v, *trained])
        point, slopes = torch.cat([x, v], 1), torch.cat([by_x, by_v], 1)
        tangent = batch * (slopes * torch.cos(point)).sum(1, True)
        results[f"each:{batch}"] = torch.cat([each, tangent], 1)
        results[f"rows:{batch}"] = each
        results[f"mean:{batch}"] = each.mean(0)
        results[f"grad:{batch}"] = cat(*by_model)
        if batch == CASES[0][0]:
            sums = each[:SWEPT, 0].cumsum(0)
            results[f"sizes:{SWEPT}"] = sums / torch.arange(1, SWEPT + 1)
    return results


def expected(program: Program | ArrayProgram, data: Results, jitter: float = 0) -> Results:
    """The results, with the real inputs moved at random by this fraction."""
    space = {**globals(), "jacrev": jacrev}
    exec(program.py_text(), space)
    rng = np.random.default_rng(0)
    real = {
        name: torch.tensor(array * (1 + jitter * rng.normal(size=array.shape)), requires_grad=True)
        for name, array in data.items()
    }
    if isinstance(program, ArrayProgram):
        mean = space["body"](*real.values())
        # Times the size, so that the mean's small slopes are not lost in the tolerance.
        slopes = [slope * slope.numel() for slope in slopes_of(mean, list(real.values()))]
        results = {"mean:0": mean, "grad:0": cat(*slopes)}
    else:
        results = run_batches(program, space["body"], real, torch.tensor(data["k"]).long())
    return {key: result.detach().numpy().ravel() for key, result in results.items()}
