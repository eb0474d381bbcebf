"""The layouts of Simulink, dSPACE and Modelica tools, in which signals become named columns."""

import csv
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from fusegrad.cli import main
from mat_files import save_mat

Capture = pytest.CaptureFixture[str]
in_both_versions = pytest.mark.parametrize("version", ["5", "7.3"])


def columns_of(file: Path, *options: str) -> dict[str, list[float]]:
    assert (
        main(["convert", str(file), "--out", str(out := file.with_suffix(".csv")), *options]) == 0
    )
    with out.open(encoding="utf-8", newline="") as text:
        return {name: list(map(float, rest)) for name, *rest in zip(*csv.reader(text), strict=True)}


@in_both_versions
def test_a_structure_with_time(version: str, tmp_path: Path) -> None:
    time = np.array([[0.0], [1], [2]])
    signals = [
        {"values": time * [2, 3], "dimensions": 2.0, "label": "speeds"},
        {"values": time * 4, "dimensions": 1.0, "label": ""},
        {"values": np.reshape([[5.0], [6]] * time.T, (2, 1, 3)), "dimensions": 2.0, "label": "x"},
    ]
    scope = {"time": time, "signals": signals, "blockName": "plant/Scope"}
    save_mat(file := tmp_path / "run.mat", {"scope": scope}, version)
    assert columns_of(file) == {
        "scope.time": [0, 1, 2],
        "scope.speeds_0": [0, 2, 4],
        "scope.speeds_1": [0, 3, 6],
        "scope.signals": [0, 4, 8],
        "scope.x_0": [0, 5, 10],
        "scope.x_1": [0, 6, 12],
    }
    assert columns_of(file, "--key=scope.signals(2).values") == {"scope.signals": [0, 4, 8]}


def test_the_array_of_a_to_file_block(tmp_path: Path) -> None:
    rows = np.outer([1.0, -2], range(10))
    save_mat(file := tmp_path / "run.mat", {"ans": rows}, "5")
    assert columns_of(file) == {"ans.time": rows[0].tolist(), "ans": rows[1].tolist()}
    assert columns_of(file, "--key=ans")["ans_9"] == [9, -18]


@in_both_versions
def test_channels_of_dspace_in_two_rasters(version: str, tmp_path: Path, capsys: Capture) -> None:
    def channel(name: str, path: str, *data: float) -> dict:
        return {"Name": name, "Path": path, "Data": np.array(data), "Flags": 0.0}

    times = [
        {"Name": "", "Raster": "fast", "Data": np.array([0, 0.5, 1])},
        {"Name": "", "Raster": "slow", "Data": np.array([0.0, 1])},
    ]
    channels = [
        channel("Out1", "Root/Gain", 1, 2, 3),
        channel("Out1", "Root/Sum", 4, 5, 6),
        channel("heat", "Root", 7, 8),
    ]
    save_mat(file := tmp_path / "run.mat", {"rec": {"X": times, "Y": channels}}, version)
    assert columns_of(file) == {
        "rec.fast.time": [0, 0.5, 1],
        "rec.Root/Gain/Out1": [1, 2, 3],
        "rec.Root/Sum/Out1": [4, 5, 6],
    }
    said = capsys.readouterr().out
    assert "['rec.slow.time', 'rec.heat']: convert them with --rows 2" in said
    assert "['rec.Y(:).Flags']" in said
    assert columns_of(file, "--rows=2") == {"rec.slow.time": [0, 1], "rec.heat": [7, 8]}


@pytest.mark.parametrize("layout", ["binNormal", "binTrans"])
def test_a_result_of_dymola(layout: str, tmp_path: Path, capsys: Capture) -> None:
    def text(*lines: str) -> np.ndarray:
        return np.array([list(line.ljust(12)) for line in lines])

    matrices = {
        "name": text("Time", "mass.m", "mass.v", "p.f[1, 2]"),
        "description": text("Time in [s]", "", "", ""),
        "dataInfo": np.int32([[0, 1, 0, -1], [1, 2, 0, 0], [2, 2, 0, -1], [2, -2, 0, -1]]),
        "data_1": np.float32([[0, 7], [2, 7]]),
        "data_2": np.float32([[0, 3], [1, 4], [2, 5]]),
    }
    stored = {name: it.T.copy() if layout == "binTrans" else it for name, it in matrices.items()}
    stored = {"Aclass": text("Atrajectory", "1.1", "", layout)} | stored
    lines = {name: list(map("".join, it)) for name, it in stored.items() if it.dtype.kind == "U"}
    scipy.io.savemat(file := tmp_path / "dsres.mat", stored | lines, format="4")
    assert columns_of(file) == {"Time": [0, 1, 2], "mass.v": [3, 4, 5], "p.f[1, 2]": [-3, -4, -5]}
    assert "left out ['mass.m']" in capsys.readouterr().out
    assert columns_of(file, "--key=Time", "--key=mass.m") == {"Time": [0, 1, 2], "mass.m": [7] * 3}
