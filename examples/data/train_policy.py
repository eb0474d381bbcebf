"""Writes the files of the deploy example: a policy, and a record of its outputs.

The policy imitates a quadrotor's linear hover controller. Its state is the position, the attitude
as a quaternion, the velocity and the body rates.
"""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

HERE = Path(__file__).parent
MIXER = torch.tensor([[1.0, 1, 1, 1], [1, -1, -1, 1], [-1, -1, 1, 1], [1, -1, 1, -1]])


def states(count: int) -> Tensor:
    state = 0.3 * torch.randn(count, 13)
    state[:, 3] = 1
    state[:, 3:7] = nn.functional.normalize(state[:, 3:7])
    return state


def hover(state: Tensor) -> Tensor:
    position, attitude, velocity, rates = state[:, :3], state[:, 4:7], state[:, 7:10], state[:, 10:]
    push = -0.5 * position - 0.4 * velocity
    lean = 0.5 * torch.stack([-push[:, 1], push[:, 0], torch.zeros(len(state))], dim=1)
    torque = 0.8 * (lean - attitude) - 0.2 * rates
    return (torch.cat([push[:, 2:], torque], dim=1) @ MIXER).clamp(-1, 1)


def main() -> None:
    torch.manual_seed(0)
    policy = nn.Sequential(
        nn.Linear(13, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4), nn.Tanh()
    )
    adam = torch.optim.Adam(policy.parameters())
    for _ in range(2000):
        batch = states(256)
        adam.zero_grad()
        nn.functional.mse_loss(policy(batch), hover(batch)).backward()
        adam.step()
    save_file(policy.state_dict(), HERE / "policy.safetensors")
    batch = states(200)
    np.save(HERE / "policy_record.npy", torch.cat([batch, policy(batch).detach()], dim=1).numpy())


if __name__ == "__main__":
    main()
