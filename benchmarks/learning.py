"""Times the learners on one core, and the quadrotor's PPO in JAX: learning.py PROGRAM."""

import json
import os
import statistics
import subprocess
import sys

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX counts its threads

import ppo_peer  # noqa: E402

SEEDS = {
    "hover": 10,
    "sac-pendulum": 5,
    "ppo-pendulum": 5,
    "ppo-quadrotor": 2,
    "ppo-quadrotor-bfloat16": 1,
}


def main() -> None:
    for name, seeds in SEEDS.items():
        seconds, returns, peer = [], [], []
        for seed in range(seeds):
            own, steps, result = subprocess.check_output([sys.argv[1], name, str(seed)]).split()
            seconds.append(float(own))
            returns.append(float(result))
            if name == "ppo-quadrotor":
                peer.append(int(steps) * ppo_peer.seconds_per_step())
        record = {"workload": "learning", "name": name, "steps": int(steps), "returns": returns}
        record["s"] = statistics.median(seconds)
        if peer:
            record["jax"] = statistics.median(peer) / statistics.median(seconds)
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
