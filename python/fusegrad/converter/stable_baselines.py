"""Tells what a Stable-Baselines3 policy does beside its weights."""

import json
import zipfile


def bounds_of(archive: zipfile.ZipFile) -> str:
    """The zip's notes repeat them as text, so no pickle is needed."""
    try:
        space = json.loads(archive.read("data"))["action_space"]
        low, high = (" ".join(space[side].split()) for side in ("low", "high"))
        return f", low {low!r} and high {high!r}"
    except (AttributeError, KeyError, TypeError, ValueError):
        return ""


def print_what_weights_lack(archive: zipfile.ZipFile) -> None:
    print(
        "the weights leave out the clipping and the scale of continuous actions"
        f"{bounds_of(archive)}: PPO and A2C clip the output to those bounds; SAC, TD3 and DDPG "
        "take its tanh, and scale that to low + (tanh + 1) * (high - low) / 2"
    )
    print(
        "they also leave out the normaliser: a policy that was trained with VecNormalize needs "
        "clip((observation - obs_rms.mean) / sqrt(obs_rms.var + epsilon), -clip_obs, clip_obs), "
        "with the numbers of the vecnormalize.pkl that was saved beside the zip"
    )
