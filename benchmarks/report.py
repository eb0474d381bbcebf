"""Writes a benchmark run into the manual's tables and charts: report.py FIGURES.

A table stands between the lines `<!-- figures: NAME -->` and `<!-- end -->` of its page. The
figures are those of scripts/bench, or the timings.jsonl of scripts/gpu-check.
"""

import json
import re
import statistics
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import charts
from charts import Record

DOCS = Path(__file__).resolve().parent.parent / "docs"
OWN_FORMS = {
    "fusegrad-2-threads": "2 threads",
    "fusegrad-value": "value only",
    "portable": "no xsimd",
    "fusegrad-expression": "bare expression",
    "unfused": "unfused",
}
GPU_FORMS = {"launched": "Launched", "replayed": "Replayed", "replayed-many": "20 in a graph"}
GPU_CHAINS = {
    "fused": "Fused",
    "unfused": "Unfused",
    "thrust-fused": "Thrust by hand, fused",
    "thrust-unfused": "Thrust by hand, unfused",
}
GPU_PEERS = {
    "cublas": "cuBLAS",
    "pytorch": "PyTorch",
    "pytorch-graph": "in a graph",
    "torch.compile": "compiled too",
    "jax": "JAX",
    "jax-graph": "in a graph",
}


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def number(value: float) -> str:
    """Three digits, without an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{value:.{2 if value < 10 else 1}f}"


def workloads(records: list[Record]) -> str:
    rows = []
    for name in charts.HEADLINES:
        own = {r["contender"]: r for r in records if r["workload"] == name and "ratio" in r}
        ours = own["fusegrad"]
        peak = f"{ours['share_of_peak']:.0%}" if "share_of_peak" in ours else ""
        ratios = [
            "; ".join(f"{names[key]} {number(own[key]['ratio'])}" for key in names if key in own)
            for names in (OWN_FORMS, charts.PEERS | {"plain-loop": "plain loop"})
        ]
        rows.append([f"`{name}`", number(ours["us"]), peak, *ratios])
    return table(["Workload", "µs", "Of FMA peak", "fusegrad's other forms", "Peers"], rows)


def scaling(records: list[Record]) -> str:
    batch = [r["ratio"] for r in records if r.get("contender") == "10x-batch"]
    steps = next(r["ratio"] for r in records if r.get("contender") == "10x-steps")
    return (
        f"Ten times the batch takes {min(batch):.1f} to {max(batch):.1f} times as long, and ten "
        f"times the steps of `rollout` {steps:.1f} times."
    )


def bfloat16(records: list[Record]) -> str:
    rows = []
    for name in ("control", "autoencoder", "wide", "policy"):
        own = {r["contender"]: r["us"] for r in records if r["workload"] == f"{name}-bfloat16"}
        plain, rounded = own.pop("fusegrad"), own.pop("fusegrad-bfloat16")
        peers = "; ".join(
            f"{charts.PEERS[peer]} {number(own[key] / rounded)}"
            for peer in charts.PEERS
            for key in (peer, f"{peer}-bfloat16")
            if key in own
        )
        rows.append([f"`{name}`", number(rounded), number(plain / rounded), peers])
    return table(
        ["Workload", "µs in bfloat16", "Speedup over float", "Speedup over peers in bfloat16"], rows
    )


def compile_time(records: list[Record]) -> str:
    programs = {
        "the README's drone, compiled and trained": "drone, and its run",
        "a small network, on `core.hpp`": "network, core.hpp",
        "a small network, on `fusegrad.hpp`": "network, fusegrad.hpp",
        **{f"`{name}`": name for name in ("sac", "pendulum", "mpc")},
    }
    own = [r for r in records if r["workload"] == "compile"]
    seconds = {(r["program"], r["compiler"], r["build"]): r["s"] for r in own}
    cells = {case: f"{s:.1f}" for case, s in seconds.items()}
    compilers = list(dict.fromkeys(r["compiler"] for r in own))
    builds = {"-O2": "`-O2`", "-O0": "`-O0`", "edit": "an edit"}
    columns = [(compiler, build) for compiler in compilers for build in builds]
    rows = (
        [label, *(cells.get((program, *column), "") for column in columns)]
        for label, program in programs.items()
    )
    header = ["Program", *(f"{compiler}, {builds[build]}" for compiler, build in columns)]
    library = " and ".join(
        f"{seconds['fusegrad::compiled', compiler, 'once']:.0f} s with {compiler}"
        for compiler in compilers
    )
    return f"{table(header, rows)}\n\nThe library itself takes {library}, once."


def larger_programs(records: list[Record]) -> str:
    programs = {
        "the small network, with 4 to 64 hidden layers": r"\d+ hidden",
        "the Jacobian of 8 to 12 links": r"\d+ links",
        "the examples that train, with `-march=native`": r"(?!fit_widths).*\.cpp",
    }
    rows = []
    for label, pattern in programs.items():
        own = [r for r in records if re.match(pattern, r.get("program", "-"))]
        ranges = [
            " to ".join(
                dict.fromkeys(format(pick(r[key] for r in own), form) for pick in (min, max))
            )
            for key, form in (("s", ".1f"), ("mb", "d"))
        ]
        rows.append([label, *ranges])
    return table(["Program", "Seconds", "Peak MB"], rows)


def builds(records: list[Record]) -> str:
    rows = [
        [f"`{r['name']}`", number(r["plain"]), number(r["debug"])]
        for r in records
        if r["workload"] == "builds"
    ]
    return table(["Workload", "`-O2`", "`-O0 -g`"], rows)


def ranks(records: list[Record]) -> str:
    rows = []
    for name in dict.fromkeys(r["workload"] for r in records if "speedup" in r):
        one, *two = (r for r in records if r["workload"] == name and "speedup" in r)
        speedups = [number(r["speedup"]) for r in two]
        rows.append([f"`{name}`", number(one["us"]), *speedups, f"{two[-1]['message_bytes']:,}"])
    exchanges = [
        f"{r['message_bytes']:,} bytes in {number(r['us'])} µs"
        for r in records
        if "message_bytes" in r and "speedup" not in r
    ]
    header = ["Gradient of", "T, µs", "Speedup of two, `same_bits`", "`all_reduce`", "S, bytes"]
    return f"{table(header, rows)}\n\nThe two exchange {', '.join(exchanges)}."


def tables(records: list[Record]) -> str:
    rows = [
        [r["numbers"], str(r["file_mb"]), number(r["ms"]), number(r["ratio"]), str(r["mb"])]
        for r in records
        if r["workload"] == "load_table"
    ]
    return table(["Numbers", "File, MB", "ms", "Speedup over `numpy.loadtxt`", "Peak MB"], rows)


def solves(records: list[Record]) -> str:
    rows = [
        [r["method"], r["size"], *(number(r[key]) for key in ("eigen_us", "alone", "batch"))]
        for r in records
        if r["workload"] == "solves"
    ]
    return table(
        ["Method", "Unknowns", "Eigen, µs", "Speedup, one at a time", "Speedup, as a batch"], rows
    )


def ode(records: list[Record]) -> str:
    rows = [
        [f"{r['rtol']:g}", number(r["ms"]), number(r["diffrax"])]
        for r in records
        if r["workload"] == "ode"
    ]
    return table(["`rtol`", "ms", "Speedup over Diffrax"], rows)


def races(records: list[Record], workload: str) -> str:
    rows = [
        [
            f"`{r['name']}`",
            number(r["us"]),
            "; ".join(f"{peer} {number(ratio)}" for peer, ratio in r["peers"].items()),
        ]
        for r in records
        if r["workload"] == workload
    ]
    return table(["Problem", "µs", "Speedup over each peer"], rows)


def fits(records: list[Record]) -> str:
    return races(records, "fits")


def controllers(records: list[Record]) -> str:
    return races(records, "controllers")


def limits(records: list[Record]) -> str:
    own = [r for r in records if r["workload"] == "limits"]
    rows = [[r["name"], number(r["us"]), number(r["fatrop"]), f"{r['cost']:.4f}"] for r in own]
    cold = statistics.geometric_mean(r["fatrop"] for r in own if r["cold"])
    headings = ["Problem", "µs", "Speedup over Fatrop", "Our cost / Fatrop's"]
    return f"{table(headings, rows)}\n\nThe geometric mean for the cold solves is {number(cold)}."


def learning(records: list[Record]) -> str:
    rows = [
        [
            f"`{r['name']}`",
            f"{r['steps']:,}",
            number(r["s"]),
            " to ".join(dict.fromkeys(f"{pick(r['returns']):.0f}" for pick in (min, max))),
            str(len(r["returns"])),
            number(r["jax"]) if "jax" in r else "",
        ]
        for r in records
        if r["workload"] == "learning"
    ]
    return table(["Workload", "Steps", "Seconds", "Return", "Seeds", "Speedup over JAX"], rows)


def firmware(records: list[Record]) -> str:
    rows = [
        [f"`{r['level']}`", f"{r['instructions']:,}", f"{r['flash']:,}"]
        for r in records
        if r["workload"] == "firmware"
    ]
    return table(["Optimisation", "Instructions for a call", "Flash, bytes"], rows)


def exports(records: list[Record]) -> str:
    seconds = next(r["compile_s"] for r in records if "compile_s" in r)
    own = {r["name"]: r for r in records if r["workload"] == "exports"}
    policy, latency = (number(own[name]["peers"]["exported C"]) for name in ("policy", "latency"))
    jacobian = own["jacobian"]
    return (
        f"Exported C takes {policy} times the library's time for `policy`, and {latency} times for "
        f"`latency`.\nThe exported Jacobian takes {number(jacobian['us'])} µs, and CasADi's own "
        f"takes {number(jacobian['peers']['CasADi'])} times as long.\n"
        f"The file for CasADi compiles in {seconds:.1f} s."
    )


def machine(records: list[Record]) -> str:
    return " ".join(r["text"] for r in records if r["workload"] == "machine")


def gpu(records: list[Record]) -> str:
    """Each contender counts its fastest form. In bfloat16, a peer may also stay in float."""

    def best(case: tuple[str, int], contender: str, *precisions: str) -> float | None:
        own = (r for r in timed if (r["workload"], r["batch"]) == case)
        times = (
            r["us"] for r in own if r["contender"] == contender and r["precision"] in precisions
        )
        return min(times, default=None)

    def cells(values: Iterable[float | None]) -> list[str]:
        return [number(value) if value else "" for value in values]

    timed = [r for r in records if "us" in r]
    rows, chains = [], []
    for case in sorted({(r["workload"], r["batch"]) for r in timed}):
        if case[0].startswith("chain-"):
            forms = cells(best(case, form, "float") for form in GPU_CHAINS)
            chains.append([f"`{case[0]}`", f"{case[1]:,}", *forms])
            continue
        for precision in ("float", "bfloat16"):
            ours = [best(case, form, precision) for form in GPU_FORMS]
            peers = [best(case, peer, precision, "float") for peer in GPU_PEERS]
            own, other = (min(filter(None, times), default=None) for times in (ours, peers[1:]))
            ratio = other / own if own and other else None
            rows.append([f"`{case[0]}`", f"{case[1]:,}", precision, *cells([*ours, *peers, ratio])])
    header = ["Step, µs", "Batch", "Precision", *GPU_FORMS.values(), *GPU_PEERS.values()]
    parts = [table([*header, "PyTorch or JAX over ours"], rows)] if rows else []
    parts += [table(["Chain, µs", "Elements", *GPU_CHAINS.values()], chains)] if chains else []
    return "\n\n".join([*parts, records[0]["text"]])


def rewrite_pages(records: list[Record], *blocks: Callable[[list[Record]], str]) -> None:
    writers = {f.__name__: f for f in blocks}
    for page in DOCS.glob("*.md"):
        text = re.sub(
            rf"(<!-- figures: ({'|'.join(writers)}) -->\n).*?(<!-- end -->)",
            lambda found: f"{found[1]}{writers[found[2]](records)}\n{found[3]}",
            page.read_text(encoding="utf-8"),
            flags=re.DOTALL,
        )
        page.write_text(text, encoding="utf-8")


def main() -> None:
    records = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    if records[0]["workload"] == "gpu":
        return rewrite_pages(records, gpu)
    rewrite_pages(
        records,
        workloads,
        scaling,
        builds,
        bfloat16,
        compile_time,
        larger_programs,
        ranks,
        tables,
        solves,
        ode,
        fits,
        controllers,
        limits,
        learning,
        exports,
        firmware,
        machine,
    )
    timed = [r for r in records if "ratio" in r]
    (DOCS / "charts/headline.svg").write_text(charts.headline(timed), encoding="utf-8")
    widths = [r for r in records if r["workload"] == "widths"]
    (DOCS / "charts/widths.svg").write_text(charts.widths(widths), encoding="utf-8")


if __name__ == "__main__":
    main()
