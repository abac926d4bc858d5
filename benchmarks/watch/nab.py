"""Anomaly detection on the Numenta Anomaly Benchmark: `python -m benchmarks.watch.nab`.

Needs PRIORLY_DATA/nab, with the series and `windows.json`. The scoring follows NAB's standard profile.
"""

import io
import json
import math

import numpy as np

import priorly as pr
from benchmarks.timing import data_folder

FALSE_ALARM = 0.11


def _sigmoid(x: float) -> float:
    return -1.0 if x > 3 else 2.0 / (1.0 + math.exp(5.0 * x)) - 1.0


def raw_score(detections: list[int], rows: int, windows: list[tuple[int, int]]) -> tuple[float, int, int]:
    """The score above that of no detections, the windows found, and the false alarms."""
    total, found, false = 0.0, set(), 0
    for row in detections:
        if row < min(int(0.15 * rows), 750):
            continue
        first, last = max((window for window in windows if window[0] <= row), default=(None, None))
        if first is None or row > last:
            false += 1
            total += FALSE_ALARM * (-1.0 if first is None else _sigmoid((row - last) / (last - first)))
        elif first not in found:
            found.add(first)
            total += 1.0 + _sigmoid(-(last - row + 1) / (last - first + 1)) / _sigmoid(-1.0)
    return total, len(found), false


def watched(false_alarms: float = 1.0) -> list[tuple[list, list[tuple[int, int]]]]:
    """For each series, the results and the labelled windows."""
    folder, series = data_folder() / "nab", []
    for name, spans in json.loads((folder / "windows.json").read_text()).items():
        header, *lines = (folder / name).read_bytes().splitlines(keepends=True)
        rows = list(pr.watch(io.BytesIO(b"".join([header, *lines])), false_alarms=false_alarms))
        times = np.array([row.time for row in rows], "M8[us]")
        within = (
            np.flatnonzero((times >= start) & (times <= stop)) for start, stop in np.array(spans, "M8[us]")
        )
        series.append((rows, [(one[0], one[-1]) for one in within]))
    return series


def scored(series: list) -> str:
    each = [
        raw_score(np.flatnonzero([row.is_anomaly for row in rows]).tolist(), len(rows), spans)
        for rows, spans in series
    ]
    (total, found, false), windows = np.sum(each, axis=0), sum(len(spans) for _, spans in series)
    return f"{50.0 * total / windows:.1f}: {found:.0f} of {windows} windows, {false:.0f} false alarms"


def main() -> None:
    series = watched()
    print(f"{len(series)} series, {sum(len(rows) for rows, _ in series):,} rows")
    print("defaults:", scored(series))
    inside = [
        np.mean(
            [row.predicted_lower <= row.observed <= row.predicted_upper for row in rows if row.status == "ok"]
        )
        for rows, _ in series
    ]
    print(f"95% prediction intervals hold {np.mean(inside):.1%} ({min(inside):.1%} to {max(inside):.1%})")
    for rate in (0.5, 2.0):
        print(f"--false-alarms {rate}:", scored(watched(false_alarms=rate)))


if __name__ == "__main__":
    main()
