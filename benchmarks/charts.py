"""Draws the JSON lines of a benchmark as SVG: charts.py headline|widths FIGURES PICTURE."""

import argparse
import json
import math
import statistics
from pathlib import Path
from typing import Any

Record = dict[str, Any]

PEERS = {
    "eigen": "Eigen by hand",
    "eigen-fixed": "Eigen, fixed sizes",
    "AutoDiffScalar": "AutoDiffScalar",
    "casadi": "CasADi",
    "onnxruntime": "ONNX Runtime",
    "hand-xsimd": "xsimd by hand",
    "xtensor": "xtensor",
    "jax": "JAX",
    "jax-0.4": "JAX 0.4",
    "torch.compile": "torch.compile",
    "pytorch": "PyTorch",
}
HEADLINES = {
    "tiny": "Train 4-32-16-4, batch 4,096",
    "control": "Train 4-64-64-1, batch 256",
    "autoencoder": "Train an autoencoder, batch 256",
    "wide": "Train 32-256-256-8, batch 256",
    "latency": "Run 13-64-64-4 on one sample",
    "rollout": "Differentiate 2,048 rollouts",
    "online": "Train 8-64-64-4 on one row",
    "policy": "Run 48-512-256-128-12 once",
    "record": "Fit a drive to one record",
    "record-neural": "Fit a network to one record",
    "jacobian": "A quadrotor's Jacobian, 12 × 16",
    "linearize": "40 Jacobians with a network",
    "chain-cache": "Array gradients, 4,096 elements",
    "chain-memory": "Array gradients, 2²⁴ elements",
    "plant": "Fit a plant through matrix_exp",
    "weight-norm": "A layer with weight norm",
    "polynomial": "Fit a polynomial by a scan",
    "lstm": "Stream through an LSTM of 12",
    "convolution": "Stream through 4 convolutions",
}
LEAST_JUDGED_BATCH = 16


def text(x: float, y: float, words: object, anchor: str = "start") -> str:
    return f"<text x='{x:.0f}' y='{y:.0f}' text-anchor='{anchor}'>{words}</text>"


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f"<path d='M{x:.0f} {y:.0f}h{width:.0f}v{height:.0f}H{x:.0f}z' fill='{colour}'/>"


def picture(width: int, height: int, shapes: list[str]) -> str:
    start = (
        f"<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' "
        "font-family='sans-serif' font-size='12'>"
    )
    return "\n".join([start, box(0, 0, width, height, "white"), *shapes, "</svg>\n"])


def duration(us: float) -> str:
    return f"{us:.3g} µs" if us < 999.5 else f"{us / 1e3:.3g} ms"


def headline(records: list[Record]) -> str:
    """A bar for each workload: the fastest peer's time over ours. A loss is orange."""
    left, top, row, longest = 285, 32, 22, 270
    ours, best = {}, {}
    for name in HEADLINES:
        own = [record for record in records if record["workload"] == name]
        if peers := [record for record in own if record["contender"] in PEERS]:
            ours[name], best[name] = own[0], min(peers, key=lambda record: record["ratio"])
    unit = longest / max(record["ratio"] for record in best.values())
    mean = statistics.geometric_mean(record["ratio"] for record in best.values())
    title = f"Times as fast as the fastest peer, on one core: {mean:.2f} in the geometric mean"
    shapes = [text(8, 18, title)]
    for i, (name, peer) in enumerate(best.items()):
        y, length = top + row * i, unit * peer["ratio"]
        shapes += [
            text(8, y + 13, HEADLINES[name]),
            text(left - 8, y + 13, duration(ours[name]["us"]), "end"),
            box(left, y, length, row - 5, "#0072b2" if peer["ratio"] >= 1 else "#e69f00"),
            text(left + length + 6, y + 13, f"{peer['ratio']:.2f} × {PEERS[peer['contender']]}"),
        ]
    bottom = top + row * len(best)
    shapes += [box(left + unit, top - 4, 1, bottom - top + 4, "#d55e00")]
    shapes += [text(left + unit, bottom + 13, "1", "middle")]
    return picture(720, bottom + 20, shapes)


def shade(ratio: float) -> str:
    """Blue where we are faster, and orange where we are slower."""
    lightness = 100 - 25 * min(abs(math.log2(ratio)), 1.6)
    return f"hsl({202 if ratio >= 1 else 26},80%,{lightness:.0f}%)"


def widths(records: list[Record]) -> str:
    """A grid of ratios for each build. Their summaries are printed too."""
    left, cell, row = 64, 48, 20
    columns = sorted({record["width"] for record in records})
    batches = sorted({record["batch"] for record in records})
    shapes = [text(8, 18, f"The time of {records[0]['peer']} over ours, by width and batch")]
    top = 48
    for build in dict.fromkeys(record["build"] for record in records):
        points = [record for record in records if record["build"] == build]
        judged = [point for point in points if point["batch"] >= LEAST_JUDGED_BATCH]
        # Only losses are timed again, so the mean takes no second timing.
        mean = statistics.geometric_mean(point["first_ratio"] for point in judged)
        least = min(point["ratio"] for point in judged)
        few = [point["ratio"] for point in points if point["batch"] < LEAST_JUDGED_BATCH]
        summary = (
            f"{build}: from batch {LEAST_JUDGED_BATCH}, geometric mean "
            f"{mean:.2f} and least {least:.2f}; "
            f"below it, {statistics.geometric_mean(few):.2f} and {min(few):.2f}"
        )
        print(summary)
        shapes.append(text(8, top, summary))
        for i, width in enumerate(columns):
            shapes.append(text(left + cell * (i + 0.5), top + row, width, "middle"))
        for i, batch in enumerate(batches):
            shapes.append(text(left - 6, top + row * (i + 2), f"{batch:,}", "end"))
        for point in points:
            x = left + cell * columns.index(point["width"])
            y = top + row * (batches.index(point["batch"]) + 2)
            shapes.append(box(x, y - 14, cell - 1, row - 1, shade(point["ratio"])))
            again = "*" if point["ratio"] != point["first_ratio"] else ""
            shapes.append(text(x + cell / 2, y, f"{point['ratio']:.2f}{again}", "middle"))
        top += row * (len(batches) + 3)
    return picture(max(left + cell * len(columns) + 8, 640), top - row, shapes)


def main() -> None:
    charts = {"headline": headline, "widths": widths}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", choices=charts)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    records = [json.loads(line) for line in args.figures.read_text().splitlines()]
    args.picture.write_text(charts[args.chart](records), encoding="utf-8")


if __name__ == "__main__":
    main()
