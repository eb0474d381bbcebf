"""Checks with TensorBoard's reader that a log's events agree with its CSV: read_log.py FOLDER."""

import csv
import math
import sys
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def main() -> None:
    folder = Path(sys.argv[1])
    rows = list(csv.DictReader((folder / "log.csv").read_text().splitlines()))
    events = EventAccumulator(str(folder), {"scalars": 0}).Reload()
    assert rows and set(events.Tags()["scalars"]) == rows[0].keys() - {"step"}
    for name in events.Tags()["scalars"]:
        for event, row in zip(events.Scalars(name), rows, strict=True):
            assert event.step == int(row["step"])
            assert math.isclose(event.value, float(row[name]), rel_tol=1e-6)
    print(f"TensorBoard reads all {len(rows)} rows")


if __name__ == "__main__":
    main()
