"""Time and peak memory of whole commands on Parquet, at 1e7 rows and at ten times that.

The rows come in the order of their times, so every series is spread over the whole file.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.tables.panels import write_panel

SIZES = (50_000, 500_000)  # series of 200 rows
COMMANDS = {
    "estimate": ["--value", "load", "--by", "unit"],
    "track": ["--by", "unit", "--model", "level"],
}


def measure(command, source, out):
    """Seconds, seconds of CPU, and peak megabytes of resident memory."""
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "priorly", command, source, *COMMANDS[command], "--out", out]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"priorly {command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(sizes=SIZES):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "panel.parquet")
        for series in (10, *sizes):  # the first run compiles
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_panel, source, series, 200, by_time=True).result()
            for command in COMMANDS:
                seconds, cpu, megabytes = measure(command, source, f"{folder}/out/")
                if series in sizes:
                    print(
                        f"{command:<9} {200 * series:>12,} rows in {series:>7,} series {seconds:7.1f} s "
                        f"({cpu:.0f} s of CPU) {megabytes:6,.0f} MB",
                        flush=True,
                    )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or SIZES)
