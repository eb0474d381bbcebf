"""The equations of quadrotor.hpp, for CasADi and JAX."""

from collections.abc import Callable
from typing import Any

DT, MASS, GRAVITY, ARM, YAW_DRAG = 0.02, 0.5, 9.81, 0.175, 0.0245
IX, IY, IZ = 0.0023, 0.0025, 0.004
RESIDUAL_WIDTHS, PATH_LENGTH = [16, 64, 64, 6], 40


def rates(xp: Any, z: Any) -> list[Any]:
    """The twelve rates at z, which is the state and then the thrusts."""
    sin_roll, sin_pitch, sin_yaw = (xp.sin(z[i]) for i in (3, 4, 5))
    cos_roll, cos_pitch, cos_yaw = (xp.cos(z[i]) for i in (3, 4, 5))
    p, q, r, *u = (z[i] for i in range(9, 16))
    lift = (u[0] + u[1] + u[2] + u[3]) * (1 / MASS)
    yaw_rate = (q * sin_roll + r * cos_roll) / cos_pitch
    tilt = cos_roll * sin_pitch
    return [
        *(z[i] for i in (6, 7, 8)),
        p + yaw_rate * sin_pitch,
        q * cos_roll - r * sin_roll,
        yaw_rate,
        lift * (tilt * cos_yaw + sin_roll * sin_yaw),
        lift * (tilt * sin_yaw - sin_roll * cos_yaw),
        lift * cos_roll * cos_pitch - GRAVITY,
        (u[1] - u[3]) * (ARM / IX) + q * r * ((IY - IZ) / IX),
        (u[2] - u[0]) * (ARM / IY) + p * r * ((IZ - IX) / IY),
        (u[0] - u[1] + u[2] - u[3]) * (YAW_DRAG / IZ) + p * q * ((IX - IY) / IZ),
    ]


def step(x: Any, rates_at: Callable[[Any], Any]) -> Any:
    k1 = rates_at(x)
    k2 = rates_at(x + DT / 2 * k1)
    k3 = rates_at(x + DT / 2 * k2)
    k4 = rates_at(x + DT * k3)
    return x + DT / 6 * k1 + DT / 3 * k2 + DT / 3 * k3 + DT / 6 * k4
