"""Runs an exported policy in Gymnasium's own task: in_gymnasium.py build/output/Hopper.h."""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

EPISODES = 32


def compiled(header: Path, folder: Path) -> Any:
    source, library = folder / "policy.c", folder / "policy.so"
    source.write_text("void act(const float* in, float* out) { policy(in, out); }\n")
    flags = ["-O2", "-shared", "-fPIC", "-include", str(header)]
    subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
    act = ctypes.CDLL(str(library)).act
    act.argtypes = [np.ctypeslib.ndpointer(np.float32)] * 2
    return act


def main() -> None:
    header = Path(sys.argv[1])
    task = gymnasium.make(f"{header.stem}-v5")
    action, total = np.zeros_like(task.action_space.high), 0.0
    with tempfile.TemporaryDirectory() as folder:
        act = compiled(header, Path(folder))
        for episode in range(EPISODES):
            observation, _ = task.reset(seed=episode)
            terminated = truncated = False
            while not (terminated or truncated):
                act(observation.astype(np.float32), action)
                observation, reward, terminated, truncated, _ = task.step(
                    action * task.action_space.high
                )
                total += reward
    print(f"result: return={total / EPISODES}")


if __name__ == "__main__":
    main()
