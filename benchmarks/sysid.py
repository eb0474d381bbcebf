"""Times jax-sysid on the Silverbox benchmark, on one core: sysid.py FILE.npy.

It needs `pip install jax-sysid`. The model has 4 states and a 5-16-16-4 tanh network. It
prints the seconds of training, and each test's error in mV.
"""

import os
import sys
import time
from itertools import pairwise
from typing import Any

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX counts its threads

import jax  # noqa: E402
import numpy as np  # noqa: E402
from jax_sysid.models import Model  # noqa: E402

jax.config.update("jax_enable_x64", True)


def advance(x: Any, u: Any, parameters: list[Any]) -> Any:
    a, _, *layers = parameters
    z = hidden = jax.numpy.concatenate([x, u])
    for weight, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        hidden = jax.numpy.tanh(weight @ hidden + bias)
    return a @ z + 0.1 * (layers[-2] @ hidden + layers[-1])


def observe(x: Any, u: Any, parameters: list[Any]) -> Any:
    return parameters[1] @ jax.numpy.concatenate([x, u])


def main() -> None:
    data = np.load(sys.argv[1])
    deviation = data[40650:105712].std(axis=0)
    data = (data - data[40650:105712].mean(axis=0)) / deviation
    rng = np.random.default_rng(0)
    parameters = [np.c_[0.5 * np.eye(4), 0.1 * rng.normal(size=4)], 0.1 * rng.normal(size=(1, 5))]
    for inputs, outputs in pairwise([5, 16, 16, 4]):
        parameters += [rng.uniform(-1, 1, (outputs, inputs)) / np.sqrt(inputs), np.zeros(outputs)]

    start = time.perf_counter()
    model = Model(4, 1, 1, state_fcn=advance, output_fcn=observe)
    model.init(params=parameters)
    model.loss(rho_x0=1e-8, rho_th=1e-8)
    model.optimization(adam_epochs=100, adam_eta=0.01, lbfgs_epochs=900, iprint=-1)
    model.fit(data[40650:105712, 1:], data[40650:105712, :1])
    print(f"{time.perf_counter() - start:.1f} s")
    for name, test in {"multisine": data[105712:127400], "arrow": data[100:40575]}.items():
        predicted, _ = model.predict(
            np.zeros(4), test[:, :1]
        )  # Its first state has died out by row 500.
        print(name, 1e3 * deviation[1] * np.sqrt(np.mean((predicted - test[:, 1:])[500:] ** 2)))


if __name__ == "__main__":
    main()
