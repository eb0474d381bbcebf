"""The weights in a state dict, a training checkpoint or a Stable-Baselines3 zip."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fusegrad.converter.pickles import Inert, unpickled
from fusegrad.converter.report import option, print_left_out
from fusegrad.files import Refusal

Keys = tuple[str, ...]
MOST_DENSE_ELEMENTS = 2**28
# What a training loop notes beside its model: single numbers, and the generators' states.
PROGRESS = re.compile(r"(\w+_)?(loss|epoch|step|iter|iteration|acc|accuracy|score)s?")
GENERATOR = re.compile(r"\w*(rng|random)_states?\w*")


def entries_of(item: Any) -> list[tuple[str, Any]] | None:
    """None for what holds no entries. A list of numbers is one array."""
    if isinstance(item, Mapping):
        return [(str(name), part) for name, part in item.items()]
    if isinstance(item, list | tuple | set) and numbers_in(item) is None:
        return [(str(place), part) for place, part in enumerate(item)]
    return None


def numbers_in(item: Any) -> np.ndarray | None:
    if isinstance(item, Inert):
        return item.as_array()
    parts = item if isinstance(item, list | tuple) else [item]
    if not parts or not all(isinstance(part, int | float | complex) for part in parts):
        return None
    array = np.array(item)
    return None if array.dtype == object else array


def leaves_of(
    item: Any, keys: Keys = (), is_aside: bool = False
) -> Iterator[tuple[Keys, Any, bool]]:
    """Each comes with whether it is a weight: a tensor, but none of an optimizer's."""
    import torch

    entries = entries_of(item)
    if entries is None:
        yield keys, item, isinstance(item, torch.Tensor) and not is_aside
    is_optimizer = isinstance(item, Mapping) and "param_groups" in item
    for name, part in entries or []:
        is_state = is_optimizer and name in ("state", "param_groups")
        yield from leaves_of(part, (*keys, name), is_aside or is_state)


def part_of(saved: Any, keys: list[str]) -> Any:
    for key in keys:
        entries = entries_of(saved) or []
        found = [part for name, part in entries if name == key]
        if len(found) != 1:
            raise Refusal(f"it has no entry {key!r}, but {[name for name, _ in entries[:20]]}")
        saved = found[0]
    return saved


def only_model(saved: Any, weights: dict[Keys, Any]) -> str | None:
    """The entry that holds all weights, but for a training loop's notes."""
    if not isinstance(saved, Mapping):
        return None
    owners = {
        keys[0]
        for keys, tensor in weights.items()
        if not GENERATOR.fullmatch(keys[0])
        and not (PROGRESS.fullmatch(keys[0]) and tensor.numel() == 1)
    }
    models = [name for name, part in entries_of(saved) or [] if isinstance(part, Mapping)]
    return owners.pop() if len(owners) == 1 and owners <= set(models) else None


def why_unfit(leaf: Any) -> str | None:
    """If it cannot become a tensor of a file, what to do."""
    import torch

    if not isinstance(leaf, torch.Tensor):
        if numbers_in(leaf) is not None:
            return None
        if isinstance(leaf, Inert):
            return "objects; in PyTorch, save their state_dict() or their tensors"
        return "no numbers; torch.load reads them"
    if leaf.is_meta:
        return "meta tensors have no values; save the model once it is on a device"
    if leaf.is_nested:
        return "nested tensors; in PyTorch, save their unbind()"
    if leaf.layout != torch.strided and leaf.numel() > MOST_DENSE_ELEMENTS:
        return "too large to be made dense; in PyTorch, save their indices() and values()"
    return None


def dense_parts(key: str, leaf: Any) -> list[tuple[str, Any]]:
    import torch

    tensor = leaf.detach() if isinstance(leaf, torch.Tensor) else torch.tensor(numbers_in(leaf))
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    parts = {".real": tensor.real, ".imag": tensor.imag} if tensor.is_complex() else {"": tensor}
    return [
        (key + end, part.resolve_neg().clone(memory_format=torch.contiguous_format))
        for end, part in parts.items()
    ]


def left_out(saved: Any, written: set[Keys]) -> Iterator[tuple[str, str]]:
    """Numbers are listed by the largest entry from which nothing was written."""
    used = {keys[:count] for keys in written for count in range(len(keys) + 1)}
    listed: dict[tuple[str, str], None] = {}
    rest = {keys: why_unfit(leaf) for keys, leaf, _ in leaves_of(saved) if keys not in written}
    entry_of = {
        keys: next((keys[:n] for n in range(1, len(keys)) if keys[:n] not in used), keys)
        for keys in rest
    }
    with_numbers = {entry_of[keys] for keys, why in rest.items() if why is None}
    for keys, why in rest.items():
        entry = entry_of[keys]
        if why is None or entry in with_numbers:
            listed[".".join(entry), f"convert it with {option(*entry)}"] = None
        else:
            listed[".".join(keys) or "value", why] = None
    return iter(listed)


def tensors_of(saved: Any, keys: list[str]) -> dict[str, Any]:
    part = part_of(saved, keys)
    found = list(leaves_of(part))
    leaves = {own: leaf for own, leaf, _ in found}
    chosen = {own: leaf for own, leaf, is_weight in found if is_weight and not why_unfit(leaf)}
    model = only_model(part, chosen)
    if model is not None:
        chosen = {own: leaf for own, leaf in chosen.items() if own[0] == model}
        print(f"took {[model]}")
    elif prefixes := list(dict.fromkeys(own[0] for own in chosen if own[1:])):
        print(f"took {prefixes} with their names as prefixes; choose one with --key or .prefix")
    elif keys and not chosen:  # The entry is wanted, whatever it holds.
        chosen = {own: leaf for own, leaf in leaves.items() if not why_unfit(leaf)}

    named = [
        pair
        for own, leaf in chosen.items()
        for pair in dense_parts(".".join(own[model is not None :]) or "value", leaf)
    ]
    if len(dict(named)) < len(named) or len(leaves) < len(found):
        raise Refusal("two of its tensors would have one key; choose a part with --key")
    print_left_out(left_out(saved, {(*keys, *own) for own in chosen}))
    if not named:
        raise Refusal(
            "it has no tensors with values in dicts or lists; of a whole model, save state_dict()"
        )
    return dict(named)


def safetensors_of(path: Path, keys: list[str]) -> bytes:
    import safetensors.torch

    data = path.read_bytes()
    try:
        return safetensors.torch.save(tensors_of(unpickled(data), keys))
    except Refusal:
        raise
    except Exception as error:  # PyTorch raises many kinds.
        raise Refusal(f"PyTorch cannot read it as weights alone: {str(error)[:300]!r}") from None
