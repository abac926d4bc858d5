"""Timing shared by the benchmarks: contenders take turns in one run, and each one's best time counts."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path


def race(contenders: Mapping[str, Callable[[], object]], seconds: float = 1.0) -> dict[str, float]:
    """Best seconds per call for each contender, over at least three rounds after one warm-up."""
    best = dict.fromkeys(contenders, float("inf"))
    for run in contenders.values():
        run()
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < 3 or time.perf_counter() < deadline:
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
        rounds += 1
    return best


def report(work: str, times: Mapping[str, float], target: float | None = None, per: int = 1) -> None:
    """Print one row: the time of "priorly", that of the fastest other contender, and their ratio."""
    peer = min((name for name in times if name != "priorly"), key=times.__getitem__)
    ratio = times[peer] / times["priorly"]
    verdict = "" if target is None else f"target {target:g}x{'' if ratio >= target else ', MISSED'}"
    ours, theirs = duration(times["priorly"] / per), duration(times[peer] / per)
    print(f"{work:<52} {ours:>9} {theirs:>9} {peer:<14} {ratio:7.1f}x  {verdict}", flush=True)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def data_folder() -> Path:
    """The folder of public data sets, which are not part of the project."""
    if "PRIORLY_DATA" not in os.environ:
        raise SystemExit("Set PRIORLY_DATA to the folder that holds the public data sets.")
    return Path(os.environ["PRIORLY_DATA"])
