"""Anomaly detection on the Numenta Anomaly Benchmark: `python -m benchmarks.watch.nab`.

Needs PRIORLY_DATA/nab, with the series and `windows.json`. The scoring follows NAB's standard profile.
"""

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


def main() -> None:
    folder, series, inside = data_folder() / "nab", [], []
    for name, spans in json.loads((folder / "windows.json").read_text()).items():
        rows = list(pr.watch(folder / name))
        times = np.array([row.time for row in rows], "M8[us]")
        within = (
            np.flatnonzero((times >= start) & (times <= stop)) for start, stop in np.array(spans, "M8[us]")
        )
        series.append((np.array([row.anomaly_score for row in rows]), [(one[0], one[-1]) for one in within]))
        usual = [row for row in rows if row.status == "ok"]
        inside.append(np.mean([row.predicted_lower <= row.observed <= row.predicted_upper for row in usual]))
    windows = sum(len(spans) for _, spans in series)

    def at(threshold: float) -> tuple[float, str]:
        each = [
            raw_score(np.flatnonzero(one >= threshold).tolist(), len(one), spans) for one, spans in series
        ]
        total, found, false = np.sum(each, axis=0)
        score = 100.0 * total / (2 * windows)
        return (
            score,
            f"{score:.1f} at {threshold:.3f}: {found:.0f} of {windows} windows, {false:.0f} false alarms",
        )

    print(f"{len(series)} series, {sum(len(one) for one, _ in series):,} rows")
    print("default threshold:    ", at(0.5)[1])
    print("best shared threshold:", max(map(at, np.arange(300, 900, 2) / 1000))[1])
    print("nearby thresholds:    ", ", ".join(f"{at(one)[0]:.1f} at {one}" for one in (0.4, 0.45, 0.55, 0.6)))
    print(
        f"95% prediction intervals hold {np.mean(inside):.1%} (from {min(inside):.1%} to {max(inside):.1%})"
    )


if __name__ == "__main__":
    main()
