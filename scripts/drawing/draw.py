"""Draws what the programs beside it have written into this folder: draw.py PICTURES."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ROOT / "include/fusegrad"
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]


def flights(axes: Axes, file: str, title: str) -> None:
    rows = np.loadtxt(file)
    for flight in np.unique(rows[:, 0]):
        x, height, tilt = rows[rows[:, 0] == flight, 1:].T
        colour = COLOURS[int(flight) % len(COLOURS)]
        axes.plot(x, height, color=colour, linewidth=1.2)
        arms = np.array([-0.11, 0.11])  # The drone is drawn at its start.
        ends = x[0] + arms * np.cos(tilt[0]), height[0] + arms * np.sin(tilt[0])
        axes.plot(*ends, color=colour, linewidth=2.5, marker="o", markersize=4)
    axes.plot(0, 0, "k+", markersize=12)
    axes.set(title=title, xlim=(-1.3, 1.3), ylim=(-1.3, 1.3), aspect="equal", xlabel="x, m")


def drone() -> Figure:
    figure, (before, after, curve) = plt.subplots(1, 3, figsize=(10, 3.4))
    flights(before, "before.txt", "Before training")
    flights(after, "after.txt", "After training")
    before.set_ylabel("height, m")
    steps, returns = np.loadtxt("drone.txt").T
    curve.plot(steps / 1000, -returns, color=COLOURS[0])
    curve.set(title="The cost of a flight", xlabel="thousands of steps", ylim=(0, None))
    return figure


def tanks_fit() -> Figure:
    figure, axes = plt.subplots(figsize=(8, 3))
    logged, before, after = np.loadtxt("simulated.txt").T
    axes.plot(logged, ".", color="#999999", markersize=4, label="the log")
    axes.plot(before, "--", color=COLOURS[1], label="before the fit")
    axes.plot(after, color=COLOURS[0], label="after the fit")
    axes.set(xlabel="step", ylabel="level of the lower tank")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def tile() -> Figure:
    """For samples of three floats, with AVX2."""
    tuning = (LIBRARY / "backends/cpu/tuning.hpp").read_text()
    lanes, registers = 8, int(re.findall(r"int tile_registers = (\d+)", tuning)[0])
    samples = lanes * registers
    figure, axes = plt.subplots(figsize=(10, 2.9))

    def cell(column: int, row: float, element: int, sample: int) -> None:
        colour = COLOURS[element]
        axes.add_patch(Rectangle((column, -row), 1, 1, fc=colour, ec="white", alpha=0.3))
        name = f"{'xyz'[element]}{sample}"
        axes.text(column + 0.5, 0.45 - row, name, ha="center", va="center", fontsize=8)

    axes.text(0, 1.3, "Your data: one sample after another")
    for column in range(samples):
        cell(column, 0, column % 3, column // 3)
    axes.text(samples + 0.2, 0.3, "…")
    axes.text(0, -1.7, f"A tile of {samples} samples: one row for each element")
    for element in range(3):
        for sample in range(samples):
            cell(sample, 3 + element, element, sample)
        for first in range(0, samples, lanes):
            axes.add_patch(Rectangle((first, -3 - element), lanes, 1, fill=False, linewidth=1.2))
    axes.text(0, -5.9, "Each black frame is one AVX2 register.")
    axes.set(xlim=(-0.2, samples + 1), ylim=(-6.2, 2.2), aspect="equal")
    axes.axis("off")
    return figure


def folders() -> Figure:
    listed = re.findall(r"folders=\(.*?\)", (ROOT / "scripts/check-folders").read_text(), re.S)[0]
    expand = ["bash", "-c", listed + "; echo ${folders[@]}"]
    names = subprocess.check_output(expand, text=True).split()
    lines = [
        sum(file.read_text().count("\n") for file in (LIBRARY / name).rglob("*.hpp"))
        for name in names
    ]
    groups = list(dict.fromkeys(name.split("/")[0] for name in names))
    figure, axes = plt.subplots(figsize=(7, 5.5))
    colours = [COLOURS[groups.index(name.split("/")[0])] for name in names]
    axes.bar_label(axes.barh(names, lines, color=colours), fmt="{:,.0f}", padding=3)
    axes.set(xlabel="lines", ylim=(len(names) - 0.4, -0.6))
    return figure


def fusion() -> str:
    """The two plans side by side, with only the operations in each kernel's label."""
    clusters = []
    for name in ("unfused", "fused"):
        plan = Path(f"{name}.dot").read_text()
        body = "\n".join(re.findall(r"^  k\d.*", plan, re.MULTILINE))
        body = re.sub(r'label="\d+:.*?\\n', 'label="', re.sub(r"\bk(\d+)", rf"{name}\1", body))
        title = f"{name.capitalize()}: {plan.count('fillcolor')} kernels"
        clusters.append(f'subgraph cluster_{name} {{ label="{title}"; color=gray; {body} }}')
    style = "fontname=Helvetica, fontsize=12"
    graph = (
        f"digraph {{ graph [{style}, ranksep=0.25]; "
        f"node [{style}, shape=box, style=filled, height=0.3]; {' '.join(clusters)} }}"
    )
    return subprocess.check_output(["dot", "-Tsvg"], input=graph, text=True)


def main() -> None:
    pictures = Path(sys.argv[1])
    plt.rcParams["svg.fonttype"] = "none"  # Text stays text.
    plt.rcParams["svg.hashsalt"] = "fusegrad"  # An equal picture is an equal file.
    plt.rcParams["figure.constrained_layout.use"] = True
    plt.rcParams["axes.spines.top"] = plt.rcParams["axes.spines.right"] = False
    for draw in (drone, tanks_fit, tile, folders):
        draw().savefig(pictures / f"{draw.__name__}.svg", metadata={"Date": None})
    (pictures / "fusion.svg").write_text(fusion())


if __name__ == "__main__":
    main()
