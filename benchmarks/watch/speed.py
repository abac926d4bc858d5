"""`watch` beside river: `python -m benchmarks.watch.speed [PART]...`, with the parts that `main` lists."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import priorly as pr
from benchmarks.timing import duration, race, report
from benchmarks.watch.river_pipe import scorer

WATCH = [sys.executable, "-m", "priorly", "watch"]
RIVER = [sys.executable, str(Path(__file__).with_name("river_pipe.py"))]
HEADER = b"time,value\n"


def sensor(rows: int) -> Iterator[bytes]:
    """Five-minute readings in blocks: a wandering level, noise, a few spikes and a daily cycle."""
    rng, level = np.random.default_rng(0), 50.0
    for start in range(0, rows, 100_000):
        t = np.arange(start, min(start + 100_000, rows))
        levels = level + np.cumsum(0.02 * rng.standard_normal(len(t)))
        cycle = 8 * np.sin(2 * np.pi * t / 288) + 3 * np.cos(4 * np.pi * t / 288)
        y = levels + cycle + rng.standard_normal(len(t)) + 12 * (rng.random(len(t)) < 2e-4)
        times, level = np.datetime_as_string(np.datetime64("2000-01-01T00:00:00") + 300 * t), levels[-1]
        yield "".join(map("%s,%.3f\n".__mod__, zip(times.tolist(), y.tolist(), strict=True))).encode()


def piped(command: list[str], source: Path, rows: int) -> float:
    """Seconds for the whole process, start included. Each row must be answered."""
    with source.open("rb") as file:
        start = time.perf_counter()
        output = subprocess.run(command, stdin=file, capture_output=True, check=True).stdout
        seconds = time.perf_counter() - start
    assert output.count(b"\n") == rows + (source.suffix == ".csv")
    return seconds


def throughput(folder: Path) -> None:
    for rows, format in ((100, "csv"), (100_000, "csv"), (1_000_000, "csv"), (500_000, "jsonl")):
        source, data = folder / f"sensor.{format}", b"".join(sensor(rows))
        as_json = (b'{"time":"%s","value":%s}\n' % tuple(line.split(b",")) for line in data.split())
        source.write_bytes(HEADER + data if format == "csv" else b"".join(as_json))
        times = {
            "priorly": piped([*WATCH, "--state", str(folder / f"{rows}.json")], source, rows),
            "river": piped([*RIVER, format], source, rows),
        }
        work = f"command, {rows:,} rows of {format}: {rows / times['priorly']:,.0f} a second"
        report(work, times, 5 if rows > 100_000 else None, per=rows)


def python(_: Path) -> None:
    """Whole streams from their start, so all learning is included."""

    def updates(values: np.ndarray) -> list:
        watcher = pr.watch()
        return [watcher.update(value) for value in values.tolist()]

    for rows in (1000, 100_000):
        cells = np.array([line.split(",") for line in b"".join(sensor(rows)).decode().split()])
        y = cells[:, 1].astype(float)
        frame = pd.DataFrame({"time": cells[:, 0].astype("M8[us]"), "value": y})
        assert repr(updates(y[:1000])) == repr(list(pr.watch(y[:1000])))
        times = race(
            {
                "river": lambda y=y: list(map(scorer(), y.tolist())),
                "an array": lambda y=y: list(pr.watch(y)),
                "a frame": lambda frame=frame: list(pr.watch(frame)),
                "update": lambda y=y: updates(y),
            }
        )
        river = times.pop("river")
        for name, seconds in times.items():
            report(f"pr.watch, {name}, {rows:,} rows", {"priorly": seconds, "river": river}, 2, per=rows)


def delay(folder: Path) -> None:
    lines, delays = b"".join(sensor(20_000)).splitlines(keepends=True), []
    command = [*WATCH, "--state", str(folder / "delay.json")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        for line in (HEADER + lines[0], *lines[1:]):
            start = time.perf_counter()
            run.stdin.write(line)
            run.stdin.flush()
            for _ in range(line.count(b"\n")):
                run.stdout.readline()
            delays.append(time.perf_counter() - start)
    found = map(duration, np.percentile(delays[1:], [50, 99, 99.9, 100]))
    print("delay of one row at a time: median {}, 99% {}, 99.9% {}, longest {}".format(*found))


def memory(folder: Path) -> None:
    command, sizes = [*WATCH, "--state", str(folder / "memory.json")], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as run:
        run.stdin.write(HEADER)
        for block in sensor(10_000_000):
            run.stdin.write(block)
            sizes.append(psutil.Process(run.pid).memory_info().rss / 1e6)
    print(
        "memory after 1, 2, 5 and 10 million rows:",
        ", ".join(f"{sizes[at]:.0f} MB" for at in (9, 19, 49, 99)),
    )


def keys(folder: Path, count: int = 100_000, stops: tuple[int, ...] = (10, 12)) -> None:
    """Each key gets some rows, and more after a restart."""
    rng, source, state = np.random.default_rng(0), folder / "keys.csv", folder / "keys.json"
    for first, stop in pairwise((0, *stops)):
        with source.open("w") as file:
            file.write("time,key,value\n")
            for t in range(first, stop):
                file.writelines(
                    f"{t},k{key},{y:.3f}\n" for key, y in enumerate(rng.normal(20, 1, count).tolist())
                )
        start, peak = time.perf_counter(), 0
        command = [*WATCH, str(source), "--by", "key", "--state", str(state)]
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None:
                peak = max(peak, run.memory_info().rss)
                time.sleep(0.05)
        assert run.returncode == 0
        seconds, size = time.perf_counter() - start, state.stat().st_size
        sizes = f"{peak / 1e6:.0f} MB in memory, {size / 1e6:.0f} MB saved"
        print(f"{count:,} keys, rows {first + 1} to {stop}: {seconds:.1f} s, {sizes}")


def learned_keys(folder: Path) -> None:
    """Enough rows for each key to learn its model. It takes minutes, so it runs only when named."""
    keys(Path(tempfile.mkdtemp(dir=folder)), stops=(70,))


def main() -> None:
    parts = {part.__name__: part for part in (throughput, python, delay, memory, keys, learned_keys)}
    with tempfile.TemporaryDirectory() as folder:
        warm_up = Path(folder, "warm-up.csv")
        warm_up.write_bytes(HEADER + b"".join(sensor(1100)))
        piped(WATCH, warm_up, 1100)  # fills the cache of compiled code
        for name in sys.argv[1:] or list(parts)[:-1]:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
