"""Alarms on simulated streams whose truth is known: `python -m benchmarks.watch.incidents`."""

import numpy as np

import priorly as pr

ROWS, START, SEEDS = 2000, 1500, 6
T = np.arange(ROWS)
TIMES = (np.datetime64("2024-03-01T00:00:00") + 1800 * T).tolist()
DAY = 8 * np.sin(2 * np.pi * T / 48)
AFTER = T >= START

INCIDENTS = {
    "spike of 8 sd": lambda e: e + 8 * (T == START),
    "spike of 1,000 sd": lambda e: e + 1000 * (T == START),
    "shift of 3 sd": lambda e: e + 3 * AFTER,
    "shift of 20 sd": lambda e: e + 20 * AFTER,
    "outage of 40 rows": lambda e: e - 30 * (AFTER & (T < START + 40)),
    "noise times 3": lambda e: e * np.where(AFTER, 3, 1),
    "noise times 0.1": lambda e: e * np.where(AFTER, 0.1, 1),
    "a day without its cycle": lambda e: e - DAY * (AFTER & (T < START + 48)),
    "the cycle stops": lambda e: e - DAY * AFTER,
}


def alarms(y: np.ndarray) -> np.ndarray:
    return np.flatnonzero([row.is_anomaly for row in pr.watch(list(zip(TIMES, y.tolist(), strict=True)))])


def main() -> None:
    for name, change in INCIDENTS.items():
        runs = [
            alarms(50 + DAY + change(np.random.default_rng(s).standard_normal(ROWS))) for s in range(SEEDS)
        ]
        delays = [rows[rows >= START] - START for rows in runs]
        found = [one[0] for one in delays if len(one)]
        once, delay = sum(len(one) == 1 for one in delays), np.median(found)
        print(f"{name:<28} found {len(found)} of {SEEDS}, with one alarm {once}, median delay {delay:g} rows")


if __name__ == "__main__":
    main()
